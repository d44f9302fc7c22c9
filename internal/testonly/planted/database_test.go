package planted

var databaseSimulation = check{"database's simulation", ".", "./sqlitedb", "TestSimulation"}

func databaseRule(run string) check { return check{"regression test", ".", "./sqlitedb", run} }

func init() { bugs = append(bugs, databaseBugs...) }

const (
	machineFolder    = "sqlitedb/internal/state/"
	connectionFolder = "sqlitedb/internal/connection/"
	returnedEarly    = "has returned before what it rests on was committed"
)

// databaseBugs each remove one of the rules of package sqlitedb.
var databaseBugs = []bug{
	{"database: a command is applied to any state", machineFolder + "machine.go",
		"if err != nil || header.Base != m.committed.ID {", "if err != nil {", databaseSimulation, "VIOLATION"},
	{"database: a state's id is a counter", connectionFolder + "vfs.go",
		"state.State{ID: state.NewID(), File: f.draft}", "state.State{ID: state.ID{f.view.ID[0] + 1}, File: f.draft}", databaseSimulation, "VIOLATION"},
	{"database: a commit returns before it is in the bucket", machineFolder + "transaction.go",
		"	select {\n	case <-g.done:", "	select {\n	default:\n		return nil\n	case <-g.done:", databaseRule("TestNothingReturnsOrIsSeenBefore"), returnedEarly},
	{"database: a transaction that changed nothing does not wait for its base", machineFolder + "transaction.go",
		"	if t.below == nil {", "	if true {", databaseRule("TestATransactionThatChangesNothingWaits"), returnedEarly},
	{"database: a transaction that changed nothing does not confirm", machineFolder + "transaction.go",
		"t.pipeline.node.Read(ctx,", "t.pipeline.node.ReadStale(ctx,", databaseRule("TestALeaderThatWasReplaced/a_write_that_changes_nothing"), "answered from an old state"},
	{"database: a statement that failed does not confirm", connectionFolder + "session.go",
		"s.settle(ctx, kind == claimsNothing)", "s.settle(ctx, kind == claimsNothing || err != nil)", databaseRule("TestALeaderThatWasReplaced/a_write_that_fails"), "answered from an old state"},
	{"database: a read does not ask the bucket", connectionFolder + "session.go",
		"	return s.viewCommitted(ctx, s.Node.Read)\n", "	return s.viewCommitted(ctx, s.Node.ReadStale)\n", databaseSimulation, "was acknowledged, and is missing"},
	{"database: a script goes on after a command has failed", connectionFolder + "conn.go",
		"		if err != nil {\n			return err\n		}\n		script = rest", "		script = rest", databaseRule("TestAFailedCommandFailsAll"), `Expected error with "conflict"`},
	{"database: a writing query is streamed like one that reads", connectionFolder + "statement.go",
		"if s.compiled.kind == reads {", "if true {", databaseRule("TestAWritingQuery"), "should have 1 item"},
	{"database: a connection keeps its cache of pages", connectionFolder + "vfs.go",
		"(f.cached != nil && *f.cached == f.view.ID) {", "true {", databaseRule("TestAConnectionForgets/pages"), `expected: "1"`},
	{"database: a connection keeps a schema that was discarded", connectionFolder + "session.go",
		"(s.unsettled || cookie != s.schemaCookie)", "cookie != s.schemaCookie", databaseRule("TestASchemaThatWasDiscarded"), `expected: "1"`},
	{"database: preparing a query fixes a transaction's state before the bucket is asked", connectionFolder + "vfs.go",
		"if f.outdated || (", "if (", databaseRule("TestAReadOnlyTransactionIsCurrent"), `expected: "1"`},
	{"database: a transaction runs on top of one that has been overtaken", machineFolder + "pipeline.go",
		"|| t.below.foreign == t.foreign {", "|| true {", databaseRule("TestATransactionDoesNotRunOnTop"), "leads nowhere"},
	{"database: another command keeps what is staged", machineFolder + "machine.go",
		"	if err != nil || header.Base != m.committed.ID {\n", "	if err != nil || header.Base != m.committed.ID {\n		m.staged, staged = staged, State{}\n",
		check{"regression test", ".", "./sqlitedb/internal/state", "TestACommandCountsOnly"}, `actual  : "imported"`},
}

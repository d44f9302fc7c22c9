package planted

var replicaSimulation = check{"replica's simulation", ".", "./replica", "TestSimulation"}

func replicaRule(run string) check { return check{"regression test", ".", "./replica", run} }

func init() { bugs = append(bugs, replicaBugs...) }

// replicaBugs each remove one of the replica's rules.
var replicaBugs = []bug{
	{"replica: a new leader reads the log before it opens it", "replica/lead.go",
		"err = l.catchUpTo(ctx, writer.Last(), appliedBefore)", "err = l.catchUpTo(ctx, appliedBefore, appliedBefore)", replicaSimulation, "VIOLATION"},
	{"replica: an entry of a newer version is skipped", "replica/apply.go",
		"case errors.Is(undecoded, errForeign) && committed.Index > 1:", "case undecoded != nil && committed.Index > 1:",
		replicaRule("TestALogThatCannotBeUnderstood/a_newer_entry"), "the node goes on running"},
	{"replica: another program's log is taken over", "replica/apply.go",
		"errForeign) && committed.Index > 1:", "errForeign):",
		replicaRule("TestALogThatCannotBeUnderstood/another_program's_entries"), "the node goes on running"},
	{"replica: another program's snapshot is restored", "replica/restore.go",
		"	if err != nil {\n		err = unusable(", "	if err != nil && err != errForeign {\n		err = unusable(",
		replicaRule("TestALogThatCannotBeUnderstood/another_program's_snapshot"), "the node goes on running"},
	{"replica: a failed batch is judged although Open has failed", "replica/lead.go",
		"	case errors.Is(opening, commitlog.ErrFenced) && l.hasSent():", "	case l.hasSent():", replicaRule("TestAFailedWriteIsNotJudgedWhile"), "late late"},
	{"replica: a failed batch is judged without reading the log", "replica/lead.go",
		"err = l.applyFrom(ctx, l.log.Entries)", "err = nil", replicaRule("TestALeaderThatIsFencedAfterAFailedWrite"), "it had landed"},
	{"replica: a command that a snapshot has replaced is taken for not committed", "replica/restore.go",
		"n.answerSent(unknownOutcome(", "_ = (unknownOutcome(", replicaRule("TestACommandThatASnapshotHasReplaced"), "outcome unknown"},
	{"replica: the leader does not decide on a key", "replica/batch.go",
		"keys.find(*p.key); applied {", "keys.find(*p.key); applied && false {", replicaSimulation, "was applied twice"},
	{"replica: a decision on a key outlives its writer", "replica/propose.go",
		"			sendings++\n", "			sendings++\n			p.key = nil\n", replicaRule("TestAKeyIsDecidedAgain"), "tea tea"},
	{"replica: a duplicate of a key in flight is sent too", "replica/batch.go",
		"if inFlight[*p.key] {", "if false {", replicaRule("TestDuplicatesOfAKey"), "a b b"},
	{"replica: a snapshot forgets the keys", "replica/restore.go",
		"n.keys = keys", "_ = keys", replicaSimulation, "was applied twice"},
	{"replica: the leader reads without confirming itself", "replica/read.go",
		"switch err := t.writer.Confirm(ctx); {", "switch err := error(nil); {", replicaSimulation, "had been applied before it"},
	{"replica: the leader reads before its last entry is applied", "replica/read.go",
		"return n.applied >= last", "return n.applied >= last-last", replicaRule("TestAReadOnTheLeaderWaits"), `expected: "a b c"`},
	{"replica: a read shares an earlier request", "replica/read.go",
		"c.wanted = c.begun + 1", "c.wanted = c.succeeded + 1", replicaRule("TestAReadSharesNoRequest"), `text:"a"`},
	{"replica: another entry does not drop an unfinished command", "replica/pieces.go",
		"continues := e.id == p.id && int(e.piece) == len(p.gathered)", "continues := true", replicaRule("TestAnyOtherEntryDrops"), "expected: []string"},
	{"replica: a snapshot is taken inside a command", "replica/compaction.go",
		"torn || n.pieces.unfinished() ||", "torn ||", replicaSimulation, "VIOLATION"},
	{"replica: a snapshot is restored that is not ahead", "replica/restore.go",
		"if index <= applied {", "if index == 0 {", replicaRule("TestASnapshotThatIsNotAhead"), "a b c d e f"},
	{"replica: reads do not wait for a restore that was cut short", "replica/read.go",
		"return n.ready && !n.torn", "return n.ready", replicaRule("TestAFollowerThatWasLeftBehind"), "half restored"},
}

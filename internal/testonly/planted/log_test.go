package planted

var logSimulation = check{"log's simulation", ".", "./commitlog", "TestSimulation"}

func logRule(run string) check { return check{"regression test", ".", "./commitlog", run} }

func returnRule(run string) check { return check{"regression test", ".", "./migrate", run} }

const (
	notFenced      = `Expected error with "fenced"`
	notCompacted   = `Expected error with "compacted"`
	notCommitted   = "and is not that"
	falselyCorrupt = "a sound log was called corrupt"
	falselyCertain = "failed for certain, and is committed"
	wrongEntry     = "which is not the next"
)

func init() { bugs = append(bugs, logBugs...) }

// logBugs each remove one of the log's rules.
var logBugs = []bug{
	{"log: a lower fence may open it", "commitlog/rules.go",
		"return fence >= last.Fence", "return true", logSimulation, "the fence went down"},
	{"log: a seal counts without a listing of the marks", "commitlog/rules.go",
		"return m.highest().Slot < seal", "return true", logSimulation, notCommitted},
	{"log: an empty read-back is a certain failure", "commitlog/batch.go",
		"if outcome != fateAnothers {", "if outcome == fateAnothersOrOld {", logSimulation, falselyCertain},
	{"log: another's slot is a certain failure whatever the marks", "commitlog/rules.go",
		"if !listed || after.mayHaveFreed(number) {", "if false {", logRule("TestAStraySealInPlaceOfABatch"), "outcome unknown"},
	{"log: a finished writer closes", "commitlog/writer.go",
		"mayWrite, last := w.finished == nil, w.last", "mayWrite, last := true, w.last", logSimulation, wrongEntry},
	{"log: slots are deleted before the mark is created", "commitlog/compact.go",
		"	if err := store(ctx, m); err != nil {", "	_ = w.log.sweep(ctx, committed, m.Slot)\n	if err := store(ctx, m); err != nil {", logSimulation, falselyCorrupt},
	{"log: the marked slot is deleted", "commitlog/compact.go",
		"min(confirmed.keepFrom().Slot, committed.Number)", "min(confirmed.highest().Slot, committed.Number)+1", logSimulation, falselyCorrupt},
	{"log: a seal that follows no close is deleted", "commitlog/sweep.go",
		"if !slices.Contains(seals, number) {", "if !slices.Contains(seals, -number) {", logSimulation, "VIOLATION"},
	{"log: a seal is deleted where the chain is not followed", "commitlog/sweep.go",
		"if s.exists() && !s.Stays {", "if s.exists() {", logRule("TestACompactionAfterManyCrashedWriters"), "should have 603 item(s)"},
	{"log: the chain is not checked", "commitlog/read.go",
		"(previous.exists() && !s.follows(previous))", "false", logSimulation, wrongEntry},
	{"log: a missing slot is judged without the marks", "commitlog/read.go",
		"case listed.mayHaveFreed(number):", "case false:", logSimulation, falselyCorrupt},
	{"log: a broken chain is judged without the marks", "commitlog/read.go",
		"case listed.explainsBreak(number):", "case false:", logSimulation, falselyCorrupt},
	{"log: a missing slot before a later one is not read again", "commitlog/read.go",
		"r.exists = number", `return r.corruptSlot(number, "is missing")`, logSimulation, falselyCorrupt},
	{"log: a read may end on a stray seal", "commitlog/read.go",
		"if err == nil && listed.mayHaveFreed(seal) {", "if false {", logRule("TestAReadDoesNotEndOnAStraySeal"), notCompacted},
	{"log: the search for the end is not confirmed", "commitlog/find.go",
		"	return last, now, err\n", "	return max(last, now.highest().Slot), now, nil\n", logRule("TestAReadIsComplete"), `expected: "last"`},
	{"log: marks sort downward", "commitlog/keys.go",
		"m.Slot, m.Through) }\n\nfunc (k keys) parseMark(key string) (m mark, ok bool) {",
		`1e6-m.Slot, 1e6-m.Through) }
		func (k keys) parseMark(key string) (m mark, ok bool) {
			defer func() { m = mark{1e6 - m.Slot, 1e6 - m.Through}; ok = strings.Contains(key, "/marks/") }()`,
		logSimulation, "VIOLATION"},

	{"log: Confirm believes an absent slot after its own batch was sent there", "commitlog/rules.go",
		"return r.sentBatch < number", "return true", logRule("TestConfirmDistrusts"), "it took an absent slot for proof"},
	{"log: Confirm takes an earlier batch for proof", "commitlog/rules.go",
		"r.committedBatch > then.sentBatch", "r.committedBatch > then.committedBatch", logRule("TestConfirmTakesNoBatch"), notFenced},
	{"log: Confirm shares an earlier read", "commitlog/rules.go",
		"r.provingRead > then.sentRead", "r.provingRead > then.provingRead", logRule("TestConfirmSharesNoRead"), notFenced},
	{"log: Confirm shares an earlier read, under faults", "commitlog/rules.go",
		"r.provingRead > then.sentRead", "r.provingRead > then.provingRead", logSimulation, "was confirmed at entry"},
	{"log: a closed writer is confirmed", "commitlog/confirm.go",
		"		if err := w.refusal(); err != nil {\n			return err", "		if err := w.refusal(); err != nil {\n			return nil", logRule("TestConfirmFailsOnAWriter"), "file already closed"},
	{"log: CatchUp does not check the chain", "commitlog/catchup.go",
		"if !s.follows(previous) {", "if false {", logRule("TestCatchUpSkipsNoEntry"), "came in place of"},
	{"log: CatchUp lists the marks first", "commitlog/catchup.go",
		"		s, err := ahead.next()\n", `early, _ := r.listMarks(ctx)
		s, err := ahead.next()
		if err == nil && !s.exists() {
			return !early.mayHaveFreed(previous.Number), nil
		}
		`, logRule("TestCatchUpListsTheMarksOnlyAfter"), notCompacted},
	{"log: CatchUp takes an absent slot for the end, under faults", "commitlog/catchup.go",
		"return !listed.mayHaveFreed(previous.Number), err", "return len(listed) >= 0, err", logSimulation, "a reader stopped at"},
	{"log: a refusal beside a copy is a certain failure", "commitlog/batch.go",
		"if outcome != fateAnothers {", "if outcome != fateAnothers && failure.MayPass(cause) {", logRule("TestAFailureBesideACopy"), "outcome unknown"},
	{"log: uploads of one snapshot share their parts' names", "commitlog/uploadparts.go",
		"nonce: rand.Text()", `nonce: "N" + rand.Text()[:0]`, logRule("TestTwoUploads"), "checksum does not match"},
	{"log: the mark of a snapshot in parts has a key of its own", "commitlog/uploadparts.go",
		"return l.createMark(ctx, m, encodePartedMark(", `return l.store.Put(ctx, l.keys.mark(m)+"-parts", encodePartedMark(`, logRule("TestASnapshotIsInPartsOnlyIf"), "a released writer must see the mark"},
	{"log: the mark is created before its parts are acknowledged", "commitlog/uploadparts.go",
		"return cmp.Or(group.Wait(), unread,", "return cmp.Or(unread,", logRule("TestAnUploadThatFails/a_part_is_refused_late"), `Expected error with "access denied"`},
	{"log: the parts of the snapshot before the newest are deleted", "commitlog/compact.go",
		"return !ok || !confirmed.haveReplaced(through)", "return !ok || through >= confirmed.highest().Through", logRule("TestCompactionDeletesOnlyTheParts"), "with one mark, every part stays"},
	{"log: parts are deleted although their mark may land", "commitlog/uploadparts.go",
		"	// From here on the mark may land", "	defer u.discard(ctx)\n	// From here on the mark may land", logRule("TestPartsStay"), "is missing"},
	{"log: a missing part is always corrupt", "commitlog/readparts.go",
		"newest > m.Through {", "newest < 0 {", logRule("TestAMissingPart"), "compacted"},
	{"log: a missing part is always compacted", "commitlog/readparts.go",
		"newest > m.Through {", "newest >= m.Through {", logRule("TestAMissingPart"), "corrupt"},

	{"log: a moved log's start returns with the rest", "migrate/back.go",
		"slices.Concat([][]string{last, middle}, marks, [][]string{first})", "slices.Concat([][]string{last, first}, marks, [][]string{middle})", returnRule("TestAReturnThatStops"), "is missing"},
	{"log: a moved log's last slot does not return first", "migrate/back.go",
		"slices.Concat([][]string{last, middle}, marks, [][]string{first})", "slices.Concat([][]string{middle}, marks, [][]string{first, last})", returnRule("TestAReturnThatStops"), "an incomplete log can be opened"},
	{"log: a lease's records return with the logs", "migrate/back.go",
		"if strings.HasPrefix(keys[i], layout.Done) {", "if !strings.HasPrefix(keys[i], layout.Logs) {", returnRule("TestLogsAndDonePeriodsComeBack"), "Should NOT be empty"},
}

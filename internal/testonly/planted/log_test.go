package planted

var logSimulation = check{"log's simulation", ".", "./commitlog", "TestSimulation"}

const (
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
		"if !listed || after.mayHaveFreed(number) {", "if false {", logSimulation, falselyCertain},
	{"log: a finished writer closes", "commitlog/writer.go",
		"mayWrite, last := w.finished == nil, w.last", "mayWrite, last := true, w.last", logSimulation, wrongEntry},
	{"log: slots are deleted before the mark is created", "commitlog/compact.go",
		"// Anyone's mark of this name will do.", "_ = l.sweep(ctx, committed, m.Slot) //", logSimulation, falselyCorrupt},
	{"log: the marked slot is deleted", "commitlog/compact.go",
		"min(keep.Slot, committed.Number)", "min(confirmed.highest().Slot, committed.Number)+1", logSimulation, falselyCorrupt},
	{"log: a seal that follows no close is deleted", "commitlog/compact.go",
		"if !stay[number] && !yield(", "if len(stay) >= 0 && !yield(", logSimulation, notCommitted},
	{"log: the chain is not checked", "commitlog/read.go",
		"(previous != nil && !s.follows(*previous))", "false", logSimulation, wrongEntry},
	{"log: a missing slot is judged without the marks", "commitlog/read.go",
		"case listed.mayHaveFreed(number):", "case false:", logSimulation, falselyCorrupt},
	{"log: a broken chain is judged without the marks", "commitlog/read.go",
		"case listed.explainsBreak(number):", "case false:", logSimulation, falselyCorrupt},
	{"log: a missing slot before a later one is not read again", "commitlog/read.go",
		"r.exists = number", `return r.corruptSlot(number, "is missing")`, logSimulation, falselyCorrupt},
	{"log: a read may end on a stray seal", "commitlog/read.go",
		"if err == nil && listed.mayHaveFreed(seal) {", "if false {", logSimulation, "a reader stopped at"},
	{"log: the search for the end is not confirmed", "commitlog/find.go",
		"	return last, now, err\n", "	return max(last, now.highest().Slot), now, nil\n", check{"regression test", ".", "./commitlog", "TestAReadIsComplete"}, `expected: "last"`},
	{"log: marks sort downward", "commitlog/keys.go",
		"m.Slot, m.Through) }\n\nfunc (k keys) parseMark(key string) (m mark, ok bool) {",
		`1e6-m.Slot, 1e6-m.Through) }
		func (k keys) parseMark(key string) (m mark, ok bool) {
			defer func() { m = mark{1e6 - m.Slot, 1e6 - m.Through}; ok = strings.Contains(key, "/marks/") }()`,
		logSimulation, "VIOLATION"},
}

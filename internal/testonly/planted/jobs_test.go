package planted

var yearOfJobs = check{"year of jobs", ".", "./lease", "TestEveryPeriodOfAYear"}

func commandRule(pkg, run string) check { return check{"regression test", ".", pkg, run} }

const supervisor = "./cmd/bucketplane/internal/supervise"

func init() { bugs = append(bugs, jobBugs...) }

// jobBugs each remove one of the rules of scheduled jobs.
var jobBugs = []bug{
	{"a standby leaves a live holder", "lease/once.go",
		"return time.Now().Before(c.standByUntil)", "return false", simulation, "standbys took their turn"},
	{"a held period is called done", "lease/once.go",
		"if errors.Is(c.requireNeeded(ctx), errDone) {", "if true {", simulation, "no run had succeeded"},
	{"a failed run is marked as done", "lease/once.go",
		"if err := work(working, hold); err != nil || ", "if err := work(working, hold); ", simulation, "no run had succeeded"},
	{"a period is not looked at under the hold", "lease/once.go",
		"older, err := l.requireUndone(working, period)", `older, err := l.requireUndone(working, "")`, simulation, "the period's job ran"},
	{"a period ignores its zone", "internal/period/period.go",
		"zone == nil || every <= time.Hour", "true", yearOfJobs, "skipped in silence"},
	{"a wait outlasts its period", "internal/period/period.go",
		"if p.Contains(p.moment.Add(wait)) {", "if true {", commandRule("./internal/period", "."), "must end with the period"},
	{"a standby starts after its wait", "lease/wait.go",
		"if !c.waitsOn() {", "if false {", leaseRule("TestAStandbyThatGivesUp"), "it started after its wait"},
	{"a standby does not look at the period as it gives up", "lease/once.go",
		"if errors.Is(c.requireNeeded(ctx), errDone) {", "if false {", leaseRule("TestAPeriodIsDoneEven"), "was called held"},
	{"an outage ends a standby's wait", "lease/once.go",
		"case c.standsBy() && failure.MayPass(err):", "case false:", leaseRule("TestAStandbyWaitsOut"), "an outage ended the wait"},
	{"an outage just after the grant ends a standby's wait", "lease/once.go",
		"time.Until(standByUntil) <= pause", "true", leaseRule("TestAStandbyWaitsOutAnOutage"), "an outage ended the wait"},
	{"a success is not recorded through an outage", "lease/done.go",
		"!time.Now().Before(giveUp)", "true", leaseRule("TestASuccessIsRecorded"), "whether the success was recorded"},
	{"a success is dated by its host alone", "lease/done.go",
		"stored.Age, 0)", "0)", leaseRule("TestAClockThatIsAhead"), "an old run looks recent"},
	{"a loss does not shorten a grace that has begun", "cmd/bucketplane/internal/supervise/ending_unix.go",
		" || at.Before(g.killAt)", "", commandRule(supervisor, "TestTheContextsEndCutsAGraceShort"), "outlasted the context"},
	{"a loss gets the whole grace", "cmd/bucketplane/internal/supervise/group_unix.go",
		"min(g.Grace, g.LossGrace)", "g.Grace", commandRule(supervisor, "TestTheContextsEndCutsAGraceShort"), "outlasted the context"},
}

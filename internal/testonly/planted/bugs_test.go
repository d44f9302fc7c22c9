package planted

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../../.."

// bug replaces one piece of a file. The check must then fail, and print says.
type bug struct {
	name           string
	file, old, new string
	check          check
	says           string
}

// check is a test, in a module's folder.
type check struct{ name, module, pkg, run string }

var (
	conformance = check{"conformance", ".", "./conformance", "TestEveryBackEndPasses/ministack"}
	simulation  = check{"simulation", ".", "./lease", "TestSimulation"}
	histories   = check{"linearizability", "internal/testonly/lab", "./histories", "."}
)

func leaseRule(run string) check { return check{"regression test", ".", "./lease", run} }

const (
	repeated   = "was granted after fence"
	overlapped = "was granted while fence"
	illegal    = "the history is not linearizable"
	notRefused = "expected: *lease.HeldError"
	notLost    = `Expected error with "the writer lease was lost"`
)

var bugs = []bug{
	{"the move does not skip writer", "controlplane/provider.go",
		"strings.HasPrefix(key, layout.Writer) || ", "", conformance, "did not leave a datastore-wide record"},
	{"S3 creates without a condition", "s3store/bucket.go",
		`ifNoneMatch = aws.String("*")`, "", conformance, "racers were told that they created"},
	{"a lost create is settled by equal bytes", "controlplane/write.go",
		"id := rand.Text()", `sent, _ := io.ReadAll(io.NewSectionReader(w.body, 0, w.body.Size())); id := fmt.Sprintf("%x", sent) + rand.Text()[:0]`, histories, illegal},
	{"403 is read as absent", "internal/cloud/answers.go",
		"failure.Sentinel = driver.ErrAccessDenied", "failure.Sentinel = driver.ErrNotFound", histories, illegal},

	{"there is no second listing", "lease/claim.go",
		"second, err = c.check(ctx, checking, fence, first)", "second = first", simulation, "was granted"},
	{"the highest fence is pruned", "lease/ledger.go",
		"return n >= ours-1", "return n > ours", simulation, "was granted"},
	{"the contender's TTL counts", "lease/expiry.go",
		"ttl := record.ttl(ownTTL)", "ttl := ownTTL", simulation, overlapped},
	{"a lower fence is not waited out", "lease/ledger.go",
		"return n >= ours || ", "return n >= 0 || ", simulation, overlapped},
	{"a contender does not give way", "lease/claim.go",
		`if second.overrules(ours) != "" {`, "if false {", simulation, repeated},
	{"only the highest fence is judged", "lease/ledger.go",
		"{ return n <= l.released })", "{ return n <= l.released || n < l.highest() })", simulation, overlapped},
	{"an unchecked fence is marked released", "lease/claim.go",
		"h.abandon()", "_ = h.Release(ctx)", simulation, "was granted"},
	{"wall clocks decide a takeover", "lease/expiry.go",
		"now := sighting{", "if at, err := time.Parse(time.RFC3339, record.AcquiredAt); err == nil { age = r.replied.Sub(at) }; now := sighting{", simulation, overlapped},
	{"a hold outlasts its TTL", "lease/timing.go",
		"time.Duration(ttl) - time.Duration(ttl)/5", "time.Duration(ttl) + time.Duration(ttl)/5", simulation, "was granted"},
	{"a takeover comes a little early", "lease/expiry.go",
		"quietSince.Add(v.ttl)", "quietSince.Add(v.ttl - v.ttl/6)", simulation, "was granted only"},
	{"a dead holder is never taken over", "lease/expiry.go",
		"!v.confirmed.Before(v.due(excess))", "false", simulation, "not granted again"},
	{"ages are not checked", "lease/contender.go",
		"if restsOnAges(verdicts, excess) {", "if false {", simulation, "was granted"},
	{"the headers' resolution is not taken off", "internal/ages/ages.go",
		"record.Age + Resolution", "record.Age", simulation, "was granted"},
	{"a release is pruned before its fence", "lease/ledger.go",
		"k == layout.Released && n == l.released &&", "false &&", simulation, "is open again"},
	{"the higher of two callers of RunOnce gives up too", "lease/claim.go",
		"c.patience == notAtAll ||", "c.patience != untilGranted ||", simulation, "the period's job ran 0 times"},
	{"RunOnce does not wait out a lower fence", "lease/claim.go",
		"err := c.requireExpired(checking, now, lower, c.checkAges)", "err := c.requireExpired(checking, now, lower, c.checkAges); if c.patience == untilSeenAlive { return nil }", simulation, "was granted"},

	{"RunOnce takes its own abandoned fence for a holder", "lease/once.go",
		"if c.abandoned && ", "if false && ", leaseRule("TestAJobIsNotSkipped"), "skipped in silence"},
	{"RunOnce starts a job under a lost hold", "lease/once.go",
		"lost := hold.ended(); lost != nil", "lost := hold.ended(); false", leaseRule("TestAJobIsNotStartedUnder"), "started twice"},
	{"a refusal is believed without a look", "internal/probe/create.go",
		"!errors.Is(err, controlplane.ErrNotFound)", "errors.Is(err, controlplane.ErrNotFound)", leaseRule("TestARecordThatIsRefused"), "An error is expected"},
	{"a floor uses up the fences", "lease/ledger.go",
		"floor > l.top &&", "false &&", leaseRule("TestNoFloorPushes"), "Fences never go down"},
	{"the floor is asked after the listing", "lease/acquire.go",
		"above := max(first.top, floor)", "floor, _ = c.floor(ctx); above := max(first.top, floor)", leaseRule("TestTheFloorIsAsked/simulated"), "jumped over a live holder"},
	{"the watch ends at the confirming reply", "lease/expiry.go",
		"confirmed: r.sent", "confirmed: r.replied", leaseRule("TestTheWatchRuns/confirming/simulated"), notRefused},
	{"the watch starts at the first request", "lease/expiry.go",
		"firstSeen: r.replied, writtenBy: r.replied.Add(", "firstSeen: r.sent, writtenBy: r.sent.Add(", leaseRule("TestASlowReadOfTheFence/simulated"), notRefused},
	{"a renewal counts without its checks", "lease/renew.go",
		"{ return h.verify(ctx) }", "{ _ = h.verify(ctx); return nil }", leaseRule("TestARenewalCountsOnly/./simulated"), notLost},
	{"a heartbeat is sent twice", "lease/renew.go",
		"failure.WithoutRetries(ctx)", "failure.Probing(ctx)", leaseRule("TestAHeartbeatThatIsStored/fake-gcs"), `actual  : []string{"\"count\":1", "\"count\":2"`},
	{"a store's PutOnce is not used", "lease/renew.go",
		"put = store.PutOnce", "_ = store", leaseRule("TestAStoreThatOffersPutOnce"), "heartbeats sent by PutOnce"},
	{"a hold's time counts from the reply", "lease/renew.go",
		"h.extend(sent)", "h.extend(h.lease.now())", leaseRule("TestAHoldsTimeCounts"), "expected: 10.2s"},
	{"a suspended machine keeps its hold", "lease/timing.go",
		", now.wall.Sub(then.wall))", ", 0)", leaseRule("TestAHoldEndsWhenTheMachine/simulated"), notLost},
	{"throttling proves create-only", "internal/probe/probe.go",
		"failure.Probing(ctx)", "[]context.Context{ctx, failure.Probing(ctx)}[0]", leaseRule("TestBeingThrottled/fake-gcs"), "granted with no proof"},
	{"a vanished heartbeat counts as none", "lease/observe.go",
		"if beatListed {", "if false {", leaseRule("TestAListedHeartbeat"), notRefused},
	{"no look for a moved lease before the create", "lease/acquire.go",
		"if first.mayHaveMoved() {", "if false {", leaseRule("TestAMovedLeaseThatWasReleased/simulated"), "held by a holder whose records were moved"},
	{"no look for a moved lease after the create", "lease/claim.go",
		"if !second.has(first.highest()) || !second.has(ours) {", "if false {", leaseRule("TestAMoveBetween/./simulated"), "above the moved fences"},
}

// source returns the bug's file with the bug in it.
func (b bug) source(t *testing.T) string {
	data, err := os.ReadFile(filepath.Join(root, b.file))
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(data), b.old), "%s must hold %q once", b.file, b.old)
	return strings.Replace(string(data), b.old, b.new, 1)
}

// This much runs with every test, so that a change to the product keeps the list current.
func TestEveryBugCanStillBePlanted(t *testing.T) {
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) { b.source(t) })
	}
}

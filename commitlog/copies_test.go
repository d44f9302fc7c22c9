package commitlog_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// inTurn gives each request the next fault, and lets those after the last go through.
func inTurn(faults ...faultstore.Fault) faultstore.Fault {
	var seen atomic.Int64
	return func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
		if n := int(seen.Add(1)); n <= len(faults) {
			return faults[n-1](ctx, r, send)
		}
		return send(ctx)
	}
}

// after is a fault that strikes once a request has taken a while.
func after(d time.Duration, fault faultstore.Fault) faultstore.Fault {
	return func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
		return faultstore.Delay(d)(ctx, r, func(ctx context.Context) error { return fault(ctx, r, send) })
	}
}

// seasoned returns a writer that knows how long an append takes: 100 ms.
func (w world) seasoned() (*commitlog.Writer, *faultstore.Handle) {
	log, process, _ := w.distant(100 * time.Millisecond)
	writer := w.open(log, 1)
	w.commit(writer, "a b c")
	return writer, process
}

func writes(process *faultstore.Handle) (count int) {
	for _, r := range process.Requests() {
		if r.Op == faultstore.Write {
			count++
		}
	}
	return count
}

func TestOfARequestAndItsCopyTheFirstClearAnswerCounts(t *testing.T) {
	slowReply := func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
		err := send(ctx)
		return faultstore.Delay(5*time.Second)(ctx, r, func(context.Context) error { return err })
	}
	for name, c := range map[string]struct {
		first, second faultstore.Fault
		takes         time.Duration
	}{
		"the copy lands":                    {faultstore.Delay(5 * time.Second), faultstore.Delay(0), 400 * time.Millisecond},
		"the first lands":                   {faultstore.Delay(time.Second), faultstore.Delay(5 * time.Second), 1100 * time.Millisecond},
		"the copy is refused and read back": {slowReply, faultstore.Delay(0), 500 * time.Millisecond},
		"the copy is lost, and not retried": {faultstore.Delay(5 * time.Second), faultstore.LoseRequest(), 5100 * time.Millisecond},
		"the copy is throttled":             {faultstore.Delay(5 * time.Second), faultstore.Throttle(), 5100 * time.Millisecond},
		"the first fails, and waits":        {after(time.Second, faultstore.Deny()), faultstore.Delay(2 * time.Second), 2400 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w world) {
				writer, process := w.seasoned()
				process.Inject(faultstore.Rule{Op: faultstore.Write, Fault: inTurn(c.first, c.second)})
				start, sent := time.Now(), writes(process)
				w.commit(writer, "d")
				require.InDelta(w, c.takes.Seconds(), time.Since(start).Seconds(), 0.11)
				require.Equal(w, sent+2, writes(process))
				w.commit(writer, "e")
				time.Sleep(time.Minute)
				w.requireEntries(0, "a b c d e")
			})
		})
	}
}

func TestAFailureBesideACopyIsNeverCertain(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.seasoned()
		process.Inject(faultstore.Rule{Op: faultstore.Write, Fault: inTurn(after(time.Second, faultstore.Deny()), faultstore.LandLate(time.Minute))})
		_, err := writer.Append(w.Context(), []byte("late"))
		require.ErrorIs(w, err, controlplane.ErrOutcomeUnknown)
		time.Sleep(time.Hour)
		w.requireEntries(3, "late")
	})
}

func TestCopiesAreATwentiethOfTheRequestsAndTenMore(t *testing.T) {
	simulated(t, func(w world) {
		const appends = 400
		writer, process := w.seasoned()
		process.Inject(faultstore.Rule{Op: faultstore.Write, Rate: 0.3, Seed: 1, Fault: faultstore.Delay(time.Second)})
		sent := writes(process)
		w.commit(writer, strings.Repeat("x ", appends))
		require.InDelta(w, appends/20+10-1, writes(process)-sent-appends, 1)
	})
}

func TestALargeBatchIsNotSlowForTakingLongerThanSmallOnes(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.seasoned()
		process.Inject(faultstore.Rule{Fault: faultstore.Delay(5 * time.Second)})
		sent := writes(process)
		w.commit(writer, strings.Repeat("x", 1<<20))
		require.Equal(w, sent+1, writes(process))
	})
}

func TestAStuckWriteIsGivenUpWhenItsCopyMeetsAConflict(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		w := world{T: t, Site: site}
		writer := w.open(w.logOver(proxy.OpenWith(t, controlplane.Options{AttemptTimeout: time.Hour}).Provider()), 1)
		w.commit(writer, "a b c")

		var seen atomic.Int64
		var stuck atomic.Bool
		proxy.Script(func(x *rig.Exchange) {
			switch {
			case !x.Mutates() || !strings.HasSuffix(x.Key, "/005"):
			case seen.Add(1) == 1:
				stuck.Store(true)
				x.Hang()
				stuck.Store(false)
			case stuck.Load():
				x.Fail(http.StatusConflict, "ConditionalRequestConflict", "a write to this key is in progress")
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := writer.Append(ctx, []byte("d"))
		require.NoError(t, err)
		w.requireEntries(0, "a b c d")
	})
}

//go:build unix

package story

import (
	"syscall"
	"time"
)

// fault is something done to a process. strike returns once that is over, and says
// whether it had the effect that it is meant to test.
type fault struct {
	name   string
	strike func(*world) bool
}

// The first three hit a process that is known to hold the lease. The others hit at
// any moment: while it waits, acquires, commits or releases.
var faults = []fault{
	{"holder killed", (*world).killHolder},
	{"holder stopped", (*world).stopHolder},
	{"holder cut off", (*world).cutHolderOff},
	{"contender killed", (*world).killContender},
	{"contender stopped and its rival cut off", (*world).stallContenders},
}

// pastTTL is long enough for a takeover by a bucket's clock, which counts seconds.
const pastTTL = ttl + time.Second

func (w *world) dawdle(most time.Duration) { time.Sleep(time.Duration(w.random.Int64N(int64(most)))) }

// seatHolder starts a ledger that never releases, and returns its fence once it has
// committed. Now and then it lets the holder renew first. A loaded machine can cost
// the holder its lease before any fault does; then the result is 0.
func (w *world) seatHolder() int64 {
	guest := w.startLedger(w.guest.proxy.URL(), 1, endless)
	w.guest.process = guest
	w.await("a new ledger to commit", func() bool { return w.said(guest, committed) || guest.HasEnded() })
	w.dawdle(ttl / 2)
	for _, e := range w.all(claimed) {
		if e.process == guest && !guest.HasEnded() {
			return e.fence
		}
	}
	return 0
}

func (w *world) awaitCommitAbove(fence int64) {
	w.t.Helper()
	w.await("a commit under a higher fence", func() bool { return w.highest(committed) > fence })
}

func (w *world) killHolder() bool {
	fence := w.seatHolder()
	w.guest.Signal(syscall.SIGKILL)
	<-w.guest.Done
	w.awaitCommitAbove(fence)
	return fence > 0 && !w.guest.Cmd.ProcessState.Exited()
}

// stopHolder resumes the holder after its successor has claimed the log, so that
// its next commit is stale. One that was stopped inside a transaction blocks that
// claim, so the wait for it is bounded, and its own commit is then still valid.
func (w *world) stopHolder() bool {
	fence := w.seatHolder()
	w.guest.Signal(syscall.SIGSTOP)
	time.Sleep(pastTTL)
	within(5*ttl, func() bool { return w.highest(granted) > fence })
	within(ttl, func() bool { return w.highest(claimed) > fence })
	w.guest.Signal(syscall.SIGCONT)
	w.await("the resumed holder to give up", w.guest.HasEnded)
	return w.said(w.guest.process, refused)
}

// cutHolderOff leaves the holder its database, and takes its bucket away.
func (w *world) cutHolderOff() bool {
	fence := w.seatHolder()
	w.guest.cut.Store(true)
	defer w.guest.cut.Store(false)
	w.await("the cut-off holder to give up", w.guest.HasEnded)
	w.awaitCommitAbove(fence)
	return fence > 0 && w.said(w.guest.process, ended)
}

func (w *world) killContender() bool {
	s := &w.regulars[w.random.IntN(len(w.regulars))]
	w.dawdle(time.Second / 2)
	s.kill(w.t)
	w.startRegular(s)
	return true
}

// stallContenders lets both come back at once, each with a stale view.
func (w *world) stallContenders() bool {
	i := w.random.IntN(len(w.regulars))
	stopped, cut := &w.regulars[i], &w.regulars[1-i]
	w.dawdle(time.Second / 2)
	stopped.Signal(syscall.SIGSTOP)
	w.dawdle(time.Second / 2)
	cut.cut.Store(true)
	time.Sleep(pastTTL)
	cut.cut.Store(false)
	stopped.Signal(syscall.SIGCONT)
	return true
}

// suffer repeats a fault until it has had its effect, then lets the lease change
// hands cleanly.
func (w *world) suffer(f fault, cleanChanges int) {
	const tries = 8
	for try, effective := 0, false; !effective; try++ {
		if try == tries {
			w.t.Fatalf("%s: no effect in %d tries; the last holder said: %s", f.name, tries, &w.guest.stderr)
		}
		effective = f.strike(w)
	}
	w.faults[f.name]++
	goal := w.changes() + cleanChanges
	w.await("the lease to change hands", func() bool { return w.changes() >= goal })
}

//go:build unix

package main_test

import (
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAnUnknownOutcomeBeforeTheCommandHasStartedIsAPlainFailure(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"--wait 0s", aPeriod} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			proxy := rig.New(t, rig.GCS).Proxy(t)
			var gone atomic.Bool
			proxy.Script(func(x *rig.Exchange) {
				if gone.Load() {
					x.Deny()
				} else if x.Is(rig.Write, "fence-") {
					gone.Store(true)
					x.Forward()
					x.Drop()
				}
			})
			o := run(t, proxy.URL(), underLease(flags+" --unknown-exit-code 75", "echo ran")...)
			requireExit(t, o, 1, "outcome unknown")
			assert.Empty(t, o.stdout)
		})
	}
}

func TestARunThatIsInterruptedAndExitsWithZeroNeverLooksDone(t *testing.T) {
	for flags, status := range map[string]int{"--json": 0, "--wait 1h": 143, "--wait 1h --json": 143} {
		url := t.TempDir()
		p := start(t, url, underLease(aPeriod+" "+flags, `trap "exit 0" TERM; `+idle)...)
		p.await("stdout", "ready")
		p.signal(syscall.SIGTERM)
		o := p.wait()
		assert.Equal(t, status, o.status, flags)
		assert.Contains(t, o.stderr, "is not done: the run was interrupted", flags)
	}
}

func TestAJobWithAWaitReportsTheWorkThatItsScriptLeftRunning(t *testing.T) {
	const leavesWork = "sleep 150 &"
	requireExit(t, run(t, t.TempDir(), underLease(aPeriod+" --wait 1h", leavesWork)...), 0, "left processes running, which were sent SIGTERM")
	assert.Equal(t, outcome{}, run(t, t.TempDir(), underLease(aPeriod+" --wait 1h", "true & wait")...))
	assert.Equal(t, outcome{}, run(t, t.TempDir(), underLease(aPeriod, leavesWork)...), "a released line must stay silent")
}

//go:build unix

package main_test

import (
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAServiceBehindAScriptGetsOneSIGTERMAndTimeToSave(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	const service = `trap 'trap "exit 1" TERM; sleep 6 & wait; echo saved; exit' TERM; ` + idle
	url := t.TempDir()
	p := start(t, url, underLease("", `trap 'sleep 0.5; exit 3' TERM; sh -c "$1" 2>/dev/null & wait`, service)...)
	p.await("stdout", "ready")
	p.signal(syscall.SIGTERM)
	assert.Equal(t, outcome{status: 3, stdout: "ready\nsaved\n"}, p.wait())
	assert.Equal(t, status{1, "released"}, statusAt(t, url))
}

func TestAPeriodIsMarkedOnlyOnceItsLastChildHasSaved(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	proxy := rig.New(t, rig.GCS).Proxy(t)
	p := start(t, proxy.URL(), underLease(aPeriod, `trap "" TERM; (sleep 6; echo saved) & exit 0`)...)
	saved := make(chan string, 1)
	proxy.Fault(1, rig.Write, "/done/", func(*rig.Exchange) { saved <- p.output("stdout") })
	assert.Equal(t, outcome{stdout: "saved\n"}, p.wait())
	require.Len(t, saved, 1)
	assert.Equal(t, "saved\n", <-saved)
}

func TestAKillAtTheEndOfTheGraceIsReported(t *testing.T) {
	o := run(t, t.TempDir(), underLease("--grace 100ms", `trap "" TERM; sleep 150 & echo $!`)...)
	requireExit(t, o, 0, "killed, since they did not end within 100ms of SIGTERM")
	assert.False(t, rig.Running(numbers(t, o.stdout)[0]))
}

func TestALossCutsTheGraceShort(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for name, test := range map[string]struct{ flags, script string }{
		"while the command runs": {"", `trap "" TERM; echo $$; exec sleep 300`},
		"after its timeout":      {"--timeout 1s", `trap 'echo $$; trap "" TERM; exec sleep 300' TERM; sleep 300 & wait`},
		"after its end":          {"", `trap "" TERM; sleep 300 & echo $!`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := t.TempDir()
			p := start(t, url, underLease(aPeriod+" --ttl 9s --grace 1h "+test.flags, test.script)...)
			p.await("stdout", "\n")
			succeed(t, url, "lease", "release", "--name", "backup", "--force", "1")
			requireExit(t, p.wait(), 5, "killed, since they must not outlast the lease")
			assert.False(t, rig.Running(numbers(t, p.output("stdout"))[0]))
			assert.Equal(t, "again\n", succeed(t, url, underLease(aPeriod, "echo again")...))
		})
	}
}

// goAway makes the bucket fail, from its next request on, for a while.
func goAway(proxy *rig.Proxy, d time.Duration) {
	since := sync.OnceValue(time.Now)
	proxy.Script(func(x *rig.Exchange) {
		if time.Since(since()) < d {
			x.Fail(http.StatusServiceUnavailable, "ServiceUnavailable", "away")
		}
	})
}

func TestAnOutageAsTheJobEndsLeavesNeitherTheLeaseHeldNorThePeriodUndone(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for name, test := range map[string]struct {
		flags  string
		status string
		done   bool
	}{
		"a plain run":     {"--name backup", "0", false},
		"a job":           {aPeriod, "0", true},
		"a job's failure": {aPeriod, "7", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := rig.New(t, rig.GCS).Proxy(t)
			p := start(t, proxy.URL(), underLease(test.flags+" --ttl 1h", "echo ready; cat; exit "+test.status)...)
			p.await("stdout", "ready")
			goAway(proxy, 15*time.Second)
			o := p.finish("")
			assert.Equal(t, numbers(t, test.status)[0], o.status)
			assert.NotContains(t, o.stderr, "was not released")

			line := succeed(t, proxy.URL(), "lease", "status", "--name", "backup")
			assert.Contains(t, line, "released: fence 1")
			assert.Equal(t, test.done, strings.Contains(line, "last done"), line)
		})
	}
}

func TestTheTriesAtAReleaseEndWithTheTTLOrAtASignal(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for _, ttl := range []string{"9s", "1h"} {
		t.Run(ttl, func(t *testing.T) {
			t.Parallel()
			proxy := rig.New(t, rig.GCS).Proxy(t)
			p := hold(t, proxy.URL(), "--ttl", ttl)
			goAway(proxy, 50*time.Second) // If it tries on for a minute, it succeeds.
			require.NoError(t, p.stdin.Close())
			if ttl == "1h" {
				p.await("stderr", "trying for up to")
				p.signal(syscall.SIGTERM)
			}
			o := p.wait()
			requireExit(t, o, 0, "warning: fence 1 was not released")
			assert.NotRegexp(t, `trying for up to \d+[hm]`, o.stderr, "it would try for over a minute")
		})
	}
}

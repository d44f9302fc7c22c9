//go:build unix

package main_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

// periodReport is what lease run --every --json prints.
type periodReport struct{ Period, Skipped string }

func reportOf(t *testing.T, o outcome) (r periodReport) {
	t.Helper()
	require.Zero(t, o.status, o.stderr)
	require.NoError(t, json.Unmarshal([]byte(o.stderr), &r), o.stderr)
	return r
}

// manualsFlags returns the flags of the crontab line in the manual, with a period that no test sees end.
func manualsFlags(t *testing.T) string {
	page, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "jobs.md"))
	require.NoError(t, err)
	_, block, _ := strings.Cut(string(page), "```crontab\n")
	_, rest, _ := strings.Cut(block, " lease run ")
	flags, _, _ := strings.Cut(rest, " -- ")
	require.Contains(t, flags, "--every 24h")
	return strings.Replace(flags, "--every 24h", "--every 876000h", 1)
}

func TestWithTheManualsLineAnotherHostRunsTheJobWhenTheWinnerFails(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		const failsOnce = `sleep 2; if mkdir "$1/tried" 2>/dev/null; then exit 7; fi; echo saved`
		folder := t.TempDir()
		var hosts []*process
		for range 3 {
			hosts = append(hosts, start(t, site.URL(), underLease(manualsFlags(t), failsOnce, folder)...))
		}
		var outcomes []outcome
		for _, host := range hosts {
			outcomes = append(outcomes, host.wait())
		}
		failed := slices.IndexFunc(outcomes, func(o outcome) bool { return o.status == 7 })
		require.GreaterOrEqual(t, failed, 0, "%+v", outcomes)
		assert.Contains(t, outcomes[failed].stderr, "is not done: the run ended with status 7")
		assert.ElementsMatch(t, []outcome{outcomes[failed], {stdout: "saved\n"}, {}}, outcomes)
	})
}

func TestAStandbyRunsTheJobOfAHostThatWasKilled(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		holder := hold(t, site.URL(), aPeriod, "--ttl 6s")
		standby := start(t, site.URL(), underLease(aPeriod+" --wait 90s --verbose", "echo saved")...)
		standby.await("stderr", "standing by")
		holder.signal(syscall.SIGKILL)
		o := standby.wait()
		assert.Zero(t, o.status, o.stderr)
		assert.Equal(t, "saved\n", o.stdout)
	})
}

func TestAHeldPeriodIsAFailureOnlyForAHostThatStoodBy(t *testing.T) {
	url := t.TempDir()
	hold(t, url, aPeriod)
	for _, flags := range []string{"", "--wait 0s", "--wait 0s --held-exit-code 0", "--wait 50ms --held-exit-code 0"} {
		assert.Equal(t, outcome{}, run(t, url, underLease(aPeriod+" "+flags, "echo ran")...), flags)
	}
	requireExit(t, run(t, url, underLease(aPeriod+" --wait 50ms", "echo ran")...), 4, "is not done, and the lease is held: fence 1")
	requireExit(t, run(t, url, underLease(aPeriod+" --wait 50ms --held-exit-code 75 --json", "echo ran")...), 75, `"skipped":"held"`)

	standby := start(t, url, underLease(aPeriod+" --wait 1h --held-exit-code 0 --verbose", "echo ran")...)
	standby.await("stderr", "standing by")
	standby.signal(syscall.SIGTERM)
	requireExit(t, standby.wait(), 143, "interrupted")
}

func TestEachPeriodBehindAHungRunSaysSo(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		const job, says = "--name backup --every 1s", "a holder from an earlier period is in the way: fence 1,"
		hold(t, site.URL(), job)
		for range 5 {
			time.Sleep(time.Second)
			requireExit(t, run(t, site.URL(), underLease(job, "echo ran")...), 0, says)
		}
		// This wait ends with its period, or the test would run out of patience.
		requireExit(t, run(t, site.URL(), underLease(job+" --wait 1h", "echo ran")...), 4, says)
	})
}

func TestARunThatTimesOutIsEndedAndNeverDone(t *testing.T) {
	t.Parallel()
	url := t.TempDir()
	for _, script := range []string{`trap "exit 0" TERM; ` + idle, `trap "" TERM; ` + idle} {
		requireExit(t, run(t, url, underLease(aPeriod+" --timeout 1s --grace 1s", script)...), 124, "longer than --timeout 1s")
	}
	assert.Equal(t, "in time\n", succeed(t, url, underLease(aPeriod+" --timeout 1h", "echo in time")...))
	requireExit(t, run(t, url, underLease("--timeout 10ms --json", idle)...), 124, `"exitCode":124`)
}

func TestTheStatusTellsTheLastSuccessAndGivesAMonitorItsVerdict(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		url := site.URL()
		check := []string{"lease", "status", "--name", "backup", "--done-within", "1h"}
		run(t, url, underLease(aPeriod, "exit 7")...)
		assert.NotContains(t, succeed(t, url, check[:4]...), "last done")

		done := reportOf(t, run(t, url, underLease(aPeriod+" --json", "true")...)).Period
		assert.Contains(t, succeed(t, url, check[:4]...), "; last done for the period "+done+", at 20")
		assert.Regexp(t, `"name":"backup",.*"lastDonePeriod":"`+done+`","lastDoneAt":"20\S+Z"`, succeed(t, url, "lease", "ls", "--json"))
		succeed(t, url, check...)

		twoHoursAgo := layout.Timestamp(time.Now().Add(-2 * time.Hour))
		site.Plant(t, "_control/"+layout.DoneMark("backup", 3, "late"), `{"period":"late","fence":3,"doneAt":"`+twoHoursAgo+`"}`)
		requireExit(t, run(t, url, check...), 4, "no run has succeeded within 1h0m0s: the last was 2h")
		requireExit(t, run(t, url, "lease", "status", "--name", "mistyped", "--done-within", "1h"), 4, "no run with --every has succeeded")
	})
}

func TestCredentialsThatCannotReadDonePeriodsStillGetAStatusButNoVerdict(t *testing.T) {
	proxy := rig.New(t, rig.GCS).Proxy(t)
	proxy.Fault(rig.Forever, rig.List, "/done/", (*rig.Exchange).Deny)
	assert.Contains(t, succeed(t, proxy.URL(), "lease", "status"), "not allowed to read which periods are done")
	requireExit(t, run(t, proxy.URL(), "lease", "status", "--done-within", "1h"), 1, "access denied")
}

func TestAProgramAndTheCommandShareADailyJobInAnyZone(t *testing.T) {
	// The last two are 25 hours apart, so one of them is always on another day than UTC.
	for _, name := range []string{"UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		url := t.TempDir()
		l, err := lease.New(providerAt(t, url), lease.Options{Name: "backup"})
		require.NoError(t, err)
		for _, at := range []time.Time{time.Now(), time.Now().Add(patience)} { // in case midnight passes
			_, err := l.RunOnce(t.Context(), lease.Period(at, 24*time.Hour, zone), func(context.Context, *lease.Hold) error { return nil })
			require.NoError(t, err)
		}
		assert.Empty(t, succeed(t, url, underLease("--name backup --every 24h --time-zone "+name, "echo ran twice")...), name)
	}
}

func TestThisVersionAndTheSecondReleaseAgreeOnEveryPeriodInUTC(t *testing.T) {
	programs := []string{binary, rig.SecondRelease(t)}
	for n, length := range []string{"1s", "1500ms", "7m", "1h", "90m", "6h", "24h", "25h", "168h", "876000h"} {
		every, err := time.ParseDuration(length)
		require.NoError(t, err)
		url, done := t.TempDir(), map[string]bool{}
		for turn := range 3 {
			cmd := command(url, underLease("--name backup --json --every "+length, "true")...)
			cmd.Path = programs[(n+turn)%2]
			began := time.Now()
			report := reportOf(t, launch(t, cmd).finish(""))

			var possible []string
			for at := began; at.Before(time.Now().Add(time.Second)); at = at.Add(500 * time.Millisecond) {
				possible = append(possible, lease.Period(at, every, nil))
			}
			assert.Contains(t, possible, report.Period, cmd.Path)
			assert.Equal(t, done[report.Period], report.Skipped == "done", "%s: %+v", cmd.Path, report)
			done[report.Period] = true
		}
	}
}

func TestAWrongZoneOrDurationIsStatusTwoBeforeAnyRequest(t *testing.T) {
	proxy := rig.New(t, rig.GCS).Proxy(t)
	for flags, says := range map[string]string{
		"--every 24h --time-zone Europe/Lundon":    "unknown time zone Europe/Lundon",
		"--every 24h --time-zone +01:00":           "such as Europe/London",
		"--every 24h --time-zone Local":            "the same zone",
		"--every 24h --time-zone localtime":        "the same zone",
		"--every 24h --time-zone=":                 "the same zone",
		"--time-zone UTC":                          "needs --every",
		"--every 24h --held-exit-code 4":           "give --wait a time",
		"--every 24h --wait 0s --held-exit-code 4": "give --wait a time",
		"--every 24h --wait -1s":                   "--wait must not be negative",
		"--timeout 0s":                             "--timeout is 0s",
		"--timeout 60":                             "must be a duration",
		"--grace -1s":                              "--grace must not be negative",
	} {
		requireExit(t, run(t, proxy.URL(), underLease(flags, "true")...), 2, says)
	}
	for limit, says := range map[string]string{"0s": "more than 0s", "-1h": "more than 0s", "1d": "write a day as 24h"} {
		requireExit(t, run(t, proxy.URL(), "lease", "status", fmt.Sprint("--done-within=", limit)), 2, says)
	}
	assert.Empty(t, proxy.Calls())
}

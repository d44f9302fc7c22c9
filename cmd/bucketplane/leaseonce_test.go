//go:build unix

package main_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// aPeriod is long enough for no test to see it end.
const aPeriod = "--name backup --every 876000h"

func TestFiveHostsThatEachComeThreeTimesRunTheJobOnce(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		log := filepath.Join(t.TempDir(), "log")
		assert.Equal(t, 7, run(t, site.URL(), underLease(aPeriod, "exit 7")...).status)
		for range 3 {
			var hosts []*process
			for range 5 {
				hosts = append(hosts, start(t, site.URL(), underLease(aPeriod, `echo ran >> "$1"`, log)...))
			}
			for _, host := range hosts {
				assert.Equal(t, outcome{}, host.wait())
			}
		}
		written, err := os.ReadFile(log)
		require.NoError(t, err)
		assert.Equal(t, "ran\n", string(written))
		requireExit(t, run(t, site.URL(), underLease(aPeriod+" --json", "false")...), 0, `"skipped":"done"`)
	})
}

func TestAKilledRunLooksOverdueAndIsRunAgain(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		url := site.URL()
		holder := start(t, url, underLease(aPeriod+" --ttl 20s --holder nightly --address host-a:80", "echo holding; cat")...)
		holder.await("stdout", "holding")
		requireExit(t, run(t, url, underLease(aPeriod+" --json", "false")...), 0, `"skipped":"held"`)
		assert.Regexp(t, `^\(writer\) +free.*\nbackup +held: fence 1, taken by nightly .* address host-a:80; last renewed`, succeed(t, url, "lease", "ls"))
		watcher := start(t, url, "lease", "watch", "--name", "backup")
		watcher.await("stdout", "held")

		holder.signal(syscall.SIGKILL)
		time.Sleep(10 * time.Second)
		assert.Contains(t, succeed(t, url, "lease", "status", "--name", "backup"), "overdue")
		succeed(t, url, "lease", "release", "--name", "backup", "--force", "1")
		watcher.await("stdout", "released by force")
		watcher.signal(syscall.SIGTERM)
		assert.NotContains(t, watcher.wait().stderr, "context canceled")
		assert.Equal(t, "2\n", succeed(t, url, underLease(aPeriod, "echo $BUCKETPLANE_FENCE")...))
	})
}

func TestARunThatIsInterruptedIsNotDoneWhateverItsStatus(t *testing.T) {
	url := t.TempDir()
	p := start(t, url, underLease(aPeriod, `trap "exit 0" TERM; `+idle)...)
	p.await("stdout", "ready")
	p.signal(syscall.SIGTERM)
	requireExit(t, p.wait(), 0, "is not done: the run was interrupted")
	assert.Equal(t, "again\n", succeed(t, url, underLease(aPeriod, "echo again")...))
}

func TestAHealthyHolderIsNotOverdue(t *testing.T) {
	url := t.TempDir()
	hold(t, url, "--ttl 1h")
	assert.Regexp(t, `last renewed \S+ ago\n$`, succeed(t, url, "lease", "status"))
}

func TestAJobThatIsSkippedWithoutANameIsPointedToTheFlag(t *testing.T) {
	url := t.TempDir()
	for flags, pointed := range map[string]bool{"--every 876000h": true, aPeriod: false} {
		succeed(t, url, underLease(flags, "true")...)
		skipped := run(t, url, underLease(flags+" --verbose", "false")...)
		requireExit(t, skipped, 0, "not run: it has been done")
		assert.Equal(t, pointed, strings.Contains(skipped.stderr, "skip each other, so give each its own --name"), skipped.stderr)
	}
}

func TestADurationInDaysIsToldToUseHours(t *testing.T) {
	for _, flags := range []string{"--every 1d", "--wait 1d"} {
		requireExit(t, run(t, t.TempDir(), underLease(flags, "true")...), 2, "write a day as 24h")
	}
}

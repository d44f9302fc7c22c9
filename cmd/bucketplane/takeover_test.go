//go:build unix

package main_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAWaiterTakesOverFromAKilledHolder(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		holder := hold(t, site.URL(), "--ttl 6s")
		waiter := start(t, site.URL(), underLease("--wait 25s", "echo $BUCKETPLANE_FENCE")...) // it gives up unless that is soon
		waiter.await("stderr", "waiting")
		killed := time.Now()
		holder.signal(syscall.SIGKILL)

		o := waiter.wait()
		assert.Greater(t, time.Since(killed), 6*time.Second/5, "a live hold has a fifth of its TTL left at least")
		requireExit(t, o, 0, "fence 1,")
		assert.Equal(t, "2\n", o.stdout)
	})
}

func TestALateArrivalTakesOverFromAKilledHolderWithoutWaiting(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		holder := hold(t, site.URL(), "--ttl 4s")
		holder.signal(syscall.SIGKILL)
		holder.wait()
		time.Sleep(7 * time.Second) // the TTL, and what a bucket's whole seconds can hide

		assert.Equal(t, status{1, "expired"}, statusAt(t, site.URL()))
		assert.Equal(t, "2\n", succeed(t, site.URL(), underLease("--wait 0s", "echo $BUCKETPLANE_FENCE")...))
	})
}

// A stubborn holder and its child ignore SIGTERM, and write to the log until they
// are killed. Its successor writes there too, and lingers to catch them at it.
const (
	stubborn = `trap "" TERM
		work() { i=0; while [ $((i += 1)) -le 1200 ] && echo old >> "$1"; do sleep 0.1; done; }
		work "$1" & echo $$ $!; work "$1"`
	successor = `echo new >> "$1"; echo $BUCKETPLANE_FENCE; sleep 0.3`
)

// requireHandOver checks that the holder had stopped and said so before the next
// process started, and returns that one's fence.
func requireHandOver(t *testing.T, holder, next *process, log string) int {
	t.Helper()
	next.await("stdout", "\n")
	assert.True(t, holder.hasEnded(), "the holder is still there")
	for _, pid := range numbers(t, holder.output("stdout")) {
		assert.False(t, rig.Running(pid), "a process of the holder's is still there")
	}
	requireExit(t, holder.wait(), 5, "lost")

	o := next.wait()
	require.Zero(t, o.status, o.stderr)
	written, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Regexp(t, `^(old\n)+new\n$`, string(written))
	return numbers(t, o.stdout)[0]
}

func numbers(t *testing.T, text string) (all []int) {
	t.Helper()
	for field := range strings.FieldsSeq(text) {
		n, err := strconv.Atoi(field)
		require.NoError(t, err)
		all = append(all, n)
	}
	require.NotEmpty(t, all)
	return all
}

// severable returns a way to the site that cut closes.
func severable(t *testing.T, site *rig.Site) (url string, cut func()) {
	t.Helper()
	if site.Kind == rig.Directory {
		link := filepath.Join(t.TempDir(), "mount")
		require.NoError(t, os.Symlink(site.URL(), link))
		return link, func() { require.NoError(t, os.Remove(link)) }
	}
	proxy := site.Proxy(t)
	return proxy.URL(), func() { proxy.Script((*rig.Exchange).Hang) }
}

func TestAHolderThatIsCutOffHasStoppedBeforeTheWaiterStarts(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		log := filepath.Join(t.TempDir(), "log")
		url, cut := severable(t, site)
		holder := start(t, url, underLease("--ttl 10s", stubborn, log)...)
		holder.await("stdout", "\n")
		waiter := start(t, site.URL(), underLease("", successor, log)...)
		waiter.await("stderr", "waiting")

		cut()
		assert.Equal(t, 2, requireHandOver(t, holder, waiter, log))
	})
}

func TestALeaseThatAnOldClientMovedIsWaitedOutAndContinued(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		log := filepath.Join(t.TempDir(), "log")
		site.Upgrade(t, "infra")
		holder := start(t, site.URL(), underLease("--ttl 9s --floor 6", stubborn, log)...)
		holder.await("stdout", "\n")

		site.MoveEverything(t, "infra")
		next := start(t, site.URL(), underLease("", successor, log)...)
		assert.Greater(t, requireHandOver(t, holder, next, log), 7)
		assert.Regexp(t, `\nmoved-leases +warning .*"infra", up to fence 7\n +Next: Upgrade`, succeed(t, site.URL(), "doctor"))
	})
}

//go:build unix

package main_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

var printFence = underLease("", "echo $BUCKETPLANE_FENCE")

// underLease returns the arguments that run a shell script holding the lease.
func underLease(flags, script string, args ...string) []string {
	return slices.Concat(strings.Fields("lease run "+flags), []string{"--", "sh", "-c", script, "sh"}, args)
}

// hold returns a process that holds the lease until its stdin is closed.
func hold(t *testing.T, url string, flags ...string) *process {
	t.Helper()
	p := start(t, url, underLease(strings.Join(flags, " "), "echo $BUCKETPLANE_FENCE; exec cat")...)
	p.await("stdout", "\n")
	return p
}

type status struct {
	Fence int64
	State string
}

func statusAt(t *testing.T, url string) (s status) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(succeed(t, url, "lease", "status", "--json")), &s))
	return s
}

func TestEachRunGetsTheNextFence(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		assert.Contains(t, succeed(t, site.URL(), "lease", "status"), "free")
		assert.Equal(t, "1\n", succeed(t, site.URL(), printFence...))
		assert.Equal(t, "2\n", succeed(t, site.URL(), underLease("--wait 1ns", "echo $BUCKETPLANE_FENCE")...), "no wait is too short for a free lease")
		assert.Equal(t, "42\n", succeed(t, site.URL(), underLease("--floor 41", "echo $BUCKETPLANE_FENCE")...))
		assert.Regexp(t, `^released: fence 42, taken by .+@.+ \(pid \d+ on .+\) at .+Z, TTL 30s\n$`, succeed(t, site.URL(), "lease", "status"))
	})
}

func TestNamespacesShareOneLeaseAtTheRoot(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		holder := hold(t, site.URL(), "--namespace infra")
		whom := fmt.Sprintf("(pid %d on ", holder.cmd.Process.Pid)
		for flags, want := range map[string]int{"--wait 0s": 4, "--wait 100ms": 4, "--wait 0s --held-exit-code 75": 75} {
			o := run(t, site.URL(), underLease("--namespace apps "+flags, "echo ran")...)
			requireExit(t, o, want, whom)
			assert.Empty(t, o.stdout)
		}
		assert.Empty(t, succeed(t, site.URL(), underLease("--wait 0s --held-exit-code 0", "echo ran")...))

		waiter := start(t, site.URL(), underLease("--namespace apps", "echo $BUCKETPLANE_FENCE")...)
		waiter.await("stderr", "waiting")
		assert.Contains(t, waiter.output("stderr"), whom)
		assert.Equal(t, outcome{stdout: "1\n"}, holder.finish(""))
		assert.Equal(t, "2\n", waiter.wait().stdout)
		for _, key := range site.Keys(t) {
			assert.True(t, strings.HasPrefix(key, "_control/writer/"), key)
		}
	})
}

func TestAHolderKeepsItsLeaseThroughAPullAndAPushIntoAnUpgradedNamespace(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		site.Upgrade(t, "infra")
		site.Plant(t, "_control/ordinary", "moves")
		holder := hold(t, site.URL(), "--ttl 9s")

		dir := tree(t, files{"f": "1"})
		succeed(t, site.URL(), "--namespace", "infra", "pull", dir)
		succeed(t, site.URL(), "--namespace", "infra", "push", dir)
		assert.Equal(t, "ordinary\n", succeed(t, site.URL(), "--namespace", "infra", "ls"))

		requireExit(t, run(t, site.URL(), underLease("--wait 4s", "true")...), 4, "fence 1,") // long enough for a renewal
		assert.Equal(t, outcome{stdout: "1\n"}, holder.finish(""))
	})
}

func TestEightProcessesTakingFiveTurnsNeverOverlap(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	const processes, turns = 8, 5
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		log := filepath.Join(t.TempDir(), "log")
		args := underLease("--ttl 10s --wait 2m", `echo in $BUCKETPLANE_FENCE >> "$1"; sleep 0.01; echo out $BUCKETPLANE_FENCE >> "$1"`, log)
		var all sync.WaitGroup
		for range processes {
			all.Go(func() {
				for range turns {
					if out, err := command(site.URL(), args...).CombinedOutput(); !assert.NoError(t, err, "%s", out) {
						return
					}
				}
			})
		}
		all.Wait()

		file, err := os.Open(log)
		require.NoError(t, err)
		defer file.Close()
		var last, in, out int64
		for range processes * turns {
			_, err := fmt.Fscanf(file, "in %d\nout %d\n", &in, &out)
			require.NoError(t, err, "after fence %d", last)
			require.Equal(t, in, out)
			require.Greater(t, in, last)
			last = in
		}
		assert.Less(t, len(site.Keys(t)), 20, "%v", site.Keys(t))
	})
}

func TestAForcedReleaseEndsTheHolderAndNeedsTheHighestFence(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		holder := hold(t, site.URL(), "--ttl 9s --floor 6 --json")
		requireExit(t, run(t, site.URL(), "lease", "release", "--force", "6"), 4, "7")
		assert.Equal(t, status{7, "held"}, statusAt(t, site.URL()))

		succeed(t, site.URL(), "lease", "release", "--force", "7")
		assert.Equal(t, status{7, "released"}, statusAt(t, site.URL()))
		requireExit(t, holder.wait(), 5, `"lost":true}`)
		assert.Equal(t, "8\n", succeed(t, site.URL(), printFence...))
	})
}

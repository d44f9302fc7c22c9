//go:build unix

package main_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAPolicyThatRefusesWritesFailsEachCommandWithItsMessage(t *testing.T) {
	t.Parallel()
	proxy := rig.New(t, rig.GCS).Proxy(t)
	proxy.Fault(rig.Forever, rig.Write, "", func(x *rig.Exchange) {
		x.FailForReason(http.StatusPreconditionFailed, "orgPolicyConstraintFailed", "Request violates constraint")
	})
	for _, args := range [][]string{
		underLease(aPeriod, "true"), underLease("--wait 0s", "true"), {"put", "--if-absent", "k"},
		{"push", tree(t, files{"f": "1"})}, {"log", "append", "events", "--fence", "1"},
	} {
		requireExit(t, run(t, proxy.URL(), args...), 1, "Request violates constraint")
	}
}

func TestAJobOrAPutFailsIfItsRecordIsRefusedAndYetAbsent(t *testing.T) {
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		proxy := site.Proxy(t)
		proxy.Fault(rig.Forever, rig.Write, "", func(x *rig.Exchange) { x.Fail(http.StatusPreconditionFailed, "PreconditionFailed", "No") })
		requireExit(t, run(t, proxy.URL(), underLease(aPeriod, "true")...), 1, "yet it is absent")
		requireExit(t, run(t, proxy.URL(), "put", "--if-absent", "k"), 1, "yet it is absent")
	})
}

func TestSixteenHostsWithAnInstantJobAllSucceedWhereAKeyTakesOneWriteASecond(t *testing.T) {
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		proxy, log := site.Proxy(t), filepath.Join(t.TempDir(), "log")
		var limit rig.WriteLimit
		proxy.Script(func(x *rig.Exchange) {
			if !limit.Admits(x.Call) {
				x.Fail(http.StatusTooManyRequests, "TooManyRequests", "Reduce your rate for this object")
			}
		})
		var hosts []*process
		for range 16 {
			hosts = append(hosts, start(t, proxy.URL(), underLease(aPeriod, `echo ran >> "$1"`, log)...))
		}
		for _, host := range hosts {
			o := host.wait()
			assert.Zero(t, o.status, o.stderr)
		}
		written, err := os.ReadFile(log)
		require.NoError(t, err)
		assert.Equal(t, "ran\n", string(written))
	})
}

func TestAFloorNearTheLargestFenceIsRefusedWithTheRemedy(t *testing.T) {
	url := t.TempDir()
	requireExit(t, run(t, url, underLease("--floor 1798604015507", "true")...), 2, "timestamp")
	requireExit(t, run(t, url, underLease("--floor 999999999998", "true")...), 1, "Fences never go down")
	assert.Equal(t, "1\n", succeed(t, url, underLease("", "echo $BUCKETPLANE_FENCE")...))
}

func TestAPushThatIsRefusedWithoutARivalFailsAndReportsNoConflict(t *testing.T) {
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		proxy, dir := site.Proxy(t), tree(t, files{"edited": "1"})
		succeed(t, proxy.URL(), "push", dir)
		write(t, dir, files{"edited": "22", "added": "3"})
		proxy.Fault(rig.Forever, rig.Write, "", func(x *rig.Exchange) { x.Fail(http.StatusPreconditionFailed, "PreconditionFailed", "Our policy") })
		o := run(t, proxy.URL(), "push", dir)
		requireExit(t, o, 1, "Our policy), yet it is absent")
		assert.Contains(t, o.stderr, "Our policy), yet it is unchanged")
		assert.NotContains(t, o.stderr, "conflict")
	})
}

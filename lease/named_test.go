package lease_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

func (w world) named(name string) *lease.Lease {
	return w.over(w.provider(nil), lease.Options{Name: name, TTL: time.Hour})
}

func TestNamedLeasesAreHeldAtOnceThroughPushesByThisVersionAndTheReleasedOne(t *testing.T) {
	t.Parallel()
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		w := world{t, site}
		w.cycle(w.named("job-0"))
		holds := []*lease.Hold{w.acquire(w.named(""))}
		for n := range 20 {
			holds = append(holds, w.acquire(w.named(fmt.Sprint("job-", n))))
		}
		require.Equal(t, []int64{1, 2, 1}, []int64{holds[0].Fence(), holds[1].Fence(), holds[2].Fence()})

		for namespace, push := range map[string]func(dir string){
			"ours": func(dir string) {
				service, err := cachesync.New(w.Open(t), cachesync.Config{Dir: dir, Namespace: "ours"})
				require.NoError(t, err)
				_, err = service.Push(t.Context(), cachesync.Options{})
				require.NoError(t, err)
			},
			"released": func(dir string) {
				output, err := exec.Command(rig.Released(t), "--datastore", w.URL(), "--namespace", "released", "push", dir).CombinedOutput()
				require.NoError(t, err, "%s", output)
			},
		} {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, "f"), nil, 0o666))
			w.Upgrade(t, namespace)
			w.Plant(t, "_control/ordinary", "")
			push(dir)
			require.Contains(t, w.Keys(t), namespace+"/_control/ordinary", "the migration did not run")
		}
		for _, hold := range holds {
			require.NoError(t, hold.Check(t.Context()))
		}
		_, err := w.named("job-7").TryAcquire(t.Context())
		require.ErrorIs(t, err, lease.ErrHeld)
		require.ErrorContains(t, err, `the lease "job-7" is held by`)
	})
}

func TestTheWriterLeasesRequestsAreTheSameWithAThousandNames(t *testing.T) {
	simulated(t, func(w world) {
		requests := func() int {
			l, process := w.distant(lease.Options{}, 0)
			hold := w.acquire(l)
			time.Sleep(25 * time.Second)
			require.NoError(w, hold.Release(w.Context()))
			return len(process.Requests())
		}
		requests()
		requests()
		withNone := requests()
		for n := range 1000 {
			w.Plant(w.T, fmt.Sprintf("_control/lineage/bucketplane/leases/job-%d/fence-000000000001", n), foreignFence(1, ttl))
		}
		require.Equal(w, withNone, requests())
	})
}

func TestANamedLeaseThatAnOldClientMovedGoesOnAboveItsFences(t *testing.T) {
	simulated(t, func(w world) {
		w.Upgrade(w.T, "infra")
		w.cycle(w.named("backup"))
		w.MoveEverything(w.T, "infra")
		require.EqualValues(w, 2, w.cycle(w.named("backup")))
	})
}

// once calls RunOnce with work that returns result, and reports whether it ran.
func (w world) once(l *lease.Lease, period string, result error) bool {
	w.Helper()
	ran, err := l.RunOnce(w.Context(), period, func(context.Context, *lease.Hold) error { return result })
	if !ran {
		result = nil
	}
	require.ErrorIs(w, err, result)
	return ran
}

func TestAJobRunsOnceAPeriodAndAgainAfterAFailure(t *testing.T) {
	everywhere(t, func(w world) {
		require.True(w, w.once(w.named("backup"), "monday", assert.AnError))
		require.True(w, w.once(w.named("backup"), "monday", nil))
		require.True(w, w.once(w.named("backup"), "the year 2099", nil))
		require.False(w, w.once(w.named("backup"), "monday", nil))
		require.True(w, w.once(w.named("other"), "monday", nil))

		w.acquire(w.named("backup"))
		require.False(w, w.once(w.named("backup"), "tuesday", nil))
		require.NotContains(w, strings.Join(w.Keys(w.T), " "), "wanted-")
	})
}

func TestAJobThatIsFinishedWhileWeAcquireIsNotRunAgain(t *testing.T) {
	simulated(t, func(w world) {
		late := w.over(w.provider(after(rig.List, "/done/", func() { require.True(w, w.once(w.named("backup"), "monday", nil)) })), lease.Options{Name: "backup"})
		require.False(w, w.once(late, "monday", nil))
	})
}

func TestWithNoAgesAJobWatchesItsHolderBeforeItSkips(t *testing.T) {
	simulated(t, func(w world) {
		plain := func() *lease.Lease { return w.over(fiveMethods{w.provider(nil)}, lease.Options{}) }
		w.Plant(w.T, key("fence", 1), foreignFence(1, time.Minute))
		require.True(w, w.once(plain(), "monday", nil), "a dead holder stopped the job")
		w.acquire(w.process(nil))
		require.False(w, w.once(plain(), "tuesday", nil))
	})
}

func TestOnlyRecentPeriodsAreRemembered(t *testing.T) {
	simulated(t, func(w world) {
		for day := range 100 {
			require.True(w, w.once(w.named("backup"), fmt.Sprint(day), nil))
		}
		require.Equal(w, 64, strings.Count(strings.Join(w.Keys(w.T), " "), "/done/"))
		require.False(w, w.once(w.named("backup"), "36", nil))
	})
}

//go:build bench

package bench

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/migrate"
)

func benchMigrate(t *testing.T) {
	const rounds, few, many = 3, 100, 1000
	var small, large []sample
	for range rounds {
		small = append(small, timeMigration(t, newWire(t, rig.S3), few))
		large = append(large, timeMigration(t, newWire(t, rig.S3), many))
	}
	a, b := typical(small), typical(large)
	slower := ratio(b.elapsed, a.elapsed)
	passedFew, passedMany := overtakers(t, few), overtakers(t, many)

	table := newTable("Moving root records into a namespace, on S3", "Measure", count(few)+" records", count(many)+" records", "Ratio", "Target", "Met")
	table.add("Time (requests)", a.timed(), b.timed(), times(slower), "≤ 12×", verdict(slower <= 12 && b.requests <= 10*a.requests))
	table.add("Records moved while the first is held up", count(passedFew), count(passedMany), none, "all the others", verdict(passedFew == few-1 && passedMany == many-1))
	table.print()
}

func recordKey(i int) string { return fmt.Sprintf("record-%06d", i) }

func timeMigration(t *testing.T, w *wire, records int) sample {
	w.direct.Upgrade(t, namespace)
	root := w.direct.Open(t).Root()
	var loading errgroup.Group
	loading.SetLimit(concurrency)
	for i := range records {
		loading.Go(func() error { return root.Put(t.Context(), recordKey(i), created) })
	}
	require.NoError(t, loading.Wait())

	d := w.OpenWith(t, controlplane.Options{AttemptTimeout: 2 * longestHoldUp})
	var report migrate.Report
	s := w.measure(t, func() (err error) {
		report, err = migrate.RootToNamespace(t.Context(), d, namespace, migrate.Options{Concurrency: concurrency})
		return err
	})
	require.Len(t, report.Moved, records)
	keys := w.direct.Keys(t)
	require.Len(t, keys, records+1) // with the legacy index
	for _, key := range keys {
		require.True(t, strings.HasPrefix(key, namespace+"/"), key)
	}
	return s
}

const longestHoldUp = 30 * time.Second

// overtakers holds up the read of the first record, and counts the records that
// are moved meanwhile. A move in lock-step batches would get no further than one batch.
func overtakers(t *testing.T, records int) int {
	w := newWire(t, rig.S3)
	var deleted, passed atomic.Int64
	others := make(chan struct{})
	w.Script(func(x *rig.Exchange) {
		if x.Is(rig.Read, recordKey(0)) {
			select {
			case <-others:
			case <-time.After(longestHoldUp):
			}
			passed.Store(deleted.Load())
		}
		w.carry(x)
		if x.Op == rig.Delete && deleted.Add(1) == int64(records-1) {
			close(others)
		}
	})
	timeMigration(t, w, records)
	return int(passed.Load())
}

package migrate_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/migrate"
)

const ordersFolder = "lineage/bucketplane/logs/orders/"

func orders(t *testing.T, site *rig.Site) *commitlog.Log {
	log, err := commitlog.New(site.Open(t).Provider(), "orders", commitlog.Options{})
	require.NoError(t, err)
	return log
}

// write opens the log, and appends each word in a slot of its own.
func write(t *testing.T, site *rig.Site, fence int64, words string) *commitlog.Writer {
	w, err := orders(t, site).Open(t.Context(), fence)
	require.NoError(t, err)
	appendWords(t, w, words)
	return w
}

func appendWords(t *testing.T, w *commitlog.Writer, words string) {
	for word := range strings.FieldsSeq(words) {
		_, err := w.Append(t.Context(), []byte(word))
		require.NoError(t, err)
	}
}

func compact(t *testing.T, w *commitlog.Writer, through ...int64) {
	for _, index := range through {
		require.NoError(t, w.Compact(t.Context(), index, nil))
	}
}

func entriesAfter(t *testing.T, site *rig.Site, after int64) string {
	var words []string
	for entry, err := range orders(t, site).Entries(t.Context(), after) {
		require.NoError(t, err)
		words = append(words, string(entry.Data))
	}
	return strings.Join(words, " ")
}

func back(t *testing.T, site *rig.Site, o migrate.Options) migrate.Report {
	report, err := migrate.BackToRoot(t.Context(), site.Open(t), "infra", o)
	require.NoError(t, err)
	return report
}

func TestLogsAndDonePeriodsComeBackAndLeasesDoNot(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		compact(t, write(t, site, 1, "a b c d"), 2, 3)
		nightly, err := lease.New(site.Open(t).Provider(), lease.Options{Name: "nightly"})
		require.NoError(t, err)
		runJob := func() bool {
			ran, err := nightly.RunOnce(t.Context(), "monday", func(context.Context, *lease.Hold) error { return nil })
			require.NoError(t, err)
			return ran
		}
		require.True(t, runJob())
		site.MoveEverything(t, "infra")

		before := site.Contents(t)
		planned := back(t, site, migrate.Options{DryRun: true})
		require.Equal(t, before, site.Contents(t))
		require.Equal(t, planned, back(t, site, migrate.Options{}))
		require.Empty(t, planned.Conflicts)
		require.NotEmpty(t, planned.Kept)
		for _, key := range site.Keys(t) {
			returns := strings.Contains(key, "/logs/") || strings.Contains(key, "/done/")
			require.Equal(t, returns, strings.HasPrefix(key, "_control/"), key)
		}

		require.Equal(t, migrate.Report{Kept: planned.Kept}, back(t, site, migrate.Options{}))
		write(t, site, 2, "e")
		require.Equal(t, "d e", entriesAfter(t, site, 3))
		require.False(t, runJob())
	})
}

func TestALogThatWasWrittenInBothPlacesIsLeftAndTheClashIsNamed(t *testing.T) {
	// The namespace has slots 1 to 4. A writer that had been replaced goes on from slot 3 at the root.
	for name, c := range map[string]struct {
		appends, compactions int
		clash                string
	}{
		"in the place of its successor's seal": {1, 0, "003"},
		"and has compacted up to slot 5":       {2, 2, "004"},
		"and has compacted beyond it":          {3, 2, "004"},
	} {
		t.Run(name, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			stale := write(t, site, 1, "a")
			write(t, site, 2, "b")
			site.MoveEverything(t, "infra")
			appendWords(t, stale, strings.Repeat("fork ", c.appends))
			for range c.compactions {
				appendWords(t, stale, "fork")
				compact(t, stale, stale.Last())
			}

			before := site.Contents(t)
			report := back(t, site, migrate.Options{})
			require.Equal(t, []string{ordersFolder + "slots/000000000/" + c.clash}, report.Conflicts)
			require.Len(t, report.Kept, 3)
			require.Equal(t, before, site.Contents(t))
		})
	}
}

func TestALogWhoseRightfulWriterWentOnAtTheRootIsJoinedUpAgain(t *testing.T) {
	site := rig.New(t, rig.Memory)
	current := write(t, site, 1, "a")
	site.MoveEverything(t, "infra")
	appendWords(t, current, "b")
	require.Empty(t, back(t, site, migrate.Options{}).Conflicts)
	require.Equal(t, "a b", entriesAfter(t, site, 0))
}

func TestAReturnThatStopsAnywhereLeavesALogThatIsWholeOrRefused(t *testing.T) {
	for _, snapshots := range [][]int64{nil, {2, 3}} {
		for stop, finished := int64(1), false; !finished && !t.Failed(); stop++ {
			finished = true // if -run leaves the subtest out
			t.Run(fmt.Sprintf("snapshots %v, request %d", snapshots, stop), func(t *testing.T) {
				site := rig.New(t, rig.Memory)
				compact(t, write(t, site, 1, "a b c d e"), snapshots...)
				whole := site.Contents(t)
				maps.DeleteFunc(whole, func(key, _ string) bool { return !strings.Contains(key, "/logs/") })
				site.MoveEverything(t, "infra")

				doomed := faultstore.Open(site.Open(t), controlplane.Options{Attempts: 1})
				var requests atomic.Int64
				doomed.Inject(faultstore.Rule{Fault: func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
					if requests.Add(1) >= stop {
						return faultstore.LoseRequest()(ctx, r, send)
					}
					return send(ctx)
				}})
				_, err := migrate.BackToRoot(t.Context(), doomed.Datastore, "infra", migrate.Options{Concurrency: 1})
				finished = err == nil

				if status, err := orders(t, site).Inspect(t.Context()); err == nil {
					require.EqualValues(t, 5, status.Last, "an incomplete log can be opened")
					require.Equal(t, "d e", entriesAfter(t, site, 3), "an incomplete log can be opened")
				} else {
					require.ErrorIs(t, err, commitlog.ErrCorrupt)
				}
				require.Empty(t, back(t, site, migrate.Options{}).Conflicts)
				after := site.Contents(t)
				maps.DeleteFunc(after, func(key, _ string) bool { return !strings.Contains(key, "/logs/") })
				require.Equal(t, whole, after, "the log is not as it was")
			})
		}
	}
}

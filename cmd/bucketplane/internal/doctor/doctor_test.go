package doctor_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/doctor"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMain(m *testing.M) { rig.MainSideBySide(m) }

type results = map[string]doctor.Result

type report struct {
	findings map[string]doctor.Finding
	notOK    results
	safe     bool
}

func examine(t *testing.T, d *controlplane.Datastore) report {
	t.Helper()
	findings, err := doctor.Examine(t.Context(), d, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	r := report{map[string]doctor.Finding{}, results{}, doctor.Safe(findings)}
	for _, f := range findings {
		r.findings[f.Check] = f
		if f.Result != doctor.OK {
			r.notOK[f.Check] = f.Result
		}
		assert.Equal(t, f.Result == doctor.Warning || f.Result == doctor.Failed, f.Next != "", "a next step for %+v", f)
	}
	return r
}

// on adds what the emulator itself gets wrong: fake-gcs-server ignores the
// condition on a delete.
func on(site *rig.Site, want results) results {
	all := results{}
	if site.Kind == rig.GCS {
		all["conditional-delete"] = doctor.Warning
	}
	for check, result := range want {
		all[check] = result
	}
	return all
}

func TestASoundDatastoreIsSafeAndUnchanged(t *testing.T) {
	t.Parallel()
	rig.On(t, []rig.Kind{rig.S3, rig.GCS, rig.Directory, rig.Memory}, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		site.Plant(t, "_control/writer/fence-000000000001", "held")
		before := site.Contents(t)

		r := examine(t, site.Open(t))
		assert.True(t, r.safe)
		assert.Equal(t, on(site, nil), r.notOK)
		assert.Equal(t, before, site.Contents(t))
	})
}

func TestOnlyKeysThatNoMigrationMovesAreWritten(t *testing.T) {
	t.Parallel()
	d := rig.Intercept(rig.New(t, rig.Memory).Open(t), controlplane.Options{},
		func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if call.Mutates() {
				assert.True(t, strings.HasPrefix(call.Key, "_control/writer/doctor-"), call.Key)
			}
			return do(ctx)
		})
	assert.Empty(t, examine(t, d).notOK)
}

func TestAnInterruptionAtAnyRequestLeavesNoScratchKeys(t *testing.T) {
	t.Parallel()
	for stopAt := 1; stopAt <= 25; stopAt++ {
		site := rig.New(t, rig.Memory)
		ctx, interrupt := context.WithCancel(t.Context())
		calls := make(chan struct{}, stopAt-1)
		d := rig.Intercept(site.Open(t), controlplane.Options{}, func(ctx context.Context, _ rig.Call, do func(context.Context) error) error {
			select {
			case calls <- struct{}{}:
			default:
				interrupt()
			}
			return do(ctx)
		})

		findings, err := doctor.Examine(ctx, d, slog.New(slog.DiscardHandler))
		assert.Equal(t, ctx.Err(), err)
		assert.True(t, doctor.Safe(findings), "an interruption is not a fault of the datastore: %v", findings)
		assert.Empty(t, site.Keys(t), "stopped at request %d", stopAt)
		interrupt()
	}
}

func TestWhatTheDatastoreHoldsIsReported(t *testing.T) {
	t.Parallel()
	const (
		legacy, registration = "infra/.datastore-index.json", "infra/.namespace.json"
		moved                = "infra/_control/writer/fence-000000000007"
	)
	movedWarning := results{"legacy-indexes": doctor.Warning, "moved-leases": doctor.Warning}
	tests := map[string]struct {
		keys        []string
		want        results
		check, says string
	}{
		"a garbled marker":           {[]string{"_control/datastore-format"}, results{"format": doctor.Warning}, "format", "garbled"},
		"a legacy index at the root": {[]string{".datastore-index.json"}, results{}, "legacy-indexes", "root"},
		"an upgraded namespace":      {[]string{legacy, registration}, results{"legacy-indexes": doctor.Warning}, "legacy-indexes", `"infra"`},
		"an unregistered namespace":  {[]string{"infra/_index/_meta.json"}, results{"namespaces": doctor.Warning}, "namespaces", `"infra"Without swamp, do nothing`},
		"a solo datastore's folder":  {[]string{"logs/today", "_index/_meta.json"}, results{}, "namespaces", "none"},
		"a moved lease":              {[]string{legacy, registration, moved}, movedWarning, "moved-leases", `"infra", up to fence 7`},
		"a moved lease that the root has passed": {
			[]string{legacy, registration, moved, "_control/writer/fence-000000000008"}, movedWarning, "moved-leases", "rm --force"},
		"a moved lease, and a root that started again": {
			[]string{legacy, registration, moved, "_control/writer/fence-000000000002"},
			results{"legacy-indexes": doctor.Warning, "moved-leases": doctor.Failed}, "moved-leases", "--floor 7"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.EachShared(t, func(t *testing.T, site *rig.Site) {
				for _, key := range test.keys {
					site.Plant(t, key, "{}")
				}
				r := examine(t, site.Open(t))
				assert.Equal(t, on(site, test.want), r.notOK)
				assert.Contains(t, r.findings[test.check].Detail+r.findings[test.check].Next, test.says)
				assert.Equal(t, test.want["moved-leases"] != doctor.Failed, r.safe)
			})
		})
	}
}

func TestAFenceThatWasTakenAgainAfterAMoveIsUnsafe(t *testing.T) {
	t.Parallel()
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		site.Upgrade(t, "infra")
		site.Plant(t, "infra/_control/writer/fence-000000000001", "the first holder's")
		site.Plant(t, "_control/writer/fence-000000000001", "the second holder's")
		r := examine(t, site.Open(t))
		assert.False(t, r.safe)
		assert.Contains(t, r.findings["moved-leases"].Detail, "granted twice")
	})
}

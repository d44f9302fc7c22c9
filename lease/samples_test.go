package lease_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

// sample is a set of records in swamp's format, with swamp's verdict on them.
type sample struct {
	Now     time.Time
	Records map[string]string
	Verdict struct {
		Fence int64
		State lease.State
		Next  int64 `json:"next_fence"`
	} `json:"swamp_says"`
}

func eachSample(t *testing.T, test func(*testing.T, string, sample)) {
	paths, err := filepath.Glob("../testdata/leases/*.json")
	require.NoError(t, err)
	require.Len(t, paths, 10)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		var s sample
		require.NoError(t, json.Unmarshal(data, &s))
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		t.Run(name, func(t *testing.T) { test(t, name, s) })
	}
}

// writtenAt returns the time in a record, or when the samples' story begins.
func writtenAt(record string) time.Time {
	at, err := time.Parse(time.RFC3339, regexp.MustCompile(`2026-[^"]+Z`).FindString(record))
	if err != nil {
		return time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	}
	return at
}

func TestSwampsRecordsAreJudgedAtTheirOwnTimes(t *testing.T) {
	eachSample(t, func(t *testing.T, name string, s sample) {
		if name == "unreadable-fence-record-no-heartbeat" {
			s.Verdict.State = lease.Held // swamp takes it at once; we give it a TTL like any last write
		}
		simulated(t, func(w world) {
			for key, record := range s.Records {
				time.AfterFunc(time.Until(writtenAt(record)), func() { w.Plant(w.T, "_control/"+key, record) })
			}
			time.Sleep(time.Until(s.Now))

			l := w.over(w.provider(nil), lease.Options{TTL: 30 * time.Second})
			status, err := l.Inspect(w.Context())
			require.NoError(w, err)
			require.Equal(w, s.Verdict.Fence, status.Fence)
			require.Equal(w, s.Verdict.State, status.State)

			require.Equal(w, s.Verdict.Next, w.cycle(l))
			require.Equal(w, s.Verdict.State == lease.Held, time.Now().After(s.Now), "whether it waited")
			w.cycle(l)
			w.cycle(l)
			for key, record := range s.Records {
				require.Equal(w, record == "stray", slices.Contains(w.Keys(w.T), "_control/"+key), "only stray keys stay: %s", key)
			}
		})
	})
}

func TestSwampsRecordsGiveTheRightFencesOnEveryBackEnd(t *testing.T) {
	eachSample(t, func(t *testing.T, _ string, s sample) {
		rig.Each(t, func(t *testing.T, site *rig.Site) {
			w := world{t, site}
			for key, record := range s.Records {
				w.Plant(t, "_control/"+key, record)
			}
			l := w.process(nil)
			status, err := l.Inspect(t.Context())
			require.NoError(t, err)
			require.Equal(t, s.Verdict.Fence, status.Fence)
			if status.State == lease.Held { // the records are new here, so spare the wait
				require.NoError(t, l.ForceRelease(t.Context(), status.Fence))
			}
			require.Equal(t, s.Verdict.Next, w.cycle(l))
		})
	})
}

func TestOurRecordsArePinned(t *testing.T) {
	simulated(t, func(w world) {
		time.Sleep(time.Until(time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)))
		l := w.over(w.provider(nil), lease.Options{TTL: 30 * time.Second, Holder: "writer@host-a"})
		l.PoseAs("host-a", 4100)
		hold := w.acquire(l)
		time.Sleep(15 * time.Second)
		require.NoError(w, hold.Release(w.Context()))
		require.NoError(w, l.ForceRelease(w.Context(), w.acquire(l).Fence()))

		nonce := regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
		written := map[string]string{}
		for key, record := range w.Contents(w.T) {
			written[key] = nonce.ReplaceAllString(record, "00000000-0000-4000-8000-000000000000")
		}
		data, err := os.ReadFile("../testdata/lease-records.json")
		require.NoError(w, err)
		var pinned map[string]string
		require.NoError(w, json.Unmarshal(data, &pinned))
		require.Equal(w, pinned, written)
	})
}

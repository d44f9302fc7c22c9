package lease

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

const wholeFence = `{"holder":"w@h","hostname":"h","pid":1,"fence":7,"nonce":"n","ttlMs":30000,"acquiredAt":"2026-12-01T12:00:00.000Z"}`

func TestAFenceRecordMustBeWhole(t *testing.T) {
	require.True(t, parseFence([]byte(wholeFence), 7).readable())
	for name, damaged := range map[string]string{
		"another fence":  strings.Replace(wholeFence, `"fence":7`, `"fence":8`, 1),
		"no holder":      strings.Replace(wholeFence, `"holder"`, `"other"`, 1),
		"no pid":         strings.Replace(wholeFence, `"pid"`, `"other"`, 1),
		"a negative TTL": strings.Replace(wholeFence, `30000`, `-1`, 1),
		"a TTL as text":  strings.Replace(wholeFence, `30000`, `"30000"`, 1),
		"oversized":      wholeFence + strings.Repeat(" ", maxRecordSize),
		"deeply nested":  wholeFence[:len(wholeFence)-1] + `,"x":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}",
	} {
		require.False(t, parseFence([]byte(damaged), 7).readable(), name)
	}
}

func FuzzRecords(f *testing.F) {
	f.Add("writer/fence-000000000007", wholeFence, `{"fence":7,"nonce":"n"}`)
	f.Add("writer/heartbeat-+00000000007", strings.Replace(wholeFence, "30000", "9223372036854775807", 1), `null`)
	f.Add("writer/released-000000000000", `{"holder":`, `{"fence":7,"nonce":"other"}`)
	f.Fuzz(func(t *testing.T, key, fence, heartbeat string) {
		if k, n, ok := layout.WriterLease.Parse(key); ok {
			require.Equal(t, key, layout.WriterLease.Key(k, n), "a record has one spelling")
			require.True(t, n >= 1 && n <= layout.MaxFence)
		}
		if record := parseFence([]byte(fence), 7); record.readable() && len(encode(record)) <= maxRecordSize {
			require.Equal(t, record, parseFence(encode(record), 7))
		}
		now := time.Now()
		v := judge(reading{7, controlplane.Record{Data: []byte(fence)}, controlplane.Record{Data: []byte(heartbeat)}, now, now}, sighting{}, defaultTTL)
		require.False(t, v.expired(trustingAges), "no bytes make a fresh record count as expired")
	})
}

func TestAnUnreadableFenceIsNotAgedByAnOlderHeartbeat(t *testing.T) {
	now := time.Now()
	fence := controlplane.Record{Data: []byte("{"), Age: time.Second}
	heartbeat := controlplane.Record{Data: []byte(`{"fence":7,"nonce":"earlier"}`), Age: time.Hour}
	v := judge(reading{7, fence, heartbeat, now, now}, sighting{}, defaultTTL)
	require.False(t, v.expired(trustingAges))
}

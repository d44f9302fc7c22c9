package lease

import (
	"encoding/json"
	"time"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/self"
)

// maxRecordSize is far above any real record. A larger one counts as unreadable.
const maxRecordSize = 64 << 10

type fenceRecord struct {
	Holder     string `json:"holder"`
	Hostname   string `json:"hostname"`
	PID        int    `json:"pid"`
	Fence      int64  `json:"fence"`
	Nonce      string `json:"nonce"`
	TTLMillis  int64  `json:"ttlMs"`
	AcquiredAt string `json:"acquiredAt"`
	Address    string `json:"address,omitempty"`
}

type heartbeatRecord struct {
	Fence     int64  `json:"fence"`
	Nonce     string `json:"nonce"`
	RenewedAt string `json:"renewedAt"`
	Count     int64  `json:"count"` // so that the bytes change even if the clock does not
}

type releasedRecord struct {
	Fence      int64  `json:"fence"`
	ReleasedAt string `json:"releasedAt"`
	By         string `json:"by"`
}

// The bodies of these two decide nothing. They are for people and monitors.
type (
	wantedRecord struct {
		Fence int64  `json:"fence"`
		By    string `json:"by"`
	}
	doneRecord struct {
		Period string `json:"period"`
		Fence  int64  `json:"fence"`
		DoneAt string `json:"doneAt"`
	}
)

func newFenceRecord(who self.Identity, fence int64, nonce string, ttl time.Duration, now time.Time) fenceRecord {
	return fenceRecord{who.Holder, who.Hostname, who.PID, fence, nonce, ttl.Milliseconds(), layout.Timestamp(now), ""}
}

func encode[R fenceRecord | heartbeatRecord | releasedRecord | wantedRecord | doneRecord](record R) []byte {
	data, _ := json.Marshal(record) // strings and integers cannot fail
	return data
}

// parseFence returns the zero record unless data is a whole record of that fence.
func parseFence(data []byte, fence int64) fenceRecord {
	var r struct {
		fenceRecord
		// These may be empty or 0, but must be there.
		Holder   *string `json:"holder"`
		Hostname *string `json:"hostname"`
		PID      *int    `json:"pid"`
	}
	if len(data) > maxRecordSize || json.Unmarshal(data, &r) != nil || r.Holder == nil || r.Hostname == nil || r.PID == nil ||
		r.Fence != fence || r.Nonce == "" || r.TTLMillis <= 0 || r.AcquiredAt == "" {
		return fenceRecord{}
	}
	record := r.fenceRecord
	record.Holder, record.Hostname, record.PID = *r.Holder, *r.Hostname, *r.PID
	return record
}

func (r fenceRecord) readable() bool { return r.Nonce != "" }

// ttl returns the holder's TTL, or the reader's own if the record is unreadable.
func (r fenceRecord) ttl(own time.Duration) time.Duration {
	const century = 100 * maxTTL // anything longer might overflow
	if !r.readable() {
		return own
	}
	return time.Duration(min(r.TTLMillis, century.Milliseconds())) * time.Millisecond
}

// renewedBy reports whether data is a heartbeat of this fence's holder. If the
// fence record is unreadable, one with any nonce is.
func (r fenceRecord) renewedBy(data []byte, fence int64) bool {
	var beat struct {
		Fence int64
		Nonce string
	}
	return len(data) <= maxRecordSize && json.Unmarshal(data, &beat) == nil && beat.Fence == fence && beat.Nonce != "" &&
		(!r.readable() || beat.Nonce == r.Nonce)
}

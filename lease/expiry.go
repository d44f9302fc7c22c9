package lease

import (
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
)

// reading is one look at a fence's two records, which were read side by side.
type reading struct {
	number           int64
	fence, heartbeat controlplane.Record // a missing heartbeat is empty
	sent, replied    time.Time           // on the contender's monotonic clock
}

// sighting is what a contender remembers of a fence between readings.
type sighting struct {
	records    string    // the bytes that count
	quietSince time.Time // they were written no later than this
}

// verdict is the judgement of one fence.
type verdict struct {
	record  fenceRecord
	ttl     time.Duration
	expired bool
	due     time.Time // when a reading could first find it expired
}

// judge decides whether a holder's own TTL has passed since its last write.
//
// A record of some age in a reply was written no later than that reply's arrival,
// less the age. With no age, that is the arrival itself, and an earlier sighting of
// the same bytes gives an earlier bound. The records are known to be unchanged only up
// to the sending of this reading, since a slow reply may be old news. The holder
// has expired if a TTL fits between the two. No timestamp in a record plays a part.
func judge(r reading, earlier sighting, ownTTL time.Duration) (verdict, sighting) {
	record := parseFence(r.fence.Data, r.number)
	age, records := r.fence.Age, string(r.fence.Data)
	if record.renewedBy(r.heartbeat.Data, r.number) {
		age, records = r.heartbeat.Age, records+"\x00"+string(r.heartbeat.Data)
		if !record.readable() { // the heartbeat may be an earlier holder's
			age = min(age, r.fence.Age)
		}
	}

	now := sighting{records: records, quietSince: r.replied.Add(-max(age, 0))}
	if earlier.records == now.records && !earlier.quietSince.IsZero() && earlier.quietSince.Before(now.quietSince) {
		now.quietSince = earlier.quietSince
	}
	ttl := record.ttl(ownTTL)
	due := now.quietSince.Add(ttl)
	return verdict{record: record, ttl: ttl, expired: !r.sent.Before(due), due: due}, now
}

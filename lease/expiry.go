package lease

import (
	"math"
	"slices"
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
	records   string    // the bytes that count
	firstSeen time.Time // when a reply first held them
	writtenBy time.Time // the earliest bound on their writing that an age has given
}

// verdict is the judgement of one fence.
type verdict struct {
	record    fenceRecord
	ttl       time.Duration
	seen      sighting
	aged      bool      // the reading had an age
	confirmed time.Time // the records were still the same at this time
}

// judge gathers what decides whether a holder's own TTL has passed since its last write.
//
// A record of some age in a reply was written no later than that reply's arrival,
// less the age. With no age, that is the arrival itself, and an earlier sighting of
// the same bytes gives an earlier bound. The records are known to be unchanged only up
// to the sending of this reading, since a slow reply may be old news. No timestamp in a
// record plays a part.
func judge(r reading, earlier sighting, ownTTL time.Duration) verdict {
	record := parseFence(r.fence.Data, r.number)
	age, records := r.fence.Age, string(r.fence.Data)
	if record.renewedBy(r.heartbeat.Data, r.number) {
		age, records = r.heartbeat.Age, records+"\x00"+string(r.heartbeat.Data)
		if !record.readable() { // the heartbeat may be an earlier holder's
			age = min(age, r.fence.Age)
		}
	}

	now := sighting{records: records, firstSeen: r.replied, writtenBy: r.replied.Add(-max(age, 0))}
	if earlier.records == now.records && !earlier.firstSeen.IsZero() {
		now.firstSeen, now.writtenBy = earliest(earlier.firstSeen, now.firstSeen), earliest(earlier.writtenBy, now.writtenBy)
	}
	ttl := record.ttl(ownTTL)
	return verdict{record: record, ttl: ttl, seen: now, aged: age > 0, confirmed: r.sent}
}

// An excess is how much the store's ages may overstate the truth. These are its extremes.
const (
	trustingAges time.Duration = 0
	ignoringAges time.Duration = math.MaxInt64
)

// due returns when a reading could first find the holder expired, with excess taken off
// every age. What the contender has watched for itself counts whatever the ages are worth.
func (v verdict) due(excess time.Duration) time.Time {
	quietSince := v.seen.firstSeen
	if excess != ignoringAges {
		quietSince = earliest(quietSince, v.seen.writtenBy.Add(excess))
	}
	return quietSince.Add(v.ttl)
}

// expired reports whether a TTL fits between the holder's last write and the reading.
func (v verdict) expired(excess time.Duration) bool { return !v.confirmed.Before(v.due(excess)) }

// restsOnAges reports whether every fence has expired, and some only by what an age says.
func restsOnAges(verdicts []verdict, excess time.Duration) bool {
	return allExpired(verdicts, excess) && !allExpired(verdicts, ignoringAges)
}

func allExpired(verdicts []verdict, excess time.Duration) bool {
	return !slices.ContainsFunc(verdicts, func(v verdict) bool { return !v.expired(excess) })
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

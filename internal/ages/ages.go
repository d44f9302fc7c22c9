// Package ages checks the ages that a bucket reports, before one decides a takeover.
//
// A bucket's age is the difference of two headers, which can come from two clocks: a
// gateway stamps the time of the reply, and the storage behind it the time of the write.
// If the first is ahead, every record looks older than it is, and a live holder looks dead.
package ages

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// Resolution is how much less than the difference between the two clocks an age can show.
// Each header is cut to a whole second, and the drivers take one second off.
const Resolution = 2 * time.Second

// Writer is the half of a store that writes.
type Writer interface {
	Put(ctx context.Context, key string, data []byte) error
}

// Reader is the half of a store that tells ages.
type Reader interface {
	Read(ctx context.Context, key string) (controlplane.Record, error)
}

// Excess returns how much to take off each age that a root store reports. It writes a
// scratch record and reads it back: whatever age that has may be the clocks' difference.
//
// All callers share the record. A rival's write only makes it younger, and never younger
// than the difference.
func Excess(ctx context.Context, w Writer, r Reader) (time.Duration, error) {
	body := fmt.Sprintf(`{"purpose":"Its age shows whether the bucket's clocks agree. It may be deleted.","nonce":%q}`, rand.Text())
	if err := w.Put(ctx, layout.AgeCheck, []byte(body)); err != nil {
		return 0, err
	}
	record, err := r.Read(ctx, layout.AgeCheck)
	if err != nil || record.Age <= 0 {
		return 0, err
	}
	return record.Age + Resolution, nil
}

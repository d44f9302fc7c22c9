package probe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// PutIfAbsent is the store's PutIfAbsent, but it reads a record before it believes that one is in
// the way. Some services answer a policy's refusal just as they answer a lost race. A record may
// also have been deleted in between, so only several such refusals in a row are an error.
func PutIfAbsent(ctx context.Context, store controlplane.WritableControlPlaneStore, key string, data []byte) (created bool, err error) {
	const mostRefusals = 8
	pauses := pace.Backoff{First: 50 * time.Millisecond, Most: 500 * time.Millisecond}
	for refusals := 1; ; refusals++ {
		if created, err := store.PutIfAbsent(ctx, key, data); created || err != nil {
			return created, err
		}
		// If the read fails, as for a caller who may only write, the refusal is all there is to go by.
		if _, err := store.Get(ctx, key); !errors.Is(err, controlplane.ErrNotFound) {
			return false, nil
		}
		if refusals == mostRefusals {
			return false, failure.Permanent(fmt.Errorf("the service refused %d times to create %s, as if it existed, yet it is absent: "+
				"look for a policy or a proxy that refuses writes, and run bucketplane doctor", refusals, key))
		}
		if err := pace.Sleep(ctx, pauses.Delay(refusals-1)); err != nil {
			return false, err
		}
	}
}

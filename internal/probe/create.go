package probe

import (
	"context"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
)

// PutIfAbsent is the store's PutIfAbsent, but it reads a record before it believes that one is in
// the way. If the record keeps being refused and absent, that is an error.
func PutIfAbsent(ctx context.Context, store controlplane.WritableControlPlaneStore, key string, data []byte) (created bool, err error) {
	err = failure.RepeatWhileUnfounded(ctx, failure.MostUnfounded, func() (err error) {
		if created, err = store.PutIfAbsent(ctx, key, data); created || err != nil {
			return err
		}
		// If the read fails, as for a caller who may only write, the refusal is all there is to go by.
		if _, err := store.Get(ctx, key); !errors.Is(err, controlplane.ErrNotFound) {
			return nil
		}
		return fmt.Errorf("create %s: %w, yet it is absent", key, failure.ErrUnfounded)
	})
	return created, err
}

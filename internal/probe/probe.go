// Package probe finds out whether an endpoint honours create-only writes, and whether its
// refusal of one means what it should.
package probe

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
)

const body = `{"purpose":"Creating this record again must be refused. It may stay for ever."}`

// CreateOnly returns nil once store has refused to create a record that exists.
// That takes one request, or two the first time in a datastore, since the record
// stays. An endpoint that never refuses gives ErrUnsupported.
func CreateOnly(ctx context.Context, store controlplane.WritableControlPlaneStore) error {
	return createTwice(ctx, store, layout.Probe)
}

// passingName starts the names that swamp gives its own probes, and tolerates.
const passingName = "conditional-write-probe-"

// CreateOnlyWithoutTrace is [CreateOnly] with a record of its own, which it then deletes.
func CreateOnlyWithoutTrace(ctx context.Context, store controlplane.WritableControlPlaneStore) error {
	key := passingName + uuid.NewString()
	err := createTwice(ctx, store, key)
	ctx, cancel := pace.Outlast(ctx, 2*time.Second)
	defer cancel()
	_ = store.Delete(ctx, key) // one that is left over stops neither us nor swamp
	return err
}

// IsLeftOver reports whether a root record is a probe that swamp, or
// [CreateOnlyWithoutTrace], did not get to delete.
func IsLeftOver(key string) bool {
	id, ok := strings.CutPrefix(key, passingName)
	return ok && uuid.Validate(id) == nil
}

func createTwice(ctx context.Context, store controlplane.WritableControlPlaneStore, key string) error {
	for range 2 {
		created, err := store.PutIfAbsent(failure.Probing(ctx), key, []byte(body))
		switch {
		case errors.Is(err, controlplane.ErrUnsupported):
			return fmt.Errorf("the endpoint has no create-only writes, so it cannot hold a lease: %w", err)
		case err != nil:
			return err
		case !created:
			return nil
		}
	}
	return fmt.Errorf("%w: the endpoint ignores create-only writes (it created %s twice), so two writers could get one fence; use a service that honours them",
		controlplane.ErrUnsupported, key)
}

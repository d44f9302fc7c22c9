// Package probe finds out whether an endpoint honours create-only writes.
package probe

import (
	"context"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

const body = `{"purpose":"Creating this record again must be refused. It may stay for ever."}`

// CreateOnly returns nil once store has refused to create a record that exists.
// That takes one request, or two the first time in a datastore. An endpoint that
// never refuses gives ErrUnsupported.
func CreateOnly(ctx context.Context, store controlplane.WritableControlPlaneStore) error {
	for range 2 {
		created, err := store.PutIfAbsent(ctx, layout.Probe, []byte(body))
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
		controlplane.ErrUnsupported, layout.Probe)
}

package conformance_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// silentMisser answers for a missing record as a map does.
type silentMisser struct{ store }

func (s silentMisser) Get(ctx context.Context, key string) ([]byte, error) {
	data, err := s.store.Get(ctx, key)
	if errors.Is(err, controlplane.ErrNotFound) {
		return nil, nil
	}
	return data, err
}

func TestAGetThatGivesNoErrorForAMissingRecordIsNamedAsTheFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = silentMisser{p.store} })
		err := conformance.Check(t.Context(), h).Err()
		require.ErrorContains(t, err, "Get gave no bytes and no error")
	})
}

package lease_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/lease"
)

func TestAJobWhosePeriodHasNoLengthIsRefused(t *testing.T) {
	datastore := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{})
	job, err := lease.New(datastore.Provider(), lease.Options{Name: "backup"})
	require.NoError(t, err)
	for _, every := range []time.Duration{0, -time.Hour} {
		period := lease.Period(time.Now(), every, nil)
		ran, err := job.RunOnce(t.Context(), period, func(context.Context, *lease.Hold) error { return nil })
		require.ErrorContains(t, err, "not positive")
		require.False(t, ran)
	}
}

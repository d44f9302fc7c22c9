package gcsstore_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAPolicys412IsAnErrorWithTheServicesMessageAndNoConflict(t *testing.T) {
	const message = "Request violates constraint 'constraints/gcp.restrictNonCmekServices'"
	p := rig.New(t, rig.GCS).Proxy(t)
	d, ctx := rig.WithParts(p.Open(t), 10), t.Context()
	version, err := d.Root().Create(ctx, "old", nil)
	require.NoError(t, err)
	p.Script(func(x *rig.Exchange) {
		if x.Mutates() || x.Op == rig.BeginUpload {
			x.FailForReason(http.StatusPreconditionFailed, "orgPolicyConstraintFailed", message)
		}
	})

	_, create := d.Root().PutIfAbsent(ctx, "new", nil)
	_, swap := d.Root().PutIfVersion(ctx, "old", nil, version)
	_, upload := d.Objects().Create(ctx, "large", rig.Body(rig.Noise(100)), nil)
	for _, err := range []error{create, swap, upload, d.Root().Put(ctx, "new", nil), d.Root().DeleteIfVersion(ctx, "old", version)} {
		require.ErrorContains(t, err, message)
		require.NotErrorIs(t, err, controlplane.ErrConflict)
		require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)
	}

	p.Script(func(x *rig.Exchange) {
		x.FailForReason(http.StatusPreconditionFailed, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")
	})
	_, err = d.Root().Create(ctx, "old", nil)
	require.ErrorIs(t, err, controlplane.ErrConflict)
}

func TestARefusalThatMeansThrottlingOrDamageOnTheWayIsRetried(t *testing.T) {
	for _, c := range []struct {
		status          int
		reason, message string
	}{
		{http.StatusForbidden, "rateLimitExceeded", "Rate Limit Exceeded"},
		{http.StatusForbidden, "userRateLimitExceeded", "User Rate Limit Exceeded"},
		{http.StatusBadRequest, "invalid", `Provided CRC32C "AAAAAA==" doesn't match calculated CRC32C "yZRlqg==".`},
	} {
		t.Run(c.reason, func(t *testing.T) {
			p := rig.New(t, rig.GCS).Proxy(t)
			p.Fault(1, rig.Write, "", func(x *rig.Exchange) { x.FailForReason(c.status, c.reason, c.message) })
			created, err := open(t, p).PutIfAbsent(t.Context(), "k", []byte("v"))
			require.NoError(t, err)
			require.True(t, created)
			require.Len(t, p.Calls(), 2)
		})
	}
}

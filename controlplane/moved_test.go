package controlplane_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const fence7 = "writer/fence-000000000007"

func plantMovedLeases(t *testing.T, site *rig.Site) {
	for _, namespace := range []string{"alpha", "beta", "clean"} {
		site.Upgrade(t, namespace)
		site.Plant(t, namespace+"/_control/writers/x", "ordinary")
	}
	for _, namespace := range []string{"alpha", "beta", "never-upgraded"} {
		site.Plant(t, namespace+"/_control/"+fence7, namespace)
	}
	site.Plant(t, "_control/"+fence7, "root")
}

func movedTo(namespace string, data []byte) controlplane.MovedLease {
	return controlplane.MovedLease{Namespace: namespace, Records: map[string][]byte{fence7: data}}
}

func TestMovedLeasesAreFoundInUpgradedNamespacesOnly(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		plantMovedLeases(t, site)
		moved, err := site.Open(t).Root().FindMovedLeases(t.Context())
		require.NoError(t, err)
		require.Equal(t, []controlplane.MovedLease{movedTo("alpha", []byte("alpha")), movedTo("beta", []byte("beta"))}, moved)
	})
}

func TestASearchForMovedLeasesGoesOnOnlyPastADenial(t *testing.T) {
	beta := movedTo("beta", []byte("beta"))
	for name, c := range map[string]struct {
		op   rig.Op
		err  error
		want []controlplane.MovedLease
	}{
		"a namespace is denied": {rig.Stat, controlplane.ErrAccessDenied, []controlplane.MovedLease{beta}},
		"a record is denied":    {rig.Read, controlplane.ErrAccessDenied, []controlplane.MovedLease{movedTo("alpha", nil), beta}},
		"a listing fails":       {rig.List, errors.New("server fault"), nil},
		"a read fails":          {rig.Read, errors.New("server fault"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			plantMovedLeases(t, site)
			moved, err := rig.Intercept(site.Open(t), once, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
				if call.Is(c.op, "alpha/") {
					return c.err
				}
				return do(ctx)
			}).Root().FindMovedLeases(t.Context())
			require.ErrorIs(t, err, c.err)
			require.Equal(t, c.want, moved)
		})
	}
}

package controlplane_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// once and twice keep the tests of failures from waiting through every retry.
var (
	once  = controlplane.Options{Attempts: 1}
	twice = controlplane.Options{Attempts: 2}
)

// payload is a record's bytes, which no error, log or span may show.
const payload = "private-record-bytes"

// fiveCalls are the methods of a WritableControlPlaneStore, with the request that each makes.
var fiveCalls = []struct {
	name string
	op   rig.Op
	do   func(ctx context.Context, s *controlplane.Store, key string) error
}{
	{"PutIfAbsent", rig.Write, func(ctx context.Context, s *controlplane.Store, key string) error {
		_, err := s.PutIfAbsent(ctx, key, []byte(payload))
		return err
	}},
	{"Put", rig.Write, func(ctx context.Context, s *controlplane.Store, key string) error {
		return s.Put(ctx, key, []byte(payload))
	}},
	{"Get", rig.Read, func(ctx context.Context, s *controlplane.Store, key string) error {
		_, err := s.Get(ctx, key)
		return err
	}},
	{"List", rig.List, func(ctx context.Context, s *controlplane.Store, key string) error {
		_, err := s.List(ctx, key)
		return err
	}},
	{"Delete", rig.Delete, func(ctx context.Context, s *controlplane.Store, key string) error {
		return s.Delete(ctx, key)
	}},
}

// throughProxy runs test on each emulator, behind a proxy of its own.
func throughProxy(t *testing.T, test func(*testing.T, *rig.Proxy)) {
	t.Helper()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		test(t, site.Proxy(t))
	})
}

func ops(calls []rig.Call) (kinds []rig.Op) {
	for _, call := range calls {
		kinds = append(kinds, call.Op)
	}
	return kinds
}

func requireRecord(t *testing.T, s *controlplane.Store, key, want string) {
	t.Helper()
	data, err := s.Get(t.Context(), key)
	require.NoError(t, err)
	require.Equal(t, want, string(data))
}

func serverFault(x *rig.Exchange) {
	x.Fail(http.StatusInternalServerError, "InternalError", "Try again")
}

func storeThenFail(x *rig.Exchange) {
	x.Forward()
	serverFault(x)
}

func storeThenDrop(x *rig.Exchange) {
	x.Forward()
	x.Drop()
}

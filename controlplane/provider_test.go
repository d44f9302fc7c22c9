package controlplane_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
)

type thirdParty struct {
	declared capability.Set
	store    controlplane.WritableControlPlaneStore
}

func (thirdParty) Type() string                   { return "acme-store" }
func (p thirdParty) Capabilities() capability.Set { return p.declared }
func (p thirdParty) DatastoreControlPlaneStore() controlplane.WritableControlPlaneStore {
	return p.store
}

func TestAWritableStoreWithoutTheDeclarationIsRefused(t *testing.T) {
	store, err := controlplane.WriterLeaseStore(thirdParty{store: unreachable(t).Root()})
	require.Nil(t, store)
	require.Equal(t, &capability.MissingError{DatastoreType: "acme-store", Missing: []string{"datastoreWideLease"}}, err)
	require.ErrorContains(t, err, `"acme-store" does not declare datastoreWideLease: update the provider`)
}

func TestADeclarationWithoutAStoreIsRefused(t *testing.T) {
	for _, none := range []controlplane.WritableControlPlaneStore{nil, (*controlplane.Store)(nil)} {
		_, err := controlplane.WriterLeaseStore(thirdParty{capability.Set{DatastoreWideLease: true}, none})
		require.ErrorIs(t, err, controlplane.ErrUnsupported)
		require.ErrorContains(t, err, `"acme-store" declares datastoreWideLease but has no control-plane store`)
	}
	_, err := controlplane.WriterLeaseStore(nil)
	require.ErrorContains(t, err, "provider is nil")
}

func TestEveryBackEndDeclaresAndOffersItsRoot(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		store, err := controlplane.WriterLeaseStore(site.Open(t).Provider())
		require.NoError(t, err)
		require.NoError(t, store.Put(t.Context(), "writer/x", nil))
		require.Equal(t, []string{"_control/writer/x"}, site.Keys(t))
	})
}

func TestEmbeddingInheritsNoDeclaration(t *testing.T) {
	for _, embeddable := range []reflect.Type{reflect.TypeFor[*controlplane.Datastore](), reflect.TypeFor[*controlplane.Store]()} {
		require.False(t, embeddable.Implements(reflect.TypeFor[controlplane.Provider]()), embeddable)
		_, declares := embeddable.MethodByName("Capabilities")
		require.False(t, declares, embeddable)
	}
}

func TestADriverDeclaresNothingUnlessItSaysSo(t *testing.T) {
	bucket, _ := private.Of(localstore.OpenMemory()).Driver()
	d, err := controlplane.New(bucket, controlplane.Config{Type: "acme", BucketURL: "acme://b"})
	require.NoError(t, err)
	_, err = controlplane.WriterLeaseStore(d.Provider())
	require.ErrorAs(t, err, new(*capability.MissingError))
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	memory, _ := private.Of(localstore.OpenMemory()).Driver()
	for says, c := range map[string]struct {
		bucket driver.Bucket
		config controlplane.Config
	}{
		"driver is nil":    {nil, controlplane.Config{Type: "t", BucketURL: "t://b"}},
		"Config.Type":      {memory, controlplane.Config{BucketURL: "t://b"}},
		"Config.BucketURL": {memory, controlplane.Config{Type: "t"}},
		"negative":         {memory, controlplane.Config{Type: "t", BucketURL: "t://b", Options: controlplane.Options{Attempts: -1}}},
	} {
		_, err := controlplane.New(c.bucket, c.config)
		require.ErrorContains(t, err, says)
	}
}

func TestTheDatastoreWideKeysAreFrozen(t *testing.T) {
	for key, want := range map[string]bool{
		"writer/fence-000000000001": true, "writer/a/b": true, "lineage/head": true, "datastore-format": true,
		"writer": false, "writers/x": false, "lineage": false, "Writer/x": false, "a/writer/x": false,
		"datastore-format.bak": false, "datastore-format/x": false, "": false,
	} {
		require.Equal(t, want, controlplane.IsDatastoreWide(key), key)
	}
}

package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path"
	"strings"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/localstore"
	"github.com/bucketplane/bucketplane/migrate"
)

// acme is a provider with a sync service of its own, so it makes its own declaration.
type acme struct{ datastore *controlplane.Datastore }

func (acme) Type() string { return "acme" }

func (acme) Capabilities() capability.Set { return capability.Set{DatastoreWideLease: true} }

func (p acme) DatastoreControlPlaneStore() controlplane.WritableControlPlaneStore {
	return p.datastore.Root()
}

// acmeSync is the least that a sync service can be: it copies small files, and settles no conflict.
type acmeSync struct {
	datastore      *controlplane.Datastore
	namespace, dir string
}

func (s acmeSync) Push(ctx context.Context) error {
	if _, err := migrate.RootToNamespace(ctx, s.datastore, s.namespace, migrate.Options{}); err != nil {
		return err
	}
	dir := os.DirFS(s.dir)
	return fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(dir, name)
		if err == nil {
			_, err = s.datastore.Objects().Put(ctx, s.namespace+"/"+name, body(string(data)), nil)
		}
		return err
	})
}

func (s acmeSync) Pull(ctx context.Context) error {
	dir, err := os.OpenRoot(s.dir) // so that no key leads out of it
	if err != nil {
		return err
	}
	defer dir.Close()
	objects, err := s.datastore.Objects().List(ctx, s.namespace+"/")
	if err != nil {
		return err
	}
	for _, object := range objects {
		name := strings.TrimPrefix(object.Key, s.namespace+"/")
		if name == ".datastore-index.json" {
			continue
		}
		stream, _, err := s.datastore.Objects().Open(ctx, object.Key)
		if err != nil {
			return err
		}
		data, err := io.ReadAll(stream)
		_ = stream.Close()
		if err != nil {
			return err
		}
		if err := errors.Join(dir.MkdirAll(path.Dir(name), 0o777), dir.WriteFile(name, data, 0o666)); err != nil {
			return err
		}
	}
	return nil
}

func body(data string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(data), 0, int64(len(data)))
}

// A provider with its own sync service fills in the harness itself.
func ExampleHarness() {
	datastore := localstore.OpenMemory() // or s3store.Open, under a throwaway prefix
	scratch, err := os.MkdirTemp("", "conformance")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)

	harness := conformance.Harness{
		Open: func(context.Context) (controlplane.Provider, error) { return acme{datastore}, nil },
		OpenNamespacedSyncFixture: func(_ context.Context, namespace string) (conformance.SyncFixture, error) {
			store, err := datastore.Namespace(namespace)
			if err != nil {
				return conformance.SyncFixture{}, err
			}
			dir, err := os.MkdirTemp(scratch, "")
			sync := acmeSync{datastore, namespace, dir}
			return conformance.SyncFixture{Dir: dir, Pull: sync.Pull, Push: sync.Push, Store: store}, err
		},
		MarkNamespaceUpgradedFromSolo: func(ctx context.Context, namespace string) error {
			legacyIndex := body(`{"version":1,"lastPulled":"2026-12-01T12:00:00.000Z","entries":{}}`)
			_, err := datastore.Objects().Create(ctx, namespace+"/.datastore-index.json", legacyIndex, nil)
			return err
		},
	}
	fmt.Println(conformance.Check(context.Background(), harness).Err())
	// Output: <nil>
}

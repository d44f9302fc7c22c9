// Package pusher pushes into upgraded namespaces beside a story's lease, which must stay at the root.
package pusher

import (
	"context"
	"os"
	"path/filepath"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/migrate"
)

// FirstPush pushes from a new directory, since only a directory's first push moves the root's
// records. It returns the report of that move.
func FirstPush(ctx context.Context, d *controlplane.Datastore, namespace, dir string) (migrate.Report, error) {
	// An ordinary record gives the migration something to move. Its bytes never
	// change, so it cannot conflict with the copy from the push before.
	if err := d.Root().Put(ctx, "notes/"+namespace, []byte("ordinary")); err != nil {
		return migrate.Report{}, err
	}
	cache, err := cachesync.New(d, cachesync.Config{Dir: dir, Namespace: namespace})
	if err != nil {
		return migrate.Report{}, err
	}
	if _, err := cache.Pull(ctx, cachesync.Options{}); err != nil {
		return migrate.Report{}, err
	}
	if err := os.WriteFile(filepath.Join(dir, "checkout"), []byte(dir), 0o600); err != nil {
		return migrate.Report{}, err
	}
	result, err := cache.Push(ctx, cachesync.Options{})
	return result.Migration, err
}

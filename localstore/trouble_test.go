package localstore_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/localstore"
)

// fileOf returns the path of the one object file whose name starts with hint.
func fileOf(t *testing.T, dir, hint string) string {
	for _, path := range objectFiles(t, dir) {
		if strings.HasPrefix(filepath.Base(path), hint) {
			return filepath.Join(dir, path)
		}
	}
	require.FailNow(t, "no such file", hint)
	return ""
}

// loops runs work again and again in n goroutines, until the test ends.
func loops(t *testing.T, n int, work func(context.Context)) {
	var running sync.WaitGroup
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	for range n {
		running.Go(func() {
			for ctx.Err() == nil {
				work(ctx)
			}
		})
	}
	t.Cleanup(func() { stop(); running.Wait() })
}

func TestALeaseIsKeptBesideLoopsThatListManyRecords(t *testing.T) {
	rig.Slow(t)
	dir := t.TempDir()
	require.NoError(t, open(t, dir).Root().Put(t.Context(), "jobs/first", nil))
	folder := filepath.Dir(fileOf(t, dir, "first"))
	for n := range 20_000 { // written directly, since flushing each would take long
		key := fmt.Sprint("_control/jobs/", n)
		sum := sha256.Sum256([]byte(key))
		header := fmt.Sprintf(`{"key":%q,"version":"1","size":0}`+"\n", key)
		require.NoError(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%d-%x.object", n, sum[:16])), []byte(header), 0o666))
	}

	const ttl = 9 * time.Second
	writer, err := lease.New(open(t, dir).Provider(), lease.Options{TTL: ttl})
	require.NoError(t, err)
	require.NoError(t, writer.Run(t.Context(), func(ctx context.Context, _ *lease.Hold) error {
		lister := open(t, dir).Root()
		loops(t, 3, func(ctx context.Context) {
			if keys, err := lister.List(ctx, "jobs/"); ctx.Err() == nil && assert.NoError(t, err) {
				assert.Len(t, keys, 20_001)
			}
		})
		time.Sleep(ttl)
		return context.Cause(ctx)
	}))
}

// This can fail only on Windows, where an open file cannot be replaced.
func TestARecordIsReplacedBesideItsReaders(t *testing.T) {
	root := open(t, t.TempDir()).Root()
	require.NoError(t, root.Put(t.Context(), "k", nil))
	loops(t, 2, func(ctx context.Context) {
		if _, err := root.Get(ctx, "k"); ctx.Err() == nil {
			assert.NoError(t, err)
		}
		time.Sleep(time.Millisecond)
	})
	for range 200 {
		require.NoError(t, root.Put(t.Context(), "k", []byte("new")))
	}
}

func TestATruncatedFenceRecordCanBeForcedAndItsFenceIsNotRepeated(t *testing.T) {
	for _, lost := range []int64{1, 1 << 20} { // the last byte, and everything
		dir := t.TempDir()
		d := open(t, dir)
		require.NoError(t, d.Root().Put(t.Context(), "writer/fence-000000000007", []byte("{}")))
		path := fileOf(t, dir, "fence-")
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.NoError(t, os.Truncate(path, max(info.Size()-lost, 0)))

		writer, err := lease.New(d.Provider(), lease.Options{})
		require.NoError(t, err)
		_, err = writer.TryAcquire(t.Context())
		require.ErrorContains(t, err, "is damaged")
		require.NoError(t, writer.ForceRelease(t.Context(), 7))
		require.NoError(t, writer.Run(t.Context(), func(_ context.Context, hold *lease.Hold) error {
			assert.EqualValues(t, 8, hold.Fence())
			return nil
		}))
	}
}

func TestAFileWhoseKeyIsLostIsLeftOutOfAListingWithAWarning(t *testing.T) {
	dir := t.TempDir()
	var log bytes.Buffer
	d, err := localstore.Open(t.Context(), localstore.Config{Dir: dir, Options: controlplane.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}})
	require.NoError(t, err)
	for _, key := range []string{"lost.JSON", "whole"} {
		require.NoError(t, d.Root().Put(t.Context(), key, nil))
	}
	path := fileOf(t, dir, "lost")
	require.NoError(t, os.Truncate(path, 0))

	require.Equal(t, map[string]string{"whole": ""}, contents(t, d.Root()))
	require.Contains(t, log.String(), filepath.Base(path))
	_, err = d.Root().Get(t.Context(), "lost.JSON")
	require.ErrorContains(t, err, "is damaged")
}

func TestDeepKeysThatShareAFolderAreListedApart(t *testing.T) {
	root := open(t, t.TempDir()).Root()
	for _, key := range []string{"a/b/one/1", "a/b/two/1", "a/b/one/2", "a/b/two/2"} {
		require.NoError(t, root.Put(t.Context(), key, nil))
		keys, err := root.List(t.Context(), key[:len(key)-1])
		require.NoError(t, err)
		require.Equal(t, key, keys[len(keys)-1])
		require.Len(t, keys, int(key[len(key)-1]-'0'))
	}
}

func TestALockThatIsNeverReleasedIsNamedAndNothingIsInDoubt(t *testing.T) {
	dir := t.TempDir()
	d, err := localstore.Open(t.Context(), localstore.Config{Dir: dir, Options: controlplane.Options{Attempts: 1, AttemptTimeout: time.Second}})
	require.NoError(t, err)
	require.NoError(t, open(t, dir).Root().Put(t.Context(), "k", nil))
	stopped := flock.New(filepath.Join(dir, "bucketplane-store", "lock"))
	require.NoError(t, stopped.Lock())
	defer stopped.Close()

	err = d.Root().Put(t.Context(), "k", nil)
	require.ErrorContains(t, err, "has the directory's lock")
	require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)
}

func TestNoStoreIsStartedInSwampsOwnDirectory(t *testing.T) {
	for _, mark := range []string{"_control/writer/fence-000000000001", "datastore-format.json"} {
		dir := t.TempDir()
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, mark)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, mark), []byte("{}"), 0o666))
		for _, err := range everyCallError(t.Context(), open(t, dir).Root()) {
			require.ErrorIs(t, err, controlplane.ErrUnsupported)
			require.ErrorContains(t, err, "a datastore of swamp's")
		}
		require.NoDirExists(t, filepath.Join(dir, "bucketplane-store"))
	}
}

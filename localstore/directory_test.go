package localstore_test

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/localstore"
)

func open(t *testing.T, dir string) *controlplane.Datastore {
	t.Helper()
	d, err := localstore.Open(t.Context(), localstore.Config{Dir: dir})
	require.NoError(t, err)
	return d
}

func contents(t *testing.T, s *controlplane.Store) map[string]string {
	t.Helper()
	keys, err := s.List(t.Context(), "")
	require.NoError(t, err)
	records := map[string]string{}
	for _, key := range keys {
		data, err := s.Get(t.Context(), key)
		require.NoError(t, err)
		records[key] = string(data)
	}
	return records
}

// objectFiles returns the paths of the objects in a datastore, relative to dir.
func objectFiles(t *testing.T, dir string) (paths []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".object") {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func everyCallError(ctx context.Context, s *controlplane.Store) []error {
	_, get := s.Get(ctx, "k")
	_, list := s.List(ctx, "")
	_, create := s.PutIfAbsent(ctx, "k", nil)
	return []error{get, list, create, s.Put(ctx, "k", nil), s.Delete(ctx, "k")}
}

func TestADirectoryHoldsEveryKeyThatABucketDoes(t *testing.T) {
	dir := t.TempDir()
	root := open(t, dir).Root()
	want := map[string]string{}
	for _, key := range []string{"a", "a/b", "a/b/c", "a/b/c/d/e", "A", "A/b", "con", "nul.txt", "a:b*", "dot.", "x.object/y",
		strings.Repeat("k", 1015), strings.Repeat("d/", 507) + "k"} {
		require.NoError(t, root.Put(t.Context(), key, []byte(key)))
		want[key] = key
	}
	require.Equal(t, want, contents(t, root))
	for _, path := range objectFiles(t, dir) {
		require.Regexp(t, `^[a-z0-9_/-]{1,280}\.object$`, path, "a name must suit file systems that ignore case")
	}
	for _, prefix := range []string{"a", "a/", "a/b/", "a/b/c/", "a/b/c/d/", "A/", "none/"} {
		keys, err := root.List(t.Context(), prefix)
		require.NoError(t, err)
		require.ElementsMatch(t, slices.DeleteFunc(slices.Collect(maps.Keys(want)), func(k string) bool { return !strings.HasPrefix(k, prefix) }), keys)
	}
}

func TestOnlyAWriteCreatesTheDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "store")
	root := open(t, dir).Root()
	_, err := root.Get(t.Context(), "k")
	require.ErrorIs(t, err, controlplane.ErrNotFound)
	require.NoError(t, root.Delete(t.Context(), "k"))
	require.Empty(t, contents(t, root))
	require.NoDirExists(t, dir)

	require.NoError(t, root.Put(t.Context(), "k", nil))
	require.DirExists(t, dir)
}

func TestOpenNeedsADirectory(t *testing.T) {
	_, err := localstore.Open(t.Context(), localstore.Config{})
	require.ErrorContains(t, err, "Config.Dir is required")
}

func TestADirectoryThatVanishedIsNotStartedAfresh(t *testing.T) {
	for _, lost := range []string{".", "bucketplane-store/objects"} {
		dir := t.TempDir()
		root := open(t, dir).Root()
		require.NoError(t, root.Put(t.Context(), "k", nil))
		require.NoError(t, os.RemoveAll(filepath.Join(dir, lost)))
		for i, err := range everyCallError(t.Context(), root) {
			require.ErrorIs(t, err, controlplane.ErrBucketNotFound, "call %d without %s", i, lost)
			require.NotErrorIs(t, err, controlplane.ErrNotFound)
		}
		require.NoDirExists(t, filepath.Join(dir, lost))
	}
}

func TestAnUnknownLayoutIsLeftAlone(t *testing.T) {
	for _, layout := range []string{`{"version":2}`, `{}`, "garbled"} {
		dir := t.TempDir()
		require.NoError(t, open(t, dir).Root().Put(t.Context(), "k", nil))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "bucketplane-store", "layout.json"), []byte(layout), 0o600))
		for _, err := range everyCallError(t.Context(), open(t, dir).Root()) {
			require.ErrorIs(t, err, controlplane.ErrUnsupported, layout)
			require.ErrorContains(t, err, "upgrade")
		}
		require.Len(t, objectFiles(t, dir), 1)
	}
}

func TestADamagedRecordIsAnErrorAndCanBeReplaced(t *testing.T) {
	dir := t.TempDir()
	root := open(t, dir).Root()
	require.NoError(t, root.Put(t.Context(), "k", []byte("whole")))
	require.NoError(t, os.Truncate(filepath.Join(dir, objectFiles(t, dir)[0]), 10))
	errs := everyCallError(t.Context(), root)
	require.ErrorContains(t, errs[0], "is damaged")
	require.NotErrorIs(t, errs[0], controlplane.ErrNotFound)
	require.Equal(t, []error{nil, nil, nil, nil}, errs[1:])
}

func TestAgeInADirectoryIsALowerBoundByTheFilesTime(t *testing.T) {
	dir := t.TempDir()
	root := open(t, dir).Root()
	require.NoError(t, root.Put(t.Context(), "k", nil))
	synctest.Test(t, func(t *testing.T) {
		for written, want := range map[time.Duration]time.Duration{-time.Minute: 58 * time.Second, time.Hour: 0} {
			require.NoError(t, os.Chtimes(filepath.Join(dir, objectFiles(t, dir)[0]), time.Time{}, time.Now().Add(written)))
			record, err := root.Read(t.Context(), "k")
			require.NoError(t, err)
			require.Equal(t, want, record.Age)
		}
	})
}

func TestMemoryAgesByFakeTimeAndSharesNoBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root, data := localstore.OpenMemory().Root(), []byte("v")
		require.NoError(t, root.Put(t.Context(), "k", data))
		time.Sleep(time.Hour)
		record, err := root.Read(t.Context(), "k")
		require.NoError(t, err)
		require.Equal(t, time.Hour, record.Age)

		data[0], record.Data[0] = 'x', 'y'
		require.Equal(t, map[string]string{"k": "v"}, contents(t, root))
	})
}

// The sample is never regenerated: it stands for the directories that users have.
func TestLayout1OpensForEver(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../testdata/directory-v1")))
	d, ctx := open(t, dir), t.Context()
	require.Equal(t, map[string]string{"a": "1", "a/b": "2", "A": "3", "empty": "", "writer/café/deep/er": "4\n"}, contents(t, d.Root()))
	infra, err := d.Namespace("infra")
	require.NoError(t, err)
	require.Equal(t, map[string]string{"k": "5"}, contents(t, infra))

	info, err := d.Objects().Stat(ctx, "infra/logs/run.txt")
	require.NoError(t, err)
	require.Equal(t, "abc", info.Metadata["sha256"])
	require.NoError(t, d.Objects().DeleteIfVersion(ctx, "infra/logs/run.txt", info.Version))
	for key, want := range map[string]bool{"a/b": false, "new": true} {
		created, err := d.Root().PutIfAbsent(ctx, key, nil)
		require.NoError(t, err)
		require.Equal(t, want, created, key)
	}
}

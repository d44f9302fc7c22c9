package controlplane_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func keysOf(objects []controlplane.ObjectInfo) (keys []string) {
	for _, object := range objects {
		keys = append(keys, object.Key)
	}
	return keys
}

func TestObjectsNeverShowControlRecords(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		visible := []string{"_controls/x", "infra/a/_control/x", "infra/file", "top"}
		for _, key := range append([]string{"_control/writer/x", "infra/_control/x", "other/_control"}, visible...) {
			site.Plant(t, key, "v")
		}
		objects := site.Open(t).Objects()
		for prefix, want := range map[string][]string{"": visible, "_control": {"_controls/x"}, "_control/": nil, "infra/_control/": nil} {
			listed, err := objects.List(t.Context(), prefix)
			require.NoError(t, err)
			require.Equal(t, want, keysOf(listed), prefix)
		}
		for folder, want := range map[string][2][]string{
			"":         {{"top"}, {"_controls/", "infra/", "other/"}},
			"infra":    {{"infra/file"}, {"infra/a/"}},
			"infra/a/": {nil, {"infra/a/_control/"}},
			"_control": {},
		} {
			files, folders, err := objects.ListFolder(t.Context(), folder)
			require.NoError(t, err)
			require.Equal(t, want[0], keysOf(files), folder)
			require.ElementsMatch(t, want[1], folders, folder)
		}
	})
}

func TestObjectsNeverTouchControlRecords(t *testing.T) {
	objects, ctx := unreachable(t).Objects(), t.Context()
	for _, key := range []string{"_control", "_control/writer/x", "infra/_control/x", "a/b/../../_control/x", "/_control/x"} {
		_, _, open := objects.Open(ctx, key)
		_, stat := objects.Stat(ctx, key)
		_, put := objects.Put(ctx, key, rig.Body(""), nil)
		_, create := objects.Create(ctx, key, rig.Body(""), nil)
		_, swap := objects.PutIfVersion(ctx, key, rig.Body(""), nil, "1")
		for i, err := range []error{open, stat, put, create, swap, objects.Delete(ctx, key), objects.DeleteIfVersion(ctx, key, "1")} {
			require.ErrorIs(t, err, controlplane.ErrInvalidKey, "call %d on %s", i, key)
		}
	}
}

func TestAnObjectHasOneVersionEverywhereAndKeepsItsMetadata(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		objects, ctx := site.Open(t).Objects(), t.Context()
		first, err := objects.Create(ctx, "f", rig.Body("1"), nil)
		require.NoError(t, err)
		_, err = objects.Create(ctx, "f", rig.Body("2"), nil)
		require.ErrorIs(t, err, controlplane.ErrConflict)
		v, err := objects.PutIfVersion(ctx, "f", rig.Body("two"), map[string]string{"sha256": "abc"}, first)
		require.NoError(t, err)

		stat, err := objects.Stat(ctx, "f")
		require.NoError(t, err)
		require.Equal(t, map[string]string{"sha256": "abc"}, stat.Metadata, "it can be written back as it is")
		body, opened, err := objects.Open(ctx, "f")
		require.NoError(t, err)
		require.NoError(t, body.Close())
		listed, err := objects.List(ctx, "")
		require.NoError(t, err)
		require.Len(t, listed, 1)
		for _, info := range []controlplane.ObjectInfo{stat, opened, listed[0]} {
			info.Age, info.Metadata = 0, nil
			require.Equal(t, controlplane.ObjectInfo{Key: "f", Size: 3, Version: v}, info)
		}

		require.ErrorIs(t, objects.DeleteIfVersion(ctx, "f", first), controlplane.ErrConflict)
		require.NoError(t, objects.DeleteIfVersion(ctx, "f", v))
		_, _, err = objects.Open(ctx, "f")
		require.ErrorIs(t, err, controlplane.ErrNotFound)
	})
}

func TestABadObjectIsRefusedBeforeAnyRequest(t *testing.T) {
	for _, c := range []struct {
		says     string
		body     *io.SectionReader
		metadata map[string]string
	}{
		{"body is nil", nil, nil},
		{"at most 1024 GiB", io.NewSectionReader(strings.NewReader(""), 0, 1<<40+1), nil},
		{"metadata", rig.Body(""), map[string]string{"bucketplane-write-id": "forged"}},
		{"metadata", rig.Body(""), map[string]string{"Upper": "v"}},
		{"metadata", rig.Body(""), map[string]string{"name": "two\r\nlines"}},
	} {
		_, err := unreachable(t).Objects().Put(t.Context(), "f", c.body, c.metadata)
		require.ErrorContains(t, err, c.says)
	}
}

var errDisk = errors.New("the disk failed")

// failingSource gives so many bytes in all, and then fails.
type failingSource struct {
	left int
	err  error
}

func (s *failingSource) ReadAt(p []byte, _ int64) (int, error) {
	if s.left -= len(p); s.left < 0 {
		return 0, s.err
	}
	clear(p)
	return len(p), nil
}

func TestAFailingBodyStoresNothing(t *testing.T) {
	const size = 256 << 10
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		sources := map[*failingSource]error{{size / 2, errDisk}: errDisk, {size / 2, io.EOF}: io.ErrUnexpectedEOF}
		if site.Endpoint != "" { // the first pass is for the checksum, so these fail in mid-upload
			sources[&failingSource{size * 3 / 2, errDisk}] = errDisk
			sources[&failingSource{size * 3 / 2, io.EOF}] = io.ErrUnexpectedEOF
			site = site.Proxy(t).Site // unlike the emulators, it discards a request that broke off, as the services do
		}
		objects := site.Open(t).Objects()
		for source, want := range sources {
			_, err := objects.Put(t.Context(), "f", io.NewSectionReader(source, 0, size), nil)
			require.ErrorIs(t, err, want)
			require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)
		}
		require.Empty(t, site.Keys(t))
	})
}

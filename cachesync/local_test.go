//go:build unix

package cachesync_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestWhatCannotBeSyncedIsReportedByName(t *testing.T) {
	everywhere(t, func(t *testing.T, site *rig.Site) {
		outside := newCache(t, site).write(files{"secret": "s"})
		c := newCache(t, site)
		c.write(files{"was-file": "1", "was-folder/f": "2"}).push()

		c.remove("was-file", "was-folder")
		require.NoError(t, os.Symlink(outside.path("secret"), c.path("was-file")))
		require.NoError(t, os.Symlink(outside.dir, c.path("was-folder")))
		require.NoError(t, syscall.Mkfifo(c.path("pipe"), 0o666))
		t.Chdir(c.dir) // a socket's path must be short
		socket, err := net.Listen("unix", "socket")
		require.NoError(t, err)
		defer socket.Close()
		bad := []string{"_meta/f", "esc\x1b[2J", "line\nbreak"}
		if runtime.GOOS == "linux" {
			bad = append(bad, strings.Repeat(strings.Repeat("n", 250)+"/", 5)+"long", "\xff")
		}
		for _, name := range bad {
			c.write(files{name: "x"})
		}

		result, err := c.write(files{"fine": "3"}).Push(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrInvalidKey)
		require.NotContains(t, err.Error(), "\x1b")
		require.Equal(t, bad, pathsOf(result.Failures))
		require.Equal(t, []string{"pipe", "socket", "was-file", "was-folder"}, pathsOf(result.Warnings))
		requirePublished(t, site, files{"was-file": "1", "was-folder/f": "2", "fine": "3"})
	})
}

func TestUnreadableFilesAndFoldersAreReportedAndNotTakenAsDeleted(t *testing.T) {
	// Not in the user's own bucket, which may be out of reach without their privileges.
	rig.On(t, []rig.Kind{rig.GCS, rig.Directory}, func(t *testing.T, site *rig.Site) {
		c := newCache(t, site)
		c.write(files{"file": "1", "folder/f": "2"}).push()
		c.write(files{"fine": "3"})
		for _, name := range []string{"file", "folder"} {
			require.NoError(t, os.Chmod(c.path(name), 0))
			t.Cleanup(func() { _ = os.Chmod(c.path(name), 0o700) })
		}

		var result cachesync.Result
		var err error
		withoutPrivileges(t, func() { result, err = c.Push(t.Context(), plainly) })
		require.ErrorIs(t, err, os.ErrPermission)
		require.Equal(t, []string{"file", "folder"}, pathsOf(result.Failures))
		requirePublished(t, site, files{"file": "1", "folder/f": "2", "fine": "3"})
	})
}

// withoutPrivileges runs work as a user whom permissions bind, even if the tests run as root.
func withoutPrivileges(t *testing.T, work func()) {
	if os.Geteuid() == 0 {
		const nobody = 65534
		require.NoError(t, filepath.WalkDir(filepath.Dir(t.TempDir()), func(path string, _ os.DirEntry, _ error) error { return os.Chown(path, nobody, -1) }))
		require.NoError(t, syscall.Seteuid(nobody))
		defer func() { require.NoError(t, syscall.Seteuid(0)) }()
	}
	work()
}

func TestAnIndexCannotWriteOutsideTheDirectory(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		outside := newCache(t, site)
		c := (&cache{t: t, dir: outside.path("cache"), namespace: "infra", disk: outside.disk}).over(site.Open(t)).write(files{"inner/keep": "k"})
		require.NoError(t, os.Symlink(outside.dir, c.path("out")))
		require.NoError(t, os.Symlink("inner", c.path("in")))
		require.NoError(t, os.Symlink("inner/keep", c.path("link")))

		hostile := []string{"../x", outside.path("x"), "a/../../x", "f/y", "in/x", "link", "out/x"}
		entries := files{"f": "x", "fine": "x"}
		for _, name := range hostile {
			entries[name] = "x"
		}
		for _, name := range []string{"f", "f/y", "fine", "in/x", "link", "out/x"} {
			site.Plant(t, "infra/"+name, "x")
		}
		plantIndex(t, site, "infra/", entries)

		result, err := c.Pull(t.Context(), forced)
		require.ErrorContains(t, err, `"../x"`)
		require.Equal(t, hostile, pathsOf(result.Failures))
		require.Equal(t, files{"inner/keep": "k", "f": "x", "fine": "x"}, c.files())
		entriesOutside, err := os.ReadDir(outside.dir)
		require.NoError(t, err)
		require.Len(t, entriesOutside, 1)
	})
}

func TestTheStateIsNotFollowedThroughASymlink(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, outside := newCache(t, site), newCache(t, site)
	require.NoError(t, os.Symlink(outside.dir, c.path(".bucketplane")))
	_, err := c.Push(t.Context(), plainly)
	require.ErrorContains(t, err, "symlink")
	require.Empty(t, outside.everything())
}

func TestAFileOverTheLimitIsRefusedBeforeAnythingIsSent(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		c := newCache(t, proxy.Site).write(files{"a": "1", "huge": ""})
		require.NoError(t, os.Truncate(c.path("huge"), 1<<40+1)) // sparse
		_, err := c.Push(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrTooLarge)
		require.ErrorContains(t, err, `"huge"`)
		require.Empty(t, proxy.Calls())
	})
}

func TestAFileThatChangesWhileItIsReadIsNotStored(t *testing.T) {
	t.Parallel()
	big := strings.Repeat("0123456789", 100_000)
	for name, changed := range map[string]string{"its last byte": big[:len(big)-1] + "x", "cut short": big[:1000]} {
		t.Run(name, func(t *testing.T) {
			onEachCloud(t, func(t *testing.T, site *rig.Site) {
				proxy := site.Proxy(t)
				c := newCache(t, proxy.Site).write(files{"big": big, "small": "1"})
				proxy.Fault(1, rig.Write, "_meta.json", func(*rig.Exchange) { c.write(files{"big": changed}) }) // it has been hashed

				result, err := c.Push(t.Context(), plainly)
				require.ErrorContains(t, err, "changed while", "the changed file was uploaded")
				require.Equal(t, []string{"big"}, pathsOf(result.Failures))
				require.NotContains(t, site.Keys(t), "infra/big")
				requirePublished(t, site, files{"small": "1"})

				c.push()
				requirePublished(t, site, files{"big": changed, "small": "1"})
			})
		})
	}
}

func TestAnEditMadeDuringTheDownloadSurvives(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"f": "0"})
		a.write(files{"f": "a"}).push()
		proxy := site.Proxy(t)
		proxy.Fault(1, rig.Read, "infra/f", func(*rig.Exchange) { b.write(files{"f": "b"}) })
		_, err := b.over(proxy.Open(t)).Pull(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrConflict)
		require.Equal(t, files{"f": "b"}, b.files())
	})
}

func TestADirectoryIsLockedWhileInUse(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newCache(t, site)
	var once sync.Once
	tried := false
	c.over(rig.Intercept(site.Open(t), controlplane.Options{}, func(ctx context.Context, _ rig.Call, do func(context.Context) error) error {
		once.Do(func() {
			_, err := c.Pull(ctx, plainly)
			tried = assert.ErrorContains(t, err, "in use")
		})
		return do(ctx)
	})).pull()
	require.True(t, tried)
	c.pull()
}

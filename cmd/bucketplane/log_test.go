//go:build unix

package main_test

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestALogIsAppendedToUnderTheLeaseAndReadBack(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		url := site.URL()
		assert.Equal(t, outcome{stdout: "3\n"}, start(t, url, "log", "append", "events", "--fence", "6", "--lines").finish("a\r\n\nc"))
		assert.Equal(t, outcome{stdout: `{"last":4}` + "\n"},
			start(t, url, "lease", "run", "--floor-from-log", "events", "--", binary, "log", "append", "events", "--json").finish("\xff"))
		assert.Equal(t, "a\n\nc\n\xff\n", succeed(t, url, "log", "read", "events"))
		assert.Equal(t, `{"index":4,"fence":7,"encoding":"base64","data":"/w=="}`+"\n", succeed(t, url, "log", "read", "events", "--after", "3", "--json"))
		assert.Equal(t, `{"last":4,"fence":7,"snapshotIndex":0}`+"\n", succeed(t, url, "log", "status", "events", "--json"))
		requireExit(t, run(t, url, "log", "snapshot", "events"), 3, "no snapshot")

		follower := start(t, url, "log", "read", "events", "--after", "4", "--follow")
		assert.Zero(t, start(t, url, "log", "append", "events", "--fence", "7").finish("later").status)
		follower.await("stdout", "later\n")
	})
}

func TestAHolderThatWasStoppedPastItsTTLIsFencedAfterItsSuccessorHasCompacted(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		url := site.URL()
		stale := start(t, url, underLease("--ttl 9s", `echo holding; "$1" log append events; echo "status $?"`, binary)...)
		stale.await("stdout", "holding")
		stale.signal(syscall.SIGSTOP)
		assert.Equal(t, "1\n", start(t, url, "lease", "run", "--", binary, "log", "append", "events").finish("first").stdout)

		log, err := commitlog.New(site.Open(t).Provider(), "events", commitlog.Options{})
		require.NoError(t, err)
		w, err := log.Open(t.Context(), statusAt(t, url).Fence)
		require.NoError(t, err)
		for range 3 {
			last, err := w.Append(t.Context(), nil)
			require.NoError(t, err)
			require.NoError(t, w.Compact(t.Context(), last, []byte("state")))
		}

		require.NoError(t, stale.stdin.Close())
		stale.await("stdout", "status 5")
		stale.signal(syscall.SIGCONT)
		requireExit(t, stale.wait(), 5, "fenced")
		assert.Equal(t, "state", succeed(t, url, "log", "snapshot", "events"))
		requireExit(t, run(t, url, "log", "read", "events"), 1, "log snapshot")
	})
}

func TestAChildAppendsToTheDatastoreThatItsFenceIsFor(t *testing.T) {
	cmd := command("./datastore", "lease", "run", "--", "sh", "-c", `cd elsewhere && echo entry | "$0" log append --lines events`, binary)
	cmd.Dir = tree(t, files{"elsewhere/f": ""})
	require.Equal(t, outcome{stdout: "1\n"}, launch(t, cmd).finish(""))
	require.Equal(t, "entry\n", succeed(t, filepath.Join(cmd.Dir, "datastore"), "log", "read", "events"))
	requireExit(t, run(t, t.TempDir(), "--datastore", t.TempDir(), "lease", "run", "--", "true"), 0, "is not the same as --datastore")
}

func TestReadingALogThatWasNeverOpenedSaysSo(t *testing.T) {
	url := t.TempDir()
	succeed(t, url, "log", "append", "events", "--fence", "1")
	assert.Empty(t, succeed(t, url, "log", "read", "events", "--after", "1"))

	mistyped := run(t, url, "log", "read", "evnets")
	requireExit(t, mistyped, 0, "the log has no records")
	assert.Empty(t, mistyped.stdout)
	start(t, url, "log", "read", "evnets", "--follow").await("stderr", "the log has no records")
}

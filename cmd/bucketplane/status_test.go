//go:build unix

package main_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAfterRemovingEverythingSyncRefusesStatusExplainsAndRestoreUndoes(t *testing.T) {
	t.Parallel()
	url, all := rig.New(t, rig.Directory).URL(), files{}
	for i := range 20 {
		all[fmt.Sprint("docs/", i)] = fmt.Sprint(i)
	}
	dir, peer := tree(t, all), t.TempDir()
	require.Regexp(t, `^Warnings:\n.*the namespace is new`, succeed(t, url, "status", peer))
	requireExit(t, run(t, url, "sync", dir), 0, "warning: the namespace is new")
	succeed(t, url, "sync", peer)
	require.Regexp(t, `^In step with the bucket.\nLast complete sync: 2`, succeed(t, url, "status", dir))

	require.NoError(t, os.RemoveAll(filepath.Join(dir, "docs")))
	requireExit(t, run(t, url, "sync", dir), 4, "20 of 20 files are missing here")
	requireExit(t, run(t, url, "push", "--max-delete", "19", dir), 4, "too many deletions")
	require.Regexp(t, `(?s)Changed here:\n  deleted   docs/0\n.*run restore`, succeed(t, url, "status", dir))
	succeed(t, url, "restore", dir)
	require.Equal(t, all, read(t, dir))

	require.NoError(t, os.RemoveAll(filepath.Join(dir, "docs")))
	requireExit(t, run(t, url, "sync", "--max-delete", "100%", dir), 0, "deletes 20 of 20 files")
	requireExit(t, run(t, url, "sync", peer), 4, "20 of 20 files have been deleted in the bucket")
	require.Equal(t, all, read(t, peer))
}

func TestStatusAndRepairPrintWhatTheyFind(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Directory)
	dir := tree(t, files{"lost": "1", ".env": "secret"})
	requireExit(t, run(t, site.URL(), "sync", "--exclude", ".env", "--concurrency", "1", "--checksum", dir), 0, "is new")
	site.Remove(t, "lost")

	verified := run(t, site.URL(), "status", "--verify", "--exclude", ".env", "--json", dir)
	requireExit(t, verified, 1, "run repair")
	require.JSONEq(t, `{"local":{"added":[],"edited":[],"deleted":[]},"remote":{"added":[],"edited":[],"deleted":[]},"conflicts":[],"conflictKinds":{},
		"skipped":[{"path":".env","error":"it is excluded by the pattern \".env\""}],"warnings":[],"failures":[],
		"damage":[{"path":"lost","error":"it has an index entry and no object"}],"lastSyncAt":""}`,
		regexp.MustCompile(`"lastSyncAt":"2[^"]+Z"`).ReplaceAllString(verified.stdout, `"lastSyncAt":""`))
	require.Equal(t, "upload    lost\n", succeed(t, site.URL(), "repair", "--dry-run", dir))
	require.JSONEq(t, `{"dryRun":false,"uploaded":["lost"],"indexed":[],"rebuilt":[],"warnings":[],"failures":[]}`, succeed(t, site.URL(), "repair", "--json", dir))
	succeed(t, site.URL(), "status", "--verify", dir)
}

func TestWrongFlagsOfASyncAreMistakes(t *testing.T) {
	t.Parallel()
	url, dir := rig.New(t, rig.Directory).URL(), t.TempDir()
	for line, says := range map[string]string{
		"sync --max-delete half": "a share from 0% to 100%", "sync --max-delete 101%": "a share", "sync --concurrency -1": "negative",
		"sync --watch --dry-run": "try status", "sync --poll 1s": "needs --watch", "sync --watch --poll 0s": "10ms", "sync --exclude ./build": "first dot",
		"pull --path f": "needs --force", "push --force --path ../f": "not a path in the directory",
	} {
		requireExit(t, run(t, url, append(strings.Fields(line), dir)...), 2, says)
	}
}

func TestTheExampleDaemonKeepsNamespacesInStepAndReportsItsHealth(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	program, url := filepath.Join(t.TempDir(), "syncd"), rig.New(t, rig.Directory).URL()
	built, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "../../examples/syncd").CombinedOutput()
	require.NoError(t, err, "%s", built)
	dir := tree(t, files{"docs/f": "1", "docs/.env": "secret", "infra/bad\nname": "2"})
	cmd := command(url, "-datastore", url, "-dir", dir, "-listen", "127.0.0.1:0", "docs", "infra")
	cmd.Path = program
	daemon := launch(t, cmd)
	daemon.await("stderr", "path=f")
	requireHealth := func(status int, says string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			reply, err := http.Get("http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(daemon.output("stderr")))
			require.NoError(t, err)
			defer reply.Body.Close()
			body, _ := io.ReadAll(reply.Body)
			require.Equal(t, status, reply.StatusCode)
			require.Regexp(t, says, string(body))
		}, patience, 50*time.Millisecond)
	}
	requireHealth(http.StatusServiceUnavailable, `^{"infra":"sync .*failed for`)
	require.NoError(t, os.Rename(filepath.Join(dir, "infra/bad\nname"), filepath.Join(dir, "infra/good")))
	requireHealth(http.StatusOK, `^{}`)

	pulled := t.TempDir()
	succeed(t, url, "--namespace", "docs", "pull", pulled)
	require.Equal(t, files{"f": "1"}, read(t, pulled))
	daemon.signal(syscall.SIGTERM)
	require.Zero(t, daemon.wait().status)
}

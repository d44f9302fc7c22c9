//go:build unix

package main_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

// These tests open what the second release stored. testdata/release-2/README.md says how
// each sample came about.

func providerAt(t *testing.T, url string) controlplane.Provider {
	d, err := anystore.Open(t.Context(), url, controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d.Provider()
}

func TestACompactedLogOfTheSecondReleaseGoesOnAfterItsCrashedWriter(t *testing.T) {
	secondRelease.eachDatastore(t, func(t *testing.T, url string) {
		assert.Equal(t, "state through 6", succeed(t, url, "log", "snapshot", "orders"))
		assert.Equal(t, "entry 7\nentry 8\nentry 9\n", succeed(t, url, "log", "read", "orders", "--after", "6"))
		assert.Equal(t, 5, start(t, url, "log", "append", "orders", "--fence", "2").finish("stale").status)

		orders, err := commitlog.New(providerAt(t, url), "orders", commitlog.Options{})
		require.NoError(t, err)
		floor, err := orders.Floor(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, 3, floor)
		w, err := orders.Open(t.Context(), 4)
		require.NoError(t, err)
		last, err := w.Append(t.Context(), []byte("entry 10"))
		require.NoError(t, err)
		require.EqualValues(t, 10, last)
		require.NoError(t, w.Compact(t.Context(), 8, []byte("state through 8")))
		require.NoError(t, w.Compact(t.Context(), 9, []byte("state through 9")))
		require.NoError(t, w.Close(t.Context()))

		assert.Equal(t, "state through 9", succeed(t, url, "log", "snapshot", "orders"))
		assert.Equal(t, "entry 10\n", succeed(t, url, "log", "read", "orders", "--after", "9"))
		// The first writer never closed. If it was only paused, this seal is all that stops it.
		assert.Contains(t, succeed(t, url, "get", "lineage/bucketplane/logs/orders/slots/000000000/003"), `"kind":"seal"`)
	})
}

func TestANamedLeaseOfTheSecondReleaseKeepsItsFencesAndItsDonePeriods(t *testing.T) {
	secondRelease.eachDatastore(t, func(t *testing.T, url string) {
		nightly, err := lease.New(providerAt(t, url), lease.Options{Name: "nightly"})
		require.NoError(t, err)
		status, err := nightly.Inspect(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 4, status.Fence)
		assert.Equal(t, lease.Released, status.State)
		assert.Equal(t, "backup@host-2", status.Holder)
		assert.Equal(t, "host-2:8080", status.Address)

		requireExit(t, run(t, url, underLease("--name nightly --every 876000h --json", "false")...), 0, `"skipped":"done"`)
		fences := map[string]int64{}
		for _, period := range []string{"2026-12-27", "2026-12-28", "2026-12-29", "2026-12-30"} {
			_, err := nightly.RunOnce(t.Context(), period, func(_ context.Context, hold *lease.Hold) error {
				fences[period] = hold.Fence()
				return nil
			})
			require.NoError(t, err)
		}
		assert.Equal(t, map[string]int64{"2026-12-30": 5}, fences)
	})
}

// loadSyncSample returns a sample's bucket, and its directory as if the second release had worked
// in that very place. A plain copy would be recognised as one, and part of its state set aside.
func loadSyncSample(t *testing.T, name string) (site *rig.Site, dir string) {
	dir = tree(t, files{"top.txt": ""})
	cmd := command(t.TempDir(), "push", dir)
	cmd.Path = rig.SecondRelease(t)
	require.Zero(t, launch(t, cmd).finish(""))

	sample := secondRelease.sample(name + "/cache")
	there, here := identityInState(t, sample), identityInState(t, dir)
	contents := read(t, sample)
	for path, data := range read(t, filepath.Join(sample, ".bucketplane"), "lock") {
		contents[".bucketplane/"+path] = strings.ReplaceAll(data, there, here)
	}
	write(t, dir, contents)
	return rig.LoadBucket(t, secondRelease.sample(name+"/bucket.json")), dir
}

func identityInState(t *testing.T, dir string) string {
	data, err := os.ReadFile(filepath.Join(dir, ".bucketplane", "state.json"))
	require.NoError(t, err)
	var state struct{ Directory string }
	require.NoError(t, json.Unmarshal(data, &state))
	require.NotEmpty(t, state.Directory)
	return state.Directory
}

// requirePeerGets checks what a new directory pulls.
func requirePeerGets(t *testing.T, site *rig.Site, want files) {
	t.Helper()
	peer := t.TempDir()
	succeed(t, site.URL(), "--namespace", "infra", "pull", peer)
	require.Equal(t, want, read(t, peer))
}

func TestATrashOfTheSecondReleaseGivesEveryFileBack(t *testing.T) {
	site, dir := loadSyncSample(t, "trash")
	succeed(t, site.URL(), "--namespace", "infra", "restore", "--from-trash", dir)
	assert.Equal(t, firstFiles["logs/deleted.txt"], read(t, dir)["logs/deleted.txt"])
	succeed(t, site.URL(), "--namespace", "infra", "restore", "--from-trash", dir, "logs/edited.txt", "notes/slow.txt")
	require.Equal(t, firstFiles, read(t, dir, "notes/added.txt"))

	succeed(t, site.URL(), "--namespace", "infra", "push", dir)
	requirePeerGets(t, site, read(t, dir))
}

func TestAKilledWatchOfTheSecondReleaseIsKnownToHaveSentItsChanges(t *testing.T) {
	for _, steps := range []string{"pull push", "push pull", "sync"} {
		t.Run(steps, func(t *testing.T) {
			site, dir := loadSyncSample(t, "killed-watch")
			require.Equal(t, secondFiles, read(t, dir))
			requirePeerGets(t, site, secondFiles)

			// Taking the watch's changes back looks like no change at all, but for the amendments.
			write(t, dir, firstFiles)
			require.NoError(t, os.Remove(filepath.Join(dir, "notes", "added.txt")))
			for step := range strings.FieldsSeq(steps) {
				succeed(t, site.URL(), "--namespace", "infra", step, dir)
			}
			assert.Equal(t, firstFiles, read(t, dir))
			requirePeerGets(t, site, firstFiles)
		})
	}
}

func TestAKilledUploadOfTheSecondReleaseIsAbortedAndSentAgain(t *testing.T) {
	site, dir := loadSyncSample(t, "killed-upload")
	write(t, dir, files{"data/large.bin": strings.Repeat("0123456789abcdef", 17<<20/16)})
	want, proxy := read(t, dir), site.Proxy(t)
	aborted := make(chan string, 1)
	proxy.Fault(1, rig.AbortUpload, "infra/data/large.bin", func(x *rig.Exchange) { aborted <- x.Request.URL.Query().Get("uploadId") })

	succeed(t, proxy.URL(), "--namespace", "infra", "push", dir)
	require.Len(t, aborted, 1)
	assert.Equal(t, "4c775359-ee68-42fc-ab9c-475cc99be84c", <-aborted)
	assert.Empty(t, read(t, filepath.Join(dir, ".bucketplane", "uploads")))
	requirePeerGets(t, site, want)
}

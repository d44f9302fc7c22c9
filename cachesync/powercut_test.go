package cachesync_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

type powerCut = func(*memdisk.Disk, func()) (ended bool)

func forgetEverything(bool) bool { return false }

func TestAPowerCutInAPullLosesNothingAndIsNotTakenForTheUsersEdits(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for name, test := range map[string]struct {
		before, after      files
		noLinks, inBatches bool
	}{
		"the trash links":  {files{"logs/edited": "0", "gone/deleted": "0"}, files{"logs/edited": "1", "new/added": "1"}, false, false},
		"the trash copies": {files{"gone/deleted": "0"}, files{}, true, false},
		"in batches":       {files{"logs/edited": "0", "gone/deleted": "0"}, files{"logs/edited": "1"}, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := test.before, test.after
			memdisk.AtEveryPowerCut(t, func(t *testing.T, cut powerCut) {
				site := rig.New(t, rig.Memory)
				a, b := memoryPair(t, site, before)
				b.memory.FlushAll()
				b.memory.NoLinks = test.noLinks
				if test.inBatches {
					b.FlushInBatches()
				}
				a.remove("gone").write(after).push()

				if cut(b.memory, func() { _, _ = b.Pull(t.Context(), plainly) }) {
					require.Equal(t, after, b.files(), "a pull that has returned is durable")
				}
				found, trash := b.files(), b.trash()
				for name, data := range found {
					require.True(t, data != "" && (data == before[name] || data == after[name]), "%s is torn: %q", name, data)
				}
				for name, data := range before {
					require.True(t, found[name] == data || slices.Equal(trash[name], []string{data}), "%s is in neither the directory nor the trash", name)
				}

				a.write(files{"gone/deleted": "0"}).push() // so that a forgotten deletion would be pushed
				b.push()
				requirePublished(t, site, a.files())
				b.pull()
				require.Equal(t, a.files(), b.files())
			})
		})
	}
}

func TestAPowerCutInAFirstPullLeavesNothingToDelete(t *testing.T) {
	t.Parallel()
	memdisk.AtEveryPowerCut(t, func(t *testing.T, cut powerCut) {
		site := rig.New(t, rig.Memory)
		all := files{"top": "1", "deep/er/f": "2"}
		newMemoryCache(t, site.Open(t)).write(all).push()
		c := newMemoryCache(t, site.Open(t))
		c.dir = "/new/cache"
		c = c.over(site.Open(t))

		if cut(c.memory, func() { _, _ = c.Pull(t.Context(), plainly) }) {
			require.Equal(t, all, c.files(), "a pull that has returned is durable")
		}
		c.pull()
		require.Zero(t, c.push())
		require.Equal(t, all, c.files())
	})
}

func TestAPowerCutAfterAKilledPullKeepsWhatTheNextRunTookAsDone(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"logs/edited": "0"})
	b.memory.FlushAll()
	a.write(files{"logs/edited": "1"}).push()
	killed, err := cachesync.New(site.Open(t), cachesync.Config{Dir: b.dir, Namespace: "infra", Progress: func(p cachesync.Progress) {
		if p.Files == p.TotalFiles {
			b.memory.Halt()
		}
	}})
	require.NoError(t, err)
	killed.SetDisk(b.disk)
	_, err = killed.Pull(t.Context(), plainly)
	require.True(t, b.memory.Resume(), err)

	b.push()
	b.memory.CutPower(forgetEverything)
	b.push()
	requirePublished(t, site, a.files())
}

// The user's own writes are not flushed. If the disk forgets one that has reached the bucket,
// the next push must not send the older file over it.
func TestAPowerCutInAPushNeverTakesBackWhatItSent(t *testing.T) {
	t.Parallel()
	before := files{"logs/edited": "0", "logs/agreed": "0", "gone/deleted": "0"}
	after := files{"logs/edited": "1", "logs/agreed": "1", "new/added": "1"}
	memdisk.AtEveryPowerCut(t, func(t *testing.T, cut powerCut) {
		site := rig.New(t, rig.Memory)
		c, peer := memoryPair(t, site, before)
		c.memory.FlushAll()
		peer.write(files{"logs/agreed": "1"}).push()
		c.remove("gone").write(after)

		ended := cut(c.memory, func() { _, _ = c.Push(t.Context(), plainly) })
		sent := maps.Clone(after)
		maps.DeleteFunc(sent, func(name, data string) bool { return site.Contents(t)["infra/"+name] != data })
		c.push()
		c.pull()
		require.Subset(t, c.files(), sent)
		requirePublished(t, site, c.files())
		requireSoundIndex(t, site, "infra/")
		if ended {
			require.Equal(t, after, c.files())
		}
	})
}

func TestTheJournalOutlastsAPowerCut(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t)).write(files{"f": "1"})
	c.memory.FlushAll()
	c.pushUntil(site, "_root.json")
	c.memory.CutPower(forgetEverything)
	c.write(files{"f": "2"}).push() // only the journal tells that "1" is ours to replace
	requirePublished(t, site, files{"f": "2"})
}

func TestAPowerCutKeepsAFileThatAPullFoundEqual(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"seed": "0"})
	same := files{"new/f": "1"}
	a.write(same).push()
	b.write(same).pull()
	b.memory.CutPower(forgetEverything)
	b.push()
	requirePublished(t, site, a.files())
}

package cachesync_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// requireUnderEitherName checks that a new cache gets each of n files, in one of two folders.
func requireUnderEitherName(t *testing.T, site *rig.Site, n int) {
	fresh := newMemoryCache(t, site.Open(t))
	fresh.pull()
	found := fresh.files()
	for name, data := range numbered("old", n) {
		require.Contains(t, []string{found[name], found[strings.Replace(name, "old", "new", 1)]}, data, "the bucket has neither name")
	}
}

func TestARenamedFolderIsUnderOneOfItsNamesWhereverThePushStops(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for _, legacy := range []bool{false, true} {
		t.Run(fmt.Sprint("legacy ", legacy), func(t *testing.T) {
			atEveryRequest(t, false, func(t *testing.T, site *rig.Site, k crash) bool {
				if legacy {
					site.Upgrade(t, "infra")
				}
				c := newMemoryCache(t, site.Open(t))
				c.write(numbered("old", 3)).push()
				crashed := k.during(c.rename("old", "new"), site.Open(t), (*cachesync.Service).Push)
				requireUnderEitherName(t, site, 3)
				c.push()
				requirePublished(t, site, numbered("new", 3))
				return crashed
			})
		})
	}
}

func TestAFileIsNotDeletedWhileItsNewNameIsRefused(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t))
	c.write(numbered("old", 100)).write(files{"unrelated": "x"}).push()
	c.rename("old", "new").write(files{"new/007": "moved and edited"}).remove("unrelated")

	refusing := faultstore.Open(site.Open(t), controlplane.Options{})
	refusing.Inject(faultstore.Rule{Op: faultstore.Write, Key: "infra/new/", Fault: faultstore.Deny()})
	result, err := c.over(refusing.Datastore).Push(t.Context(), plainly)
	require.ErrorIs(t, err, controlplane.ErrAccessDenied)
	requireUnderEitherName(t, site, 100)
	require.Equal(t, []string{"unrelated"}, result.Deleted)
	requireWarned(t, result, "old/000", "stays in the bucket")

	require.Len(t, c.push().Deleted, 100)
	requirePublished(t, site, c.files())
}

func TestAFileIsNotDeletedWhileItsNewNameCannotBeAKey(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t))
	c.write(files{"report": "1"}).push()
	_, err := c.rename("report", "line\nbreak").Push(t.Context(), plainly)
	require.ErrorIs(t, err, controlplane.ErrInvalidKey)
	requirePublished(t, site, files{"report": "1"})
}

func TestAFileThatCanNeverBeSentHoldsUpNoOtherDeletion(t *testing.T) {
	t.Parallel()
	c := newMemoryCache(t, rig.New(t, rig.Memory).Open(t))
	c.write(files{"empty": "", "README": "1"}).push()
	result, _ := c.write(files{"Icon\r": "", "_meta/README": "2"}).remove("empty", "README").Push(t.Context(), plainly)
	require.Equal(t, []string{"README", "empty"}, result.Deleted)
}

package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
)

func TestAStateVouchesOnlyForItsOwnPlace(t *testing.T) {
	mounted := map[string]string{"mnt": "disk"}
	for _, test := range []struct {
		says    string
		place   Place
		doubted string
		want    string
		disowns bool
	}{
		{"a copy forgets what is missing", Place{RecordedDirectory: "other"}, "f a a a, g a - a, h a b a", "forget g, warning .bucketplane", true},
		{"and is silent about what was being deleted, or never synced", Place{RecordedDirectory: "other"}, "g a - a deleting, h - - - unfinished", "forget g, forget h", true},
		{"an older program's state is a copy if no inode fits", Place{}, "f a a a, g a - a", "forget g, warning .bucketplane", false},
		{"and none if one does", Place{}, "f a a a same-inode, g a - a", "", false},
		{"with no stamps it is trusted", Place{}, "f a a a no-stamp, g a - a no-stamp", "", false},
		{"unless its folder seems copied", Place{StateFolderSeemsCopied: true}, "f a a a no-stamp, g a - a no-stamp", "forget g, warning .bucketplane", false},
		{"or no synced file is there", Place{}, "f - a - unfinished, g a - a no-stamp", "forget g, warning .bucketplane", false},
		{"a bare mount point is waited for", Place{RecordedDirectory: "ours", RecordedMounts: mounted}, "mnt/f a - a, g a a a", "failure mnt", false},
		{"one with files keeps only those that are the same", Place{RecordedDirectory: "ours", RecordedMounts: mounted}, "mnt/f a - a, mnt/g a b a, mnt/h a a a, i a - a",
			"forget mnt/f, forget mnt/g, warning mnt", true},
		{"as does a new mount, even an empty one", Place{RecordedDirectory: "ours", Mounts: mounted}, "mnt/f a - a, mnt/g - - - unfinished", "forget mnt/f, forget mnt/g, warning mnt", true},
		{"which is silent if all are", Place{RecordedDirectory: "ours", Mounts: mounted}, "mnt/f a a a", "", false},
	} {
		test.place.Directory = "ours"
		test.place.Remounted = []string{"mnt"}
		for row := range strings.SplitSeq(test.doubted, ",") {
			test.place.Doubted = append(test.place.Doubted, readRow(row))
		}
		p, unmounted := Settle(test.place)
		require.Equal(t, test.want, describe(p), test.says)
		require.Equal(t, test.disowns, p.Corrections.DisownPushes, test.says)
		require.Equal(t, test.want == "failure mnt", unmounted["mnt"], test.says)
		require.Equal(t, unmounted["mnt"] || test.place.Mounts != nil, p.Corrections.Mounts["mnt"] == "disk", test.says)
	}
}

func TestNewRulesAreAdoptedWithoutDeletingAnything(t *testing.T) {
	synced, ignored := state.Base{SHA256: "a"}, state.Base{SHA256: "a", Ignored: true}
	bases := baseMap{"now": synced, "now-gone": ignored, "never": synced, "no-longer": ignored}
	a := Adoption{Rules: Rules{InForce: parse("now*")}, Missing: paths.Set{"now-gone": true}, Bases: bases}
	want := Corrections{Bases: map[string]state.Base{"now": ignored, "no-longer": synced}, RereadIndex: true, IgnoreRules: &a.Rules.InForce.ID}
	for _, path := range strings.Fields("a b c d e f g h i j") {
		bases[path], a.Missing[path] = ignored, true
		want.Bases[path], want.Forget = synced, append(want.Forget, path)
	}
	require.Equal(t, Plan{Corrections: want}, Adopt(a))

	a.Previous, a.ForWatch = a.Rules.InForce.ID, true
	require.Zero(t, Adopt(a))
	a.Rules.Vanished = true
	require.ErrorContains(t, Adopt(a).Holds[0].Why, "the watch keeps its rules")
	require.Zero(t, Adopt(Adoption{Rules: Rules{AreLost: true}, Previous: "id"}).Corrections)
	a.ForWatch = false
	require.ErrorContains(t, Adopt(a).Holds[0].Why, "is now synced")
}

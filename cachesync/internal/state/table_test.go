package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

const pinned = "../../../testdata/sync-state-v2"

func hash(digit string) string { return strings.Repeat(digit, 64) }

// inPinnedTable has a base with every field set.
var inPinnedTable = map[string]Base{
	"logs/deleted": {SHA256: hash("a"), Version: `"1"`},
	"logs/edited":  {SHA256: hash("b"), Stamp: "1:2:3:4", Version: `"2"`},
	"unusual/" + strings.Repeat("é", 70): {
		SHA256: hash("c"), Stamp: "5:6:7:8", Version: `"3"`, Entry: "5@2026-12-01T12:00:00.000Z", Shard: "other",
		AtRoot: true, Executable: true, Ignored: true, CopiedAt: 1796126400,
	},
}

func openStore(t *testing.T, dir string) *Store {
	root, err := disk.System.Confine(dir)
	require.NoError(t, err)
	store, err := Open(root, ReadWrite)
	require.NoError(t, err)
	require.NoError(t, disk.MakeFolders(root, paths.Temp, 0o777))
	t.Cleanup(func() { store.Close(); _ = root.Close() })
	return store
}

func readFile(t testing.TB, names ...string) string {
	data, err := os.ReadFile(filepath.Join(names...))
	require.NoError(t, err)
	return string(data)
}

func TestAStateWithATableIsWrittenAsPinnedAndThePinnedOneOpens(t *testing.T) {
	dir := t.TempDir()
	store := openStore(t, dir)
	store.MostRecent = 2
	written := New("s3://acme/prod", "infra")
	for path, base := range inPinnedTable {
		written.SetBase(path, base)
	}
	require.NoError(t, store.Save(written))
	written.SetBase("logs/deleted", Base{})
	written.SetBase("logs/edited", Base{SHA256: hash("d")})
	require.NoError(t, store.Save(written))

	pinnedName := "bases-" + strings.Repeat("F", 26)
	require.Equal(t, readFile(t, pinned, "state.json"), strings.Replace(readFile(t, dir, paths.State), written.Table.Name, pinnedName, 1))
	require.Equal(t, readFile(t, pinned, pinnedName), readFile(t, dir, written.Table.path()))

	dir = t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, paths.StateFolder), os.DirFS(pinned)))
	opened, err := openStore(t, dir).Load("s3://acme/prod", "infra")
	require.NoError(t, err)
	want := maps.Clone(inPinnedTable)
	delete(want, "logs/deleted")
	want["logs/edited"] = Base{SHA256: hash("d")}
	require.Equal(t, want, maps.Collect(opened.Files.All()))
}

func TestThePinnedTableHasEachFieldOfABase(t *testing.T) {
	unusual := inPinnedTable[slices.Max(slices.Collect(maps.Keys(inPinnedTable)))]
	for field, value := range reflect.ValueOf(unusual).Fields() {
		require.False(t, value.IsZero(), "%s must be stored in the table too", field.Name)
	}
}

func TestBasesWithATableBehaveAsAMapDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	folders := []string{"", "a/", "a/b/", "a-b/", "data/x/y/", "data/x/z/"}
	model := map[string]Base{}
	bases := newBases(table{}, nil)
	for range 2000 {
		path := fmt.Sprint(folders[random.IntN(len(folders))], "af"[random.IntN(2):], random.IntN(3))
		base := []Base{{}, {SHA256: hash("a")}, {SHA256: hash("a"), Ignored: true}, {SHA256: hash("b"), Shard: "odd"}}[random.IntN(4)]
		require.Equal(t, model[path] != base, bases.set(path, base))
		setEntry(model, path, base)
		if random.IntN(20) == 0 {
			stored, err := parseTable(string(encodeTable(bases)))
			require.NoError(t, err)
			bases = newBases(stored, nil)
		}

		plain := newBases(table{}, model)
		require.Equal(t, base, bases.Of(path))
		require.Equal(t, model, maps.Collect(bases.All()))
		require.Equal(t, plain.CountSynced(), bases.CountSynced())
		require.Equal(t, plain.inFolder, bases.inFolder)
		require.Equal(t, plain.inShard, bases.inShard)
		isWanted := func(shard string) bool { return shard == base.ShardOf(path) }
		require.Equal(t, maps.Collect(plain.InShards(isWanted)), maps.Collect(bases.InShards(isWanted)))
	}
}

func TestOnlyTheAmendmentsOfTheStoredStateCount(t *testing.T) {
	line := func(generation, path string) string {
		return fmt.Sprintf(`{"version":1,"shards":{},"files":{%q:{"sha256":%q}},"generation":%q}`, path, hash("a"), generation)
	}
	for lines, want := range map[string][]string{
		line("ours", "b") + `{"version":1,"cut short`: {"a", "b"},
		line("older", "b"):                            {"a"},
	} {
		s, err := parse([]byte(line("ours", "a")), noTable)
		require.NoError(t, err)
		require.NoError(t, s.amend(strings.NewReader(lines)))
		require.Equal(t, want, slices.Sorted(s.Files.Paths()), "those of an older state do not count")
	}
}

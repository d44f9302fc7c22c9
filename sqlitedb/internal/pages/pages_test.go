package pages_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/memfile"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
)

// modelled is a version, and the bytes that it must hold.
type modelled struct {
	*pages.Version
	want []byte
}

func (m *modelled) resize(size int) {
	m.want = append(m.want, make([]byte, max(size-len(m.want), 0))...)[:size]
}

func (m *modelled) block(number int) []byte {
	block := make([]byte, pages.BlockSize)
	copy(block, m.want[min(number*pages.BlockSize, len(m.want)):])
	return block
}

func TestVersionsKeepTheirBytesWhateverIsDoneToTheOthers(t *testing.T) {
	seeds := uint64(20)
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		random, space := rand.New(rand.NewPCG(seed, 0)), &memfile.Space{}
		scratch := pages.NewScratch(space.New())
		versions := []*modelled{{Version: scratch.Empty()}}
		// Places are often at the edge of a block, and reach into the tree's third leaf.
		somewhere := func(blocks int) int {
			return random.IntN(blocks)*pages.BlockSize + random.IntN(2)*random.IntN(pages.BlockSize)
		}
		for range 150 {
			i := random.IntN(len(versions))
			switch v := versions[i]; random.IntN(6) {
			case 0:
				versions = append(versions, &modelled{v.Copy(), bytes.Clone(v.want)})
			case 1:
				v.Release()
				v.want = nil
			case 2:
				v.resize(somewhere(150))
				require.NoError(t, v.Truncate(int64(len(v.want))))
			default:
				offset, data := somewhere(150), bytes.Repeat([]byte{byte(1 + random.IntN(255))}, 1+somewhere(4))
				data = data[:len(data)-random.IntN(2)*min(1, len(data)-1)]
				_, err := v.WriteAt(data, int64(offset))
				require.NoError(t, err)
				v.resize(max(len(v.want), offset+len(data)))
				copy(v.want[offset:], data)
			}
		}

		for _, v := range versions {
			got, err := io.ReadAll(io.NewSectionReader(v, 0, v.Size()+10))
			require.NoError(t, err)
			require.True(t, bytes.Equal(v.want, got), "seed %d", seed)
			changed := v.ChangedSince(versions[0].Version)
			for number := 0; number*pages.BlockSize < len(v.want); number++ {
				same := bytes.Equal(v.block(number), versions[0].block(number))
				require.True(t, same || slices.Contains(changed, int64(number)), "seed %d, block %d", seed, number)
			}
		}

		for _, v := range versions {
			v.Release()
		}
		used := space.Used()
		_, err := scratch.Empty().WriteAt(make([]byte, used), 0)
		require.NoError(t, err)
		require.Equal(t, used, space.Used(), "seed %d: a block was not freed", seed)
	}
}

func TestAChangeCostsOnlyItsOwnBlocksAndAFailedOneChangesNothing(t *testing.T) {
	space := &memfile.Space{}
	base := pages.NewScratch(space.New()).Empty()
	_, err := base.WriteAt(make([]byte, 5000*pages.BlockSize), 0)
	require.NoError(t, err)
	changed := base.Copy()
	_, err = changed.WriteAt([]byte("x"), 4321*pages.BlockSize)
	require.NoError(t, err)
	require.EqualValues(t, 5001*pages.BlockSize, space.Used())

	space.Limit(space.Used())
	_, err = changed.WriteAt([]byte("y"), 0)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, []int64{4321}, changed.ChangedSince(base))
	base.Release()
	_, err = changed.WriteAt([]byte("y"), 0)
	require.NoError(t, err, "the block that was freed is not used first")

	_, err = changed.WriteAt([]byte("z"), pages.MaxSize)
	require.ErrorIs(t, err, controlplane.ErrTooLarge)
}

func TestScratchSpaceLeavesNoFileBehind(t *testing.T) {
	dir := t.TempDir()
	disk, err := pages.In(dir)()
	require.NoError(t, err)
	require.NoError(t, disk.Close())
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

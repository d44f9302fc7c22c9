package replica

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestATornMachineTriesAgainOnlyIfASnapshotIsAheadOfIt(t *testing.T) {
	log, err := commitlog.New(rig.New(t, rig.Memory).Open(t).Provider(), "words", commitlog.Options{})
	require.NoError(t, err)
	writer, err := log.Open(t.Context(), 1)
	require.NoError(t, err)
	last, err := writer.Append(t.Context(), []byte("entry"))
	require.NoError(t, err)
	require.NoError(t, writer.Compact(t.Context(), last, []byte("state")))
	require.NoError(t, writer.Close(t.Context()))

	node := &Node{log: log}
	require.ErrorIs(t, node.confirmSnapshot(t.Context(), last-1), errTorn)
	require.ErrorIs(t, node.confirmSnapshot(t.Context(), last), commitlog.ErrCorrupt)
}

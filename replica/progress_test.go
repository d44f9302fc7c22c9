package replica

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
)

// stateless is a machine that keeps nothing.
type stateless struct{}

func (stateless) Apply(int64, []byte) ([]byte, error) { return nil, nil }
func (stateless) Snapshot() (io.Reader, error)        { return strings.NewReader(""), nil }
func (stateless) Restore(io.Reader) error             { return nil }

// stepped returns a node on an empty bucket. It does not run, so a test takes each step for it.
func stepped(t *testing.T) (*Node, *faultstore.Handle) {
	link := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{Attempts: 1})
	n, err := New(link.Provider(), "words", stateless{}, Options{})
	require.NoError(t, err)
	return n, link
}

func TestANodeReadsNoEntriesOfAnEmptyLogToBecomeReady(t *testing.T) {
	inspector, inspecting := stepped(t)
	_, err := inspector.log.Inspect(t.Context())
	require.NoError(t, err)

	n, starting := stepped(t)
	require.NoError(t, n.becomeReady(t.Context()))
	require.True(t, n.Status().Ready)
	require.ElementsMatch(t, inspecting.Requests(), starting.Requests())
}

func TestAnEntryThatComesTwiceDoesNotLeaveTheNodeLookingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _ := stepped(t)
		committed := commitlog.Entry{Index: 1, Data: entry{sentAt: time.Now().UnixMilli()}.encode()}
		require.NoError(t, n.apply(t.Context(), committed))
		require.NoError(t, n.apply(t.Context(), committed))

		time.Sleep(time.Hour)
		require.Zero(t, n.lag.take(time.Now()))
	})
}

func TestARestoreWakesWhoeverWaitsForTheEntriesThatItCovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _ := stepped(t)
		writer, err := n.log.Open(t.Context(), 1)
		require.NoError(t, err)
		last, err := writer.Append(t.Context(), entry{}.encode())
		require.NoError(t, err)
		require.NoError(t, writer.Compact(t.Context(), last, encodeSnapshotHead(nil)))

		n.running = true // or no wait would end
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		woken := make(chan error, 1)
		go func() { woken <- n.await(ctx, &n.advanced, "the entry", func() bool { return n.applied >= last }) }()
		synctest.Wait()
		require.Empty(t, woken)

		require.NoError(t, n.restore(t.Context()))
		synctest.Wait()
		require.Len(t, woken, 1)
		require.NoError(t, <-woken)
	})
}

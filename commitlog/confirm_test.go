package commitlog_test

import (
	"context"
	"io/fs"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
)

// holdReply lets a request take effect, and keeps its answer until released is closed.
func holdReply(released <-chan struct{}) faultstore.Fault {
	return func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
		err := send(ctx)
		<-released
		return err
	}
}

// begin starts a call, and lets it get as far as it can in fake time.
func begin(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func (w world) beginConfirm(writer *commitlog.Writer) <-chan error {
	return begin(func() error { return writer.Confirm(w.Context()) })
}

func (w world) beginAppend(writer *commitlog.Writer, word string) <-chan error {
	return begin(func() error {
		_, err := writer.Append(w.Context(), []byte(word))
		return err
	})
}

// succeed has a new writer take the log over, and compact away all that it can.
func (w world) succeed() {
	next, _ := w.writer(2)
	w.compactAfter(next, "b")
	w.compactAfter(next, "c")
}

func TestConfirmIsOneReadAndFindsASuccessor(t *testing.T) {
	everywhere(t, func(w world) {
		writer, process := w.writer(1)
		w.commit(writer, "a")
		sent := len(process.Requests())
		require.NoError(w, writer.Confirm(w.Context()))
		require.Equal(w, []faultstore.Request{{Op: faultstore.Read, Key: slotKey(3)}}, process.Requests()[sent:])

		w.succeed()
		require.ErrorIs(w, writer.Confirm(w.Context()), commitlog.ErrFenced)
		sent = len(process.Requests())
		_, err := writer.Append(w.Context(), nil)
		require.ErrorIs(w, err, commitlog.ErrFenced)
		require.Len(w, process.Requests(), sent, "a finished writer wrote")
	})
}

func TestConfirmDistrustsAnAbsentSlotOnceItsOwnBatchWasSentThere(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.writer(1)
		batch := make(chan struct{})
		process.Inject(faultstore.Rule{Op: faultstore.Write, Times: 1, Fault: holdReply(batch)})
		appended := w.beginAppend(writer, "a")
		w.succeed() // which frees the name of that batch
		confirmed := w.beginConfirm(writer)
		assert.Empty(w, confirmed, "it took an absent slot for proof")
		close(batch)
		require.NoError(w, <-appended)
		require.ErrorIs(w, <-confirmed, commitlog.ErrFenced)
	})
}

func TestConfirmDoesNotTakeItsOwnBatchForASuccessorsSeal(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.writer(1)
		read, batch := make(chan struct{}), make(chan struct{})
		process.Inject(faultstore.Rule{Op: faultstore.Read, Times: 1, Fault: before(func() { <-read })})
		process.Inject(faultstore.Rule{Op: faultstore.Write, Times: 1, Fault: holdReply(batch)})
		confirmed := w.beginConfirm(writer)
		appended := w.beginAppend(writer, "a")
		close(read)
		synctest.Wait()
		close(batch)
		require.NoError(w, <-appended)
		require.NoError(w, <-confirmed)
	})
}

func TestConfirmTakesNoBatchForProofThatWasSentBeforeIt(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.writer(1)
		batch := make(chan struct{})
		process.Inject(faultstore.Rule{Op: faultstore.Write, Times: 1, Fault: holdReply(batch)})
		appended := w.beginAppend(writer, "a")
		w.succeed()
		confirmed := w.beginConfirm(writer)
		close(batch)
		require.NoError(w, <-appended)
		require.ErrorIs(w, <-confirmed, commitlog.ErrFenced)
	})
}

func TestConfirmSharesNoReadThatWasSentBeforeIt(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.writer(1)
		answer := make(chan struct{})
		process.Inject(faultstore.Rule{Op: faultstore.Read, Times: 1, Fault: holdReply(answer)})
		early := w.beginConfirm(writer)
		w.succeed()
		// The second read finishes the writer, so it waits until the early call has seen its proof.
		secondRead := make(chan struct{})
		process.Inject(faultstore.Rule{Op: faultstore.Read, Times: 1, Fault: before(func() { <-secondRead })})
		late := w.beginConfirm(writer)
		close(answer)
		assert.NoError(w, <-early, "it began before the successor")
		close(secondRead)
		require.ErrorIs(w, <-late, commitlog.ErrFenced)
	})
}

func TestConfirmFailsOnAWriterThatIsClosedOrClosing(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.writer(1)
		w.commit(writer, "a")
		read := make(chan struct{})
		process.Inject(faultstore.Rule{Op: faultstore.Read, Times: 1, Fault: before(func() { <-read })})
		defer close(read)
		waiting := w.beginConfirm(writer)
		require.NoError(w, writer.Close(w.Context()))
		w.succeed() // which frees the name of the close
		synctest.Wait()
		require.Len(w, waiting, 1, "it waits on a closed writer")
		require.ErrorIs(w, <-waiting, fs.ErrClosed)
		require.ErrorIs(w, writer.Confirm(w.Context()), fs.ErrClosed)
	})
}

func TestConcurrentConfirmsShareRequestsAndABusyWriterNeedsNone(t *testing.T) {
	simulated(t, func(w world) {
		log, process, _ := w.distant(time.Second)
		writer := w.open(log, 1)
		sent := len(process.Requests())
		var callers sync.WaitGroup
		for range 256 {
			callers.Go(func() { assert.NoError(w, writer.Confirm(w.Context())) })
		}
		callers.Wait()
		require.LessOrEqual(w, len(process.Requests())-sent, 2)

		sent = len(process.Requests())
		w.beginAppend(writer, "a")
		confirmed := w.beginConfirm(writer)
		w.beginAppend(writer, "b")
		require.NoError(w, <-confirmed)
		require.EqualValues(w, 2, writer.Last())
		require.Len(w, process.Requests(), sent+2)
	})
}

func TestAConfirmThatFailsOrIsGivenUpLeavesTheWriterUsable(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.writer(1)
		process.Inject(faultstore.Rule{Op: faultstore.Read, Times: 1, Fault: faultstore.Deny()})
		require.ErrorIs(w, writer.Confirm(w.Context()), controlplane.ErrAccessDenied)

		process.Inject(faultstore.Rule{Op: faultstore.Read, Times: 1, Fault: faultstore.Delay(2 * time.Second)})
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		require.ErrorIs(w, writer.Confirm(ctx), context.DeadlineExceeded)
		require.NoError(w, writer.Confirm(w.Context()))
		w.commit(writer, "a")
	})
}

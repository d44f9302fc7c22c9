package state

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
)

// Transaction is one turn at writing. It is ended by one call of Commit, Confirm or Abandon.
type Transaction struct {
	// Base is the state to run on, which may not be committed yet. The transaction owns it.
	Base State

	pipeline *Pipeline
	below    *group // whose result Base is, or nil if Base was committed
	foreign  int64  // the machine's count when it began
}

// BeganOnCommitted reports whether Base was committed already when the transaction began.
func (t *Transaction) BeganOnCommitted() bool { return t.below == nil }

// Abandon gives the turn up, and claims nothing.
func (t *Transaction) Abandon() {
	t.Base.Release()
	<-t.pipeline.turn
}

// Commit takes over a result, gives the turn up, and returns nil once the result is committed.
func (t *Transaction) Commit(ctx context.Context, result State) error {
	g, err := t.pipeline.enqueue(t, result)
	t.Abandon()
	if err != nil {
		return err
	}
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return fmt.Errorf("%w: the transaction may have been committed: %w", controlplane.ErrOutcomeUnknown, pace.Ended(ctx))
	}
}

// Confirm ends a transaction that has changed nothing. It returns nil once Base is known to be
// committed, and to have been the latest state, so that what the transaction saw of it holds.
func (t *Transaction) Confirm(ctx context.Context) error {
	t.Abandon()
	if err := t.awaitBase(ctx); err != nil {
		return err
	}
	// This host's own later transactions have come after this one. Another host's may have come before.
	return t.pipeline.node.Read(ctx, func() error {
		if t.pipeline.machine.foreignChanges() != t.foreign {
			return errOvertaken
		}
		return nil
	})
}

func (t *Transaction) awaitBase(ctx context.Context) error {
	if t.below == nil {
		return nil
	}
	select {
	case <-t.below.done:
		return onTopOf(t.below.err)
	case <-ctx.Done():
		return pace.Ended(ctx)
	}
}

// Replace commits another file in place of Base, all or nothing, and does not end the transaction.
// The file is staged by several commands, and a last one switches to it.
func (t *Transaction) Replace(ctx context.Context, file *io.SectionReader) error {
	if err := t.awaitBase(ctx); err != nil {
		return err
	}
	header := commandHeader{Kind: kindStage, Base: t.Base.ID, Result: NewID()}
	for header.Size < file.Size() {
		header.From = header.Size
		header.Size = min(header.From+int64(t.pipeline.limits.Staged)*pages.BlockSize, file.Size())
		err := t.send(ctx, header, file)
		if errors.Is(err, controlplane.ErrOutcomeUnknown) { // but the switch has certainly not been sent
			return errors.Join(errors.New("nothing was imported, since a write to the bucket did not finish"), pace.Ended(ctx))
		}
		if err != nil {
			return err
		}
	}
	header.Kind = kindSwitch
	header.From = header.Size
	return t.send(ctx, header, file)
}

// send commits a command with a file's blocks from header.From to header.Size.
func (t *Transaction) send(ctx context.Context, header commandHeader, file io.ReaderAt) error {
	var blocks []int64
	for offset := header.From; offset < header.Size; offset += pages.BlockSize {
		blocks = append(blocks, offset/pages.BlockSize)
	}
	fromZeros := func(number int64, block []byte) error {
		clear(block)
		if _, err := file.ReadAt(block, number*pages.BlockSize); err != io.EOF {
			return err
		}
		return nil
	}
	command, err := encodeCommand(header, blocks, fromZeros, t.pipeline.limits.Command)
	if err != nil {
		return err
	}
	return t.pipeline.propose(ctx, command)
}

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/layout"
)

type compactResult struct {
	SnapshotIndex int64 `json:"snapshotIndex"`
}

func (a *app) logCompact() *cobra.Command {
	var through int64
	var empty bool
	cmd := &cobra.Command{
		Use:   "compact NAME --through N [--fence N] [--empty]",
		Short: "Store stdin as a log's snapshot, and delete old entries",
		Long: `Store stdin, of up to 64 GiB, as the snapshot that stands for the entries from 1 to N,
and delete the entries that the snapshot before it stood for. It needs a fence, as
log append does, and ends the log's writer as that does.

A pipe that is cut short looks like a whole snapshot, so write the state to a file first.

If the log has a snapshot at or beyond N already, that one stays, and the exit status
is 4. So it is for the log of a replicated service or database, which compacts itself.`,
		Example: `  bucketplane lease run -- bucketplane log compact events --through 120 < state.json`,
		Args:    arguments(1, 1),
	}
	fenceOf := addFenceFlag(cmd)
	cmd.RunE = a.onLog(func(ctx context.Context, l *commitlog.Log) error {
		if through < 1 {
			return mistake(errors.New("compact needs --through, with the index of the last entry that the snapshot stands for"))
		}
		fence, err := fenceOf()
		if err != nil {
			return err
		}
		if err := checkCompaction(ctx, l, through); err != nil {
			return err
		}
		stdin := openInput(ctx, stdinName)
		defer stdin.Close()
		state := bufio.NewReader(stdin)
		_, err = state.Peek(1)
		if errors.Is(err, io.EOF) && !empty {
			return mistake(errors.New("stdin is empty, as it is if the program before a pipe has failed: pass --empty if that is the state"))
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		err = withWriter(ctx, l, fence, func(w *commitlog.Writer) error { return w.CompactFrom(ctx, through, state) })
		if err != nil {
			return err
		}
		confirm(fmt.Sprintf("Stored the snapshot through entry %d.", through))
		return afterTheWork(a.print(compactResult{through}))
	})
	cmd.Flags().BoolVar(&empty, "empty", false, "allow a snapshot of no bytes")
	cmd.Flags().Int64Var(&through, "through", 0, "the index `N` of the last entry that the snapshot stands for")
	return cmd
}

// checkCompaction finds what would refuse a compaction, before the log's writer is ended for it.
func checkCompaction(ctx context.Context, l *commitlog.Log, through int64) error {
	status, err := inspectExisting(ctx, l)
	switch {
	case err != nil:
		return err
	case through > status.Last:
		return fmt.Errorf("a snapshot through entry %d cannot be: the last is %d", through, status.Last)
	case through <= status.SnapshotIndex:
		return exit{status: exitRefused, cause: fmt.Errorf("the log has a snapshot through entry %d already, which stays", status.SnapshotIndex)}
	}
	sample, err := beginningOf(ctx, l)
	if errors.Is(err, commitlog.ErrCorrupt) { // which a new snapshot may be meant to mend
		sample, err = entryAfter(ctx, l, status.Last-1)
	}
	if strings.HasPrefix(sample, layout.ReplicaSignature) {
		return exit{status: exitRefused, cause: errors.New("package replica wrote this log, and compacts it by itself: any other snapshot would stop its nodes")}
	}
	return err
}

func entryAfter(ctx context.Context, l *commitlog.Log, index int64) (string, error) {
	for entry, err := range l.Entries(ctx, index) {
		return string(entry.Data), err
	}
	return "", nil
}

// beginningOf returns the first bytes of a log's snapshot, or else its first entry.
func beginningOf(ctx context.Context, l *commitlog.Log) (string, error) {
	index, state, err := l.OpenSnapshot(ctx)
	if err != nil {
		return "", err
	}
	defer state.Close()
	if index == 0 {
		return entryAfter(ctx, l, 0)
	}
	beginning, err := io.ReadAll(io.LimitReader(state, int64(len(layout.ReplicaSignature))))
	return string(beginning), err
}

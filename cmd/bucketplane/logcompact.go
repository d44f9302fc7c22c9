package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
)

type compactResult struct {
	SnapshotIndex int64 `json:"snapshotIndex"`
}

func (a *app) logCompact() *cobra.Command {
	var through int64
	cmd := &cobra.Command{
		Use:   "compact NAME --through N [--fence N]",
		Short: "Store stdin as a log's snapshot, and delete old entries",
		Long: `Store stdin, of up to 64 GiB, as the snapshot that stands for the entries from 1 to N,
and delete the entries that the snapshot before it stood for. It needs a fence, as
log append does, and ends the log's writer as that does.

If the log has a snapshot at or beyond N already, that one stays, and the exit status
is 4. A log that package replica wrote is refused in the same way: it compacts itself.`,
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
		before, err := checkCompaction(ctx, l, through)
		if err != nil {
			return err
		}
		state := interruptibleStdin(ctx)
		defer state.Close()
		err = withWriter(ctx, l, fence, func(w *commitlog.Writer) error { return w.CompactFrom(ctx, through, state) })
		if err != nil {
			return err
		}
		// Compacting again through the same entry has finished any deletion that was cut short.
		if before.SnapshotIndex == through {
			return snapshotStays(before)
		}
		confirm(fmt.Sprintf("Stored the snapshot through entry %d.", through))
		return a.print(compactResult{through})
	})
	cmd.Flags().Int64Var(&through, "through", 0, "the index `N` of the last entry that the snapshot stands for")
	return cmd
}

// checkCompaction finds what would refuse a compaction, before the log's writer is ended for it.
func checkCompaction(ctx context.Context, l *commitlog.Log, through int64) (commitlog.Status, error) {
	status, err := l.Inspect(ctx)
	switch {
	case err != nil:
		return status, err
	case through > status.Last:
		return status, fmt.Errorf("a snapshot through entry %d cannot be: the last is %d", through, status.Last)
	case through < status.SnapshotIndex:
		return status, snapshotStays(status)
	}
	beginning, err := beginningOf(ctx, l, len(layout.ReplicaSignature))
	if strings.HasPrefix(beginning, layout.ReplicaSignature) {
		return status, exit{status: exitRefused, cause: errors.New("package replica wrote this log, and compacts it by itself: any other snapshot would stop its nodes")}
	}
	return status, err
}

func snapshotStays(s commitlog.Status) error {
	return exit{status: exitRefused, cause: fmt.Errorf("the log has a snapshot through entry %d already, which stays", s.SnapshotIndex)}
}

// beginningOf returns the first bytes of a log's snapshot, or else its first entry.
func beginningOf(ctx context.Context, l *commitlog.Log, length int) (string, error) {
	index, state, err := l.OpenSnapshot(ctx)
	if err != nil {
		return "", err
	}
	defer state.Close()
	if index == 0 {
		for entry, err := range l.Entries(ctx, 0) {
			return string(entry.Data), err
		}
	}
	beginning, err := io.ReadAll(io.LimitReader(state, int64(length)))
	return string(beginning), err
}

// interruptibleStdin returns stdin as a reader that fails once ctx ends. A read of stdin itself
// cannot be interrupted, so it is left behind.
func interruptibleStdin(ctx context.Context) io.ReadCloser {
	if isTerminal(os.Stdin) {
		confirm("Reading from the terminal; Ctrl-D ends it.")
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(pace.Ended(ctx)) })
	go func() {
		_, err := io.Copy(writer, os.Stdin)
		writer.CloseWithError(err)
	}()
	return reader
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/commitlog"
)

type entryResult struct {
	Index    int64  `json:"index"`
	Fence    int64  `json:"fence"`
	Encoding string `json:"encoding"`
	Data     string `json:"data"`
}

func (a *app) logRead() *cobra.Command {
	var after int64
	var follow bool
	cmd := &cobra.Command{
		Use:   "read NAME [--after N] [--follow]",
		Short: "Print a log's entries",
		Long: `Print each entry's bytes and a newline; with --json, a line for each entry.
Entries that a snapshot has replaced cannot be read: log status tells its index.`,
		Example: `  bucketplane log read events
  bucketplane log read events --after 120 --follow --json`,
		Args: arguments(1, 1),
		RunE: a.onLog(func(ctx context.Context, l *commitlog.Log) error {
			if after < 0 {
				return mistake(errors.New("--after must not be negative"))
			}
			entries := l.Entries
			if follow {
				entries = l.Follow
				if err := explainSilence(ctx, l, after); err != nil {
					return err
				}
			}
			empty := true
			for entry, err := range entries(ctx, after) {
				empty = false
				if errors.Is(err, commitlog.ErrCompacted) {
					return fmt.Errorf("%w\nGet the snapshot with log snapshot, and read on with --after and that index.", err) //nolint:revive,staticcheck // the second line is a hint, in whole sentences
				}
				if err == nil {
					err = a.printEntry(entry)
				}
				if err != nil {
					return err
				}
			}
			if empty {
				return explainSilence(ctx, l, after)
			}
			return nil
		}),
	}
	cmd.Flags().Int64Var(&after, "after", 0, "start after the entry with index `N`")
	cmd.Flags().BoolVar(&follow, "follow", false, "go on waiting for more")
	return cmd
}

// explainSilence says why a read has no entries, if the reader may not expect the reason.
func explainSilence(ctx context.Context, l *commitlog.Log, after int64) error {
	status, err := inspectExisting(ctx, l)
	switch {
	case errors.Is(err, errNoRecords):
		say(err.Error() + ", unless nothing has been appended to it yet")
	case err != nil:
		return err
	case status.Last < after:
		say(fmt.Sprintf("warning: the log ends at entry %d, before entry %d: it may have been deleted and made again", status.Last, after))
	}
	return nil
}

// printEntry gives a pipe the bytes as they are. A terminal gets them as text that cannot steer it.
func (a *app) printEntry(e commitlog.Entry) error {
	if !a.json && !isTerminal(os.Stdout) {
		_, err := os.Stdout.Write(append(e.Data, '\n'))
		return err
	}
	encoding, data := encodeBytes(e.Data)
	return a.print(entryResult{e.Index, e.Fence, encoding, data}, strings.Split(string(e.Data), "\n")...)
}

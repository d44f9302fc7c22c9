package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

func (a *app) log() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Append to or read a fenced commit log",
		Long: `A log is at the datastore's root, whatever --namespace says. Once a fence has
appended to it, no lower fence can. Use each log with one lease only.`,
		Example: `  echo deployed | bucketplane lease run --floor-from-log events -- bucketplane log append --lines events
  bucketplane log read events`,
	}
	cmd.AddCommand(a.logAppend(), a.logRead(), a.logStatus(), a.logSnapshot())
	return cmd
}

func (a *app) openLog(name string) (*commitlog.Log, error) {
	l, err := commitlog.New(a.datastore.Provider(), name, commitlog.Options{Logger: a.logger()})
	if err != nil {
		return nil, mistake(err) // our providers all declare, so it is the name
	}
	return l, nil
}

// onLog is action for a command whose one argument names a log.
func (a *app) onLog(run func(context.Context, *commitlog.Log) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, args []string) error {
		l, err := a.openLog(args[0])
		if err != nil {
			return err
		}
		return run(ctx, l)
	})
}

type appendResult struct {
	Last int64 `json:"last"`
}

func (a *app) logAppend() *cobra.Command {
	var fenceFlag string
	var lines bool
	cmd := &cobra.Command{
		Use:   "append NAME [--fence N] [--lines]",
		Short: "Append stdin to a log, and print the last index",
		Long: `Append stdin as one entry, or as one for each line, all or none, of just under 8 MiB
in all. The fence is the one that lease run gives in ` + fenceVariable + `.

If a higher fence has opened the log, nothing is appended and the exit status is 5.
Two appends at once under one fence can do that to each other too.`,
		Example: `  echo deployed | bucketplane lease run -- bucketplane log append --lines events
  bucketplane log append events --fence 7 --lines < events.txt`,
		Args: arguments(1, 1),
	}
	cmd.RunE = a.onLog(func(ctx context.Context, l *commitlog.Log) error {
		if !cmd.Flags().Changed("fence") {
			if fenceFlag = os.Getenv(fenceVariable); fenceFlag == "" {
				return mistake(errors.New("no fence: run this under lease run, which sets " + fenceVariable + ", or pass --fence"))
			}
		}
		fence, err := strconv.ParseInt(fenceFlag, 10, 64)
		if err != nil || fence < 1 || fence >= layout.MaxFence {
			return mistake(fmt.Errorf("the fence is %q, and must be a number from 1 to %d", fenceFlag, int64(layout.MaxFence-1)))
		}
		input, err := readInput(ctx, nil)
		if err != nil {
			return err
		}
		if len(input) > layout.MaxRecord {
			return fmt.Errorf("%w: an append holds just under 8 MiB", controlplane.ErrTooLarge)
		}
		last, err := a.appendOnce(ctx, l, fence, entriesOf(input, lines))
		if err != nil {
			return exitIf(err, commitlog.ErrFenced, exitLost)
		}
		return a.print(appendResult{last}, strconv.FormatInt(last, 10))
	})
	cmd.Flags().StringVar(&fenceFlag, "fence", "", "the writer's fence `N` (default $"+fenceVariable+")")
	cmd.Flags().BoolVar(&lines, "lines", false, "make each line an entry, without its line ending")
	return cmd
}

func entriesOf(input []byte, lines bool) (entries [][]byte) {
	if !lines {
		return [][]byte{input}
	}
	for line := range bytes.Lines(input) {
		entries = append(entries, bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")))
	}
	return entries
}

func (a *app) appendOnce(ctx context.Context, l *commitlog.Log, fence int64, entries [][]byte) (int64, error) {
	w, err := l.Open(ctx, fence)
	if err != nil {
		return 0, err
	}
	last, err := w.Append(ctx, entries...)
	if failed := w.Close(ctx); failed != nil && err == nil {
		say("warning: the entries are committed, but " + failed.Error())
	}
	return last, err
}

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
				noteIfNeverOpened(ctx, l)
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
				noteIfNeverOpened(ctx, l)
			}
			return nil
		}),
	}
	cmd.Flags().Int64Var(&after, "after", 0, "start after the entry with index `N`")
	cmd.Flags().BoolVar(&follow, "follow", false, "go on waiting for more")
	return cmd
}

// noteIfNeverOpened explains the silence of a log whose name may be mistyped. It leaves a
// failure of the store for the read itself to report.
func noteIfNeverOpened(ctx context.Context, l *commitlog.Log) {
	if fence, err := l.Floor(ctx); err == nil && fence == 0 {
		say("the log has no records: check its name, unless nothing has been appended to it yet")
	}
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

type logStatusResult struct {
	Last          int64 `json:"last"`
	Fence         int64 `json:"fence"`
	SnapshotIndex int64 `json:"snapshotIndex"`
}

func (a *app) logStatus() *cobra.Command {
	return &cobra.Command{
		Use:     "status NAME",
		Short:   "Show a log's last index, its fence and its snapshot's index",
		Example: `  bucketplane log status events`,
		Args:    arguments(1, 1),
		RunE: a.onLog(func(ctx context.Context, l *commitlog.Log) error {
			s, err := l.Inspect(ctx)
			if err != nil {
				return err
			}
			line := fmt.Sprintf("last index %d, fence %d, snapshot index %d", s.Last, s.Fence, s.SnapshotIndex)
			if s.Fence == 0 {
				line += ": the log has never been opened"
			}
			return a.print(logStatusResult(s), line)
		}),
	}
}

type snapshotResult struct {
	Index    int64  `json:"index"`
	Encoding string `json:"encoding"`
	Data     string `json:"data"`
}

func (a *app) logSnapshot() *cobra.Command {
	return &cobra.Command{
		Use:     "snapshot NAME",
		Short:   "Print a log's snapshot",
		Long:    "Print the snapshot's bytes exactly as they are stored. With none, the exit status is 3.",
		Example: `  bucketplane log snapshot events > state.json`,
		Args:    arguments(1, 1),
		RunE: a.onLog(func(ctx context.Context, l *commitlog.Log) error {
			s, err := l.Snapshot(ctx)
			switch {
			case err != nil:
				return err
			case s.Index == 0:
				return exit{status: exitNotFound, cause: errors.New("the log has no snapshot")}
			case !a.json:
				_, err = os.Stdout.Write(s.Data)
				return err
			}
			encoding, data := encodeBytes(s.Data)
			return a.print(snapshotResult{s.Index, encoding, data})
		}),
	}
}

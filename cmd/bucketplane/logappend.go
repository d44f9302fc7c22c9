package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

type appendResult struct {
	Last int64 `json:"last"`
}

func (a *app) logAppend() *cobra.Command {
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
	fenceOf := addFenceFlag(cmd)
	cmd.RunE = a.onLog(func(ctx context.Context, l *commitlog.Log) error {
		fence, err := fenceOf()
		if err != nil {
			return err
		}
		input, err := readInput(ctx, nil)
		if err != nil {
			return err
		}
		entries := entriesOf(input, lines)
		if len(input) > layout.MaxRecord || layout.SizeInLog(entries) > layout.MaxLogBody {
			return fmt.Errorf("%w: an append holds at most %d bytes, of which each entry takes %d for its length",
				controlplane.ErrTooLarge, layout.MaxLogBody, layout.LogEntryOverhead)
		}
		var last int64
		err = withWriter(ctx, l, fence, func(w *commitlog.Writer) (err error) {
			last, err = w.Append(ctx, entries...)
			return err
		})
		if err != nil {
			return err
		}
		return afterTheWork(a.print(appendResult{last}, strconv.FormatInt(last, 10)))
	})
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

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/layout"
)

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
			index, state, err := l.OpenSnapshot(ctx)
			if err != nil {
				return err
			}
			defer state.Close()
			switch {
			case index == 0:
				return exit{status: exitNotFound, cause: errors.New("the log has no snapshot")}
			case a.json:
				return a.printSnapshot(index, state)
			}
			_, err = io.Copy(os.Stdout, state)
			return err
		}),
	}
}

// printSnapshot prints a snapshot as JSON. One that is larger than a record is streamed, and so is
// base64 whatever it holds.
func (a *app) printSnapshot(index int64, state io.Reader) error {
	start, err := io.ReadAll(io.LimitReader(state, layout.MaxRecord+1))
	if err != nil {
		return err
	}
	if len(start) <= layout.MaxRecord {
		encoding, data := encodeBytes(start)
		return a.print(snapshotResult{index, encoding, data})
	}
	out := bufio.NewWriter(os.Stdout) // which keeps the first failure for Flush
	fmt.Fprintf(out, `{"index":%d,"encoding":"base64","data":"`, index)
	encoder := base64.NewEncoder(base64.StdEncoding, out)
	if _, err := io.Copy(encoder, io.MultiReader(bytes.NewReader(start), state)); err != nil {
		return err
	}
	_ = encoder.Close()
	fmt.Fprintln(out, `"}`)
	return out.Flush()
}

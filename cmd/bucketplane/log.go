package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/commitlog"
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
	cmd.AddCommand(a.logAppend(), a.logRead(), a.logStatus(), a.logLs(), a.logSnapshot(), a.logCompact())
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

var errNoRecords = errors.New("the log has no records: check its name")

// inspectExisting gives errNoRecords for a log that has never been opened.
func inspectExisting(ctx context.Context, l *commitlog.Log) (commitlog.Status, error) {
	status, err := l.Inspect(ctx)
	if err == nil && status.Fence == 0 {
		return status, errNoRecords
	}
	return status, err
}

// addFenceFlag gives a command --fence, and returns the way to get its value.
func addFenceFlag(cmd *cobra.Command) func() (int64, error) {
	flag := cmd.Flags().String("fence", "", "the writer's fence `N` (default $"+fenceVariable+")")
	return func() (int64, error) {
		given := *flag
		if !cmd.Flags().Changed("fence") {
			if given = os.Getenv(fenceVariable); given == "" {
				return 0, mistake(errors.New("no fence: run this under lease run, which sets " + fenceVariable + ", or pass --fence"))
			}
		}
		fence, err := strconv.ParseInt(given, 10, 64)
		if err != nil || fence < 1 || fence >= layout.MaxFence {
			return 0, mistake(fmt.Errorf("the fence is %q, and must be a number from 1 to %d: use the one that lease run gives", given, int64(layout.MaxFence-1)))
		}
		return fence, nil
	}
}

// withWriter opens a log, writes, and closes it.
func withWriter(ctx context.Context, l *commitlog.Log, fence int64, write func(*commitlog.Writer) error) error {
	w, err := l.Open(ctx, fence)
	if err != nil {
		return exitIf(beforeTheWork{err}, commitlog.ErrFenced, exitLost)
	}
	err = write(w)
	if failed := w.Close(ctx); failed != nil && err == nil {
		say("warning: the write is committed, but " + failed.Error())
	}
	return exitIf(err, commitlog.ErrFenced, exitLost)
}

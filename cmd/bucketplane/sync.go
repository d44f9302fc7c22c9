package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
)

type syncResult struct {
	Pulled oneWayResult `json:"pulled"`
	Pushed oneWayResult `json:"pushed"`
}

const howToSettle = "To settle a conflict, run pull (for the bucket's version) or push (for this one) with --force --path PATH"

func (a *app) sync() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync [flags] DIR",
		Short: "Pull and push a directory, once or whenever it changes",
		Long: `Pull, and then push. It refuses, with status 4 and before it changes anything, to
delete more than half of 20 or more files on either side.

With --watch it goes on until it is stopped. It then names each problem once,
waits out a failing bucket, and leaves DIR unlocked between syncs.` + syncRules,
		Example: `  bucketplane --namespace infra sync ./cache
  bucketplane --namespace infra sync --watch ./cache`,
		Args: arguments(1, 1),
	}
	flags := addSyncFlags(cmd)
	flags.addDryRun(cmd)
	flags.addNoTrash(cmd)
	flags.addChecksum(cmd)
	flags.addMaxDelete(cmd, "half of 20 or more")
	watch := cmd.Flags().Bool("watch", false, "keep syncing: soon after each change here, and at each poll")
	poll := cmd.Flags().Duration("poll", 5*time.Second, "with --watch, how often to ask the bucket for changes")
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		switch {
		case *watch && flags.dryRun:
			return mistake(errors.New("--watch and --dry-run do not go together: try status"))
		case !*watch && cmd.Flags().Changed("poll"):
			return mistake(errors.New("--poll needs --watch"))
		case *poll < 10*time.Millisecond:
			return mistake(errors.New("--poll must be 10ms or more"))
		}
		flags.noBar = *watch
		service, err := a.service(flags, args[0])
		if err != nil {
			return err
		}
		options := cachesync.SyncOptions{DryRun: flags.dryRun, MaxDelete: flags.maxDelete.limit}
		if *watch {
			err := service.Watch(ctx, cachesync.WatchOptions{SyncOptions: options, Poll: *poll, OnSync: a.watchReporter()})
			if ctx.Err() != nil { // a signal is the usual way to end it, and needs no message
				return exit{status: exitFor(ctx, err).status}
			}
			return a.syncExit(ctx, err, false, "")
		}
		result, err := service.Sync(ctx, options)
		flags.bar.erase()
		printing := a.reportSync(result, flags.dryRun)
		if err == nil && !hasChanges(result.Pulled) && !hasChanges(result.Pushed) {
			confirm("Nothing to sync.")
		}
		hint := ""
		if forceCanSettle(result.Pulled, result.Pushed) {
			hint = howToSettle
		}
		return cmp.Or(a.syncExit(ctx, err, hasConflicts(result), hint), printing)
	})
	return cmd
}

func hasConflicts(r cachesync.SyncResult) bool {
	return len(r.Pulled.Conflicts)+len(r.Pushed.Conflicts) > 0
}

func (a *app) reportSync(r cachesync.SyncResult, dryRun bool) error {
	var lines []string
	if dryRun {
		lines = slices.Concat(pulling.listing(r.Pulled, "trash"), pushing.listing(r.Pushed, "delete"))
	}
	err := a.print(syncResult{describeResult(r.Pulled, dryRun), describeResult(r.Pushed, dryRun)}, lines...)
	if hasChanges(r.Pulled) {
		confirm(pulling.summary(r.Pulled, dryRun))
	}
	if hasChanges(r.Pushed) {
		confirm(pushing.summary(r.Pushed, dryRun))
	}
	return err
}

// watchReporter returns a function that tells of each sync that did or found something new. It
// names a failure of the whole sync when that begins, and says when it is over.
func (a *app) watchReporter() func(cachesync.SyncResult, error) {
	var failing string
	var busy int // syncs in a row
	return func(r cachesync.SyncResult, err error) {
		if hasNews(r.Pulled) || hasNews(r.Pushed) {
			_ = a.reportSync(r, false) // a closed stdout is no reason to stop syncing
		}
		if forceCanSettle(r.Pulled, r.Pushed) {
			say(howToSettle)
		}
		before := failing
		if !errors.Is(err, cachesync.ErrBusy) {
			busy = 0
		}
		switch {
		case errors.Is(err, cachesync.ErrBusy): // another command may well run beside the watch, for a moment
			if busy++; busy > 3 {
				failing = cachesync.ErrBusy.Error()
			}
		case err == nil || errors.Is(err, cachesync.ErrFinishedInPart) || errors.Is(err, controlplane.ErrConflict):
			failing = ""
		case errors.Is(err, cachesync.ErrBucketUnavailable): // its text differs from one try to the next
			failing = cachesync.ErrBucketUnavailable.Error()
		default:
			failing = err.Error()
		}
		if failing != before && failing == "" {
			say("syncing again")
		} else if failing != before {
			say(err.Error() + "\nThe watch goes on trying.")
		}
	}
}

func hasNews(r cachesync.Result) bool {
	return hasChanges(r) || len(r.Conflicts)+len(r.Warnings)+len(r.Failures) > 0
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cachesync"
)

const syncRules = `

A file that changed on one side is carried over, and so is a deletion. One that
changed on both is left alone, the rest goes on, and the exit status is 4.
What was last synced is kept in DIR/.bucketplane/. It is safe to interrupt.
DIR/.bucketplaneignore may list paths to leave out, as a .gitignore does. Unlike
git's, one in a subfolder only holds back files that were never synced.`

func (a *app) pull() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pull [flags] DIR",
		Short: "Bring the datastore's changes into a directory",
		Long: `Bring the changes to a namespace's files into DIR. It never writes to the bucket.
What it deletes or replaces stays in DIR/.bucketplane/trash/ for 7 days.` + syncRules,
		Example: `  bucketplane --namespace infra pull ./cache
  bucketplane --namespace infra pull --dry-run ./cache
  bucketplane --namespace infra pull --force --path notes/plan.txt ./cache`,
	}
	flags := addSyncFlags(cmd)
	flags.addNoTrash(cmd)
	return a.pullOrPush(cmd, flags, pulling, (*cachesync.Service).Pull)
}

func (a *app) push() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push [flags] DIR",
		Short: "Send a directory's changes to the datastore",
		Long: `Send DIR's changes to a namespace. The first push into a namespace that was
upgraded from a solo datastore also does what "migrate" does.` + syncRules,
		Example: `  bucketplane --namespace infra push ./cache
  bucketplane --namespace infra push --force --path notes/plan.txt ./cache
  bucketplane lease run -- bucketplane --namespace infra push ./cache`,
	}
	return a.pullOrPush(cmd, addSyncFlags(cmd), pushing, (*cachesync.Service).Push)
}

func (a *app) pullOrPush(cmd *cobra.Command, flags *syncFlags, way direction, method func(*cachesync.Service, context.Context, cachesync.Options) (cachesync.Result, error)) *cobra.Command {
	flags.addDryRun(cmd)
	flags.addChecksum(cmd)
	flags.addMaxDelete(cmd, "no limit")
	force := cmd.Flags().Bool("force", false, "settle conflicts with "+way.winner+" version")
	only := cmd.Flags().StringArray("path", nil, "with --force, settle only this `PATH`, relative to DIR, and do nothing else (repeatable)")
	cmd.Args = arguments(1, 1)
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		if len(*only) > 0 && !*force {
			return mistake(errors.New("--path says which conflicts --force settles, so it needs --force"))
		}
		return a.runOneWay(ctx, flags, way, args[0], func(s *cachesync.Service) (cachesync.Result, error) {
			if len(*only) == 0 {
				return method(s, ctx, cachesync.Options{DryRun: flags.dryRun, Force: *force, MaxDelete: flags.maxDelete.limit})
			}
			return refuseBadPaths(s.Resolve(ctx, cachesync.ResolveOptions{Paths: *only, Keep: way.keeps, DryRun: flags.dryRun, MaxDelete: flags.maxDelete.limit}))
		})
	})
	return cmd
}

// runOneWay runs a pull, a push or a restore, and reports it.
func (a *app) runOneWay(ctx context.Context, flags *syncFlags, way direction, dir string, call func(*cachesync.Service) (cachesync.Result, error)) error {
	service, err := a.service(flags, dir)
	if err != nil {
		return err
	}
	result, err := call(service)
	flags.bar.erase()
	if _, ok := errors.AsType[exit](err); ok {
		return err
	}

	var lines []string
	if flags.dryRun {
		lines = way.listing(result, "delete")
	}
	printing := a.print(describeResult(result, flags.dryRun), lines...)
	if err == nil || len(result.Copied)+len(result.Deleted) > 0 {
		confirm(way.summary(result, flags.dryRun))
	}
	hint := ""
	if way.winner != "" && forceCanSettle(result) {
		hint = fmt.Sprintf("Here, --force would keep %s version; add --path to settle only some", way.winner)
	}
	return cmp.Or(a.syncExit(ctx, err, len(result.Conflicts) > 0, hint), printing)
}

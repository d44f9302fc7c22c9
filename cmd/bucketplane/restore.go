package main

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cachesync"
)

func (a *app) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [flags] DIR [PATH...]",
		Short: "Bring files back into a directory, from the bucket or the trash",
		Long: `Bring back the files that are missing from DIR. With PATHs, which are relative to
DIR, bring back those files or folders, even over changes made here.

The files come from the bucket or, with --from-trash, from what pulls have deleted
or replaced in the last 7 days; the next push then sends them. Nothing is deleted,
and what is replaced goes to the trash.`,
		Example: `  bucketplane --namespace infra restore ./cache
  bucketplane --namespace infra restore --from-trash ./cache notes/plan.txt`,
		Args: arguments(1, math.MaxInt),
	}
	flags := addSyncFlags(cmd)
	flags.addDryRun(cmd)
	flags.addNoTrash(cmd)
	fromTrash := cmd.Flags().Bool("from-trash", false, "take the files from the trash, and not from the bucket")
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		return a.runOneWay(ctx, flags, restoring, args[0], func(s *cachesync.Service) (cachesync.Result, error) {
			return refuseBadPaths(s.Restore(ctx, cachesync.RestoreOptions{Paths: args[1:], FromTrash: *fromTrash, DryRun: flags.dryRun}))
		})
	})
	return cmd
}

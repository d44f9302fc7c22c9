package main

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
)

func (a *app) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [--from-trash] [--dry-run] [--no-trash] DIR [PATH...]",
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
	call := &syncCall{direction: direction{copy: "restore", copied: "Restored"}}
	call.addDryRunFlag(cmd)
	call.addTrashFlag(cmd)
	fromTrash := cmd.Flags().Bool("from-trash", false, "take the files from the trash, and not from the bucket")
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		call.run = func(ctx context.Context, s *cachesync.Service) (cachesync.Result, error) {
			result, err := s.Restore(ctx, cachesync.RestoreOptions{Paths: args[1:], FromTrash: *fromTrash, DryRun: call.dryRun})
			if len(result.Failures) == 0 && errors.Is(err, controlplane.ErrInvalidKey) { // a PATH leads out of DIR
				err = mistake(err)
			}
			return result, err
		}
		return a.runSync(ctx, call, args[0])
	})
	return cmd
}

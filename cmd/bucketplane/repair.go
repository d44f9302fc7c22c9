package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cachesync"
)

type repairResult struct {
	DryRun   bool      `json:"dryRun"`
	Uploaded []string  `json:"uploaded"`
	Indexed  []string  `json:"indexed"`
	Rebuilt  []string  `json:"rebuilt"`
	Warnings []problem `json:"warnings"`
	Failures []problem `json:"failures"`
}

func (a *app) repair() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair [flags] DIR",
		Short: "Put back what the bucket has lost, from a directory",
		Long: `Put back the objects, index entries and shards that the bucket has lost and DIR has,
and index the objects that have no entry. It uploads only the very bytes that were
lost, deletes nothing, and changes no file in DIR. What it cannot mend is named,
and gives status 1: another directory may have it. What may be a push under way is
mended only if it is the same 10 s later.`,
		Example: `  bucketplane --namespace infra repair --dry-run ./cache
  bucketplane --namespace infra repair ./cache`,
		Args: arguments(1, 1),
	}
	flags := addSyncFlags(cmd)
	flags.addDryRun(cmd)
	cmd.Flags().BoolVar(&flags.config.Checksum, "checksum", false, "download every object, and check its bytes")
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		flags.noBar = true
		service, err := a.service(flags, args[0])
		if err != nil {
			return err
		}
		r, err := service.Repair(ctx, cachesync.RepairOptions{DryRun: flags.dryRun})
		result := repairResult{flags.dryRun, array(r.Uploaded), array(r.Indexed), array(r.Rebuilt), sayProblems("warning", r.Warnings), sayProblems("failed", r.Failures)}
		lines := slices.Concat(labelled("upload", r.Uploaded), labelled("index", r.Indexed), labelled("rebuild", r.Rebuilt))
		if err == nil && len(lines) == 0 {
			confirm("Nothing to repair.")
		}
		printing := a.print(result, lines...)
		return cmp.Or(a.syncExit(ctx, err, false, ""), printing)
	})
	return cmd
}

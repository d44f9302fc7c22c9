package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/lease"
)

func (a *app) lease() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lease",
		Short: "Hold, inspect or free a lease",
		Long: `A datastore has one writer lease, and any number of named ones, all at its root
whatever --namespace says. Each hold has a fence: a number higher than that of any
hold of that lease before it.`,
		Example: `  bucketplane lease run -- ./deploy.sh
  bucketplane lease run --name backup --every 24h -- ./backup.sh
  bucketplane lease status`,
	}
	cmd.AddCommand(a.leaseRun(), a.leaseStatus(), a.leaseList(), a.leaseWatch(), a.leaseRelease())
	return cmd
}

// withName lets a command work on a named lease.
func (a *app) withName(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.leaseName, "name", "", "the `name` of the lease (default: the writer lease)")
	return cmd
}

// onLease is action for a command that looks at the lease without taking it.
func (a *app) onLease(run func(context.Context, *lease.Lease, []string) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, args []string) error {
		l, err := lease.New(a.datastore.Provider(), lease.Options{Name: a.leaseName, Logger: a.logger()})
		if err != nil {
			return err
		}
		return run(ctx, l, args)
	})
}

type releaseResult struct {
	Fence int64       `json:"fence"`
	State lease.State `json:"state"`
}

func (a *app) leaseRelease() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "release --force FENCE",
		Short: "Free the lease without its holder",
		Long: `Mark FENCE as released, so that the next process need not wait. If it is no longer
the highest fence, nothing changes and the exit status is 4.

A holder that is still alive works on until its next renewal, beside its
successor. A dead holder needs no release: its lease runs out by itself.`,
		Example: `  bucketplane lease status
  bucketplane lease release --force 7`,
		Args: arguments(1, 1),
		RunE: a.onLease(func(ctx context.Context, l *lease.Lease, args []string) error {
			fence, err := strconv.ParseInt(args[0], 10, 64)
			switch {
			case err != nil || fence < 1 || fence > layout.MaxFence:
				return mistake(fmt.Errorf("%q is not a fence: give the number that lease status shows", args[0]))
			case !force:
				return mistake(errors.New("the holder may still be writing: pass --force if you mean it"))
			}
			if err := l.ForceRelease(ctx, fence); err != nil {
				return exitIf(err, controlplane.ErrConflict, exitRefused)
			}
			confirm(fmt.Sprintf("Released fence %d.", fence))
			return a.print(releaseResult{fence, lease.Released})
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "release it although this process is not the holder (required)")
	return a.withName(cmd)
}

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/lease"
)

type statusResult struct {
	Fence      int64       `json:"fence"`
	State      lease.State `json:"state"`
	Holder     string      `json:"holder"`
	Hostname   string      `json:"hostname"`
	PID        int         `json:"pid"`
	TTLMs      int64       `json:"ttlMs"`
	AcquiredAt string      `json:"acquiredAt"`
}

func (a *app) lease() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lease",
		Short: "Hold, inspect or free the writer lease",
		Long: `A datastore has one writer lease, at its root, whatever --namespace says.
Each hold has a fence: a number higher than that of any hold before it.`,
		Example: `  bucketplane lease run -- ./deploy.sh
  bucketplane lease status`,
	}
	cmd.AddCommand(a.leaseRun(), a.leaseStatus(), a.leaseRelease())
	return cmd
}

// onLease is action for a command that looks at the lease without taking it.
func (a *app) onLease(run func(context.Context, *lease.Lease, []string) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, args []string) error {
		l, err := lease.New(a.datastore.Provider(), lease.Options{Logger: a.logger()})
		if err != nil {
			return err
		}
		return run(ctx, l, args)
	})
}

func (a *app) leaseStatus() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the highest fence, its state and its holder",
		Long:  "Show the highest fence, its holder, and its state: free, held, expired or released.\nIt writes nothing, and exits with 0 in every state.",
		Example: `  bucketplane lease status
  bucketplane lease status --json`,
		Args: arguments(0, 0),
		RunE: a.onLease(func(ctx context.Context, l *lease.Lease, _ []string) error {
			s, err := l.Inspect(ctx)
			if err != nil {
				return err
			}
			result := statusResult{Fence: s.Fence, State: s.State, Holder: s.Holder, Hostname: s.Hostname, PID: s.PID, TTLMs: s.TTL.Milliseconds()}
			if !s.AcquiredAt.IsZero() {
				result.AcquiredAt = layout.Timestamp(s.AcquiredAt)
			}
			if s.State == lease.Free {
				return a.print(result, "free: the lease has no records")
			}
			return a.print(result, fmt.Sprintf("%s: %s", s.State, describe(s)))
		}),
	}
}

// describe tells a fence and who took it.
func describe(s lease.Status) string {
	if s.Holder == "" {
		return fmt.Sprintf("fence %d, holder unknown", s.Fence)
	}
	return fmt.Sprintf("fence %d, taken by %s (pid %d on %s) at %s, TTL %s",
		s.Fence, text.Excerpt(s.Holder), s.PID, text.Excerpt(s.Hostname), layout.Timestamp(s.AcquiredAt), s.TTL)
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
	return cmd
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/supervise"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/lease"
)

type runFlags struct {
	ttl, wait  time.Duration
	floor      int64
	heldStatus int
}

type runResult struct {
	Fence    int64 `json:"fence"`
	ExitCode int   `json:"exitCode"`
	Lost     bool  `json:"lost"`
}

func (a *app) leaseRun() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD [ARG...]",
		Short: "Run a command while holding the lease",
		Long: `Take the lease, run CMD with BUCKETPLANE_FENCE set, and release the lease when CMD
ends. Stdin, signals and the exit status are passed on. Whatever CMD leaves
running in its process group is ended before the release.

If the lease is lost, CMD and its children get SIGTERM, and SIGKILL a tenth of the
TTL later, before anyone may take over; the exit status is then 5. A process that
is stopped cannot do that, so make what CMD writes to check the fence.

Stdout is CMD's, so --json prints its line on stderr.`,
		Example: `  bucketplane lease run -- printenv BUCKETPLANE_FENCE
  bucketplane lease run --ttl 1m --wait 10m -- ./deploy.sh
  bucketplane lease run --wait 0s --held-exit-code 0 -- ./nightly.sh`,
		Args: arguments(1, math.MaxInt),
		RunE: a.action(func(ctx context.Context, args []string) error { return a.runHolding(ctx, f, args) }),
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // flags after CMD are CMD's, even without --
	flags.DurationVar(&f.ttl, "ttl", 30*time.Second, "how long the lease outlives a dead holder; 3s at least")
	flags.DurationVar(&f.wait, "wait", time.Minute, "how long to wait for another holder; 0s tries once")
	flags.Int64Var(&f.floor, "floor", 0, "take a fence above `N`, such as the highest that a database has seen")
	flags.IntVar(&f.heldStatus, "held-exit-code", exitRefused, "the exit `status` if the lease stays held")
	return cmd
}

func (f runFlags) check() error {
	switch {
	case f.ttl <= 0: // the library would take zero for its default
		return fmt.Errorf("--ttl is %s, and must be 3s at least", f.ttl)
	case f.wait < 0:
		return errors.New("--wait must not be negative")
	case f.floor < 0 || f.floor >= layout.MaxFence:
		return fmt.Errorf("--floor must be from 0 to %d", int64(layout.MaxFence-1))
	case f.heldStatus < 0 || f.heldStatus > 255:
		return errors.New("--held-exit-code must be from 0 to 255")
	}
	return nil
}

func (a *app) runHolding(ctx context.Context, f runFlags, args []string) error {
	if err := f.check(); err != nil {
		return mistake(err)
	}
	child, err := supervise.Find(args)
	if err != nil {
		return mistake(err)
	}
	// From here to the release, neither a second Ctrl-C nor a closed stderr may end
	// this process.
	signals, stop := supervise.Listen()
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	hold, err := a.acquire(ctx, f)
	if err != nil {
		return err
	}
	child.Env = []string{"BUCKETPLANE_FENCE=" + strconv.FormatInt(hold.Fence(), 10)}
	child.Grace = f.ttl / 10 // a hold ends at least TTL/5 before anyone may take over
	child.Signals, child.Notice = signals, say

	result := runResult{Fence: hold.Fence()}
	if err = pace.Ended(ctx); err == nil {
		result.ExitCode, err = child.Run(hold.Context())
	}
	if err := hold.Release(ctx); err != nil {
		say(fmt.Sprintf("warning: fence %d was not released, and runs out within %s: %v", hold.Fence(), f.ttl, err))
	}
	cause := context.Cause(hold.Context())
	result.Lost = errors.Is(cause, lease.ErrLost)
	if a.json && err == nil {
		_ = writeJSON(os.Stderr, result) // the command's status matters more
	}
	switch {
	case result.Lost:
		return exit{status: exitLost, cause: cause}
	case err != nil:
		return err
	}
	return exit{status: result.ExitCode}
}

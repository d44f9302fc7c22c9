package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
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

	every                     time.Duration
	holder, address, floorLog string
	given                     func(flag string) bool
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

With --every, CMD runs once in each period, on whichever host comes first. A host
that finds it done, or the lease held, exits with 0 at once. A run that fails or is
killed is run again by the next host that comes. Give each job a --name of its own,
since a period is done for the whole lease.

Stdout is CMD's, so --json prints its line on stderr.`,
		Example: `  bucketplane lease run -- printenv BUCKETPLANE_FENCE
  bucketplane lease run --ttl 1m --wait 10m -- ./deploy.sh
  bucketplane lease run --name nightly --every 24h -- ./nightly.sh`,
		Args: arguments(1, math.MaxInt),
		RunE: a.action(func(ctx context.Context, args []string) error { return a.runHolding(ctx, f, args) }),
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // flags after CMD are CMD's, even without --
	flags.DurationVar(&f.ttl, "ttl", 30*time.Second, "how long the lease outlives a dead holder; 3s at least")
	flags.DurationVar(&f.wait, "wait", time.Minute, "how long to wait for another holder; 0s tries once")
	flags.Int64Var(&f.floor, "floor", 0, "take a fence above `N`, such as the highest that a database has seen")
	flags.IntVar(&f.heldStatus, "held-exit-code", exitRefused, "the exit `status` if the lease stays held")
	flags.StringVar(&f.floorLog, "floor-from-log", "", "take a fence above that of the log `NAME`")
	flags.DurationVar(&f.every, "every", 0, "run once in each period of this length, counted in UTC")
	flags.StringVar(&f.holder, "holder", "", "the `text` that names this process to people (default: user@host)")
	flags.StringVar(&f.address, "address", "", "the `text` that tells others where to reach it")
	f.given = flags.Changed
	return a.withName(cmd)
}

func (f runFlags) check() error {
	switch {
	case f.ttl <= 0: // the library would take zero for its default
		return fmt.Errorf("--ttl is %s, and must be 3s at least", f.ttl)
	case f.wait < 0:
		return errors.New("--wait must not be negative")
	case f.floor < 0 || f.floor >= layout.MaxFence:
		return fmt.Errorf("--floor must be from 0 to %d: give the highest fence that has been used, and not a timestamp", int64(layout.MaxFence-1))
	case f.heldStatus < 0 || f.heldStatus > 255:
		return errors.New("--held-exit-code must be from 0 to 255")
	case f.given("every") && f.every < time.Second:
		return errors.New("--every must be 1s at least")
	case f.given("every") && ((f.given("wait") && f.wait != 0) || (f.given("held-exit-code") && f.heldStatus != 0)):
		return errors.New("with --every, a lease that is held is a skip with status 0: leave out --wait and --held-exit-code")
	}
	return nil
}

// datastoreForChild returns the setting that sends a child's log append to where its fence came
// from, even after a change of directory. It never redirects one that names another datastore.
func (a *app) datastoreForChild() []string {
	if inherited := os.Getenv(datastoreVariable); inherited != "" && inherited != a.url {
		say("warning: " + datastoreVariable + " is not the same as --datastore, so CMD may use another datastore than its fence is for")
		return nil
	}
	url := a.url
	if absolute, err := filepath.Abs(url); err == nil && strings.HasPrefix(url, ".") {
		url = absolute
	}
	return []string{datastoreVariable + "=" + url}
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

	child.Grace = f.ttl / 10 // a hold ends at least TTL/5 before anyone may take over
	child.Signals, child.Notice = signals, say
	child.Env = a.datastoreForChild()
	j := &job{child}
	if f.every > 0 {
		return a.runOnce(ctx, f, j)
	}

	hold, err := a.acquire(ctx, f)
	if err != nil {
		return err
	}
	exitCode, notRun := j.run(ctx, hold)
	if err := hold.Release(ctx); err != nil {
		say(fmt.Sprintf("warning: fence %d was not released, and runs out within %s: %v", hold.Fence(), f.ttl, err))
	}
	result := resultOf(hold, exitCode)
	if a.json && notRun == nil {
		_ = writeJSON(os.Stderr, result) // the command's status matters more
	}
	return endOf(hold, result, notRun)
}

// job is the command that runs under the lease.
type job struct{ *supervise.Command }

// run does not start it if ctx has ended. After that, signals reach it directly.
func (j *job) run(ctx context.Context, hold *lease.Hold) (exitCode int, notRun error) {
	if err := pace.Ended(ctx); err != nil {
		return 0, err
	}
	j.Env = append(j.Env, fenceVariable+"="+strconv.FormatInt(hold.Fence(), 10))
	return j.Run(hold.Context())
}

// resultOf describes a run whose hold has ended.
func resultOf(hold *lease.Hold, exitCode int) runResult {
	return runResult{Fence: hold.Fence(), ExitCode: exitCode, Lost: errors.Is(context.Cause(hold.Context()), lease.ErrLost)}
}

func endOf(hold *lease.Hold, result runResult, notRun error) error {
	switch {
	case result.Lost:
		return exit{status: exitLost, cause: context.Cause(hold.Context())}
	case notRun != nil:
		return notRun
	}
	return exit{status: result.ExitCode}
}

// newLease returns the lease that the flags describe.
func (a *app) newLease(f runFlags, onWait func(lease.Status)) (*lease.Lease, error) {
	o := lease.Options{Name: a.leaseName, TTL: f.ttl, Holder: f.holder, Address: f.address, Logger: a.logger(), OnWait: onWait}
	o.Floor = func(context.Context) (int64, error) { return f.floor, nil }
	if f.given("floor-from-log") {
		log, err := a.openLog(f.floorLog)
		if err != nil {
			return nil, err
		}
		o.Floor = func(ctx context.Context) (int64, error) {
			floor, err := log.Floor(ctx)
			return max(floor, f.floor), err
		}
	}
	l, err := lease.New(a.datastore.Provider(), o)
	if err != nil {
		return nil, mistake(err) // our providers all declare, so it is a flag
	}
	return l, nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/supervise"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/lease"
)

type runFlags struct {
	ttl, wait  time.Duration
	floor      int64
	heldStatus int

	every, timeout, grace     time.Duration
	zone                      zoneFlag
	holder, address, floorLog string
	given                     func(flag string) bool
}

// leastDefaultGrace is what Docker gives a container to stop in, so most services fit in it.
const leastDefaultGrace = 10 * time.Second

func (a *app) leaseRun() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD [ARG...]",
		Short: "Run a command while holding the lease",
		Long: `Take the lease, run CMD with BUCKETPLANE_FENCE set, and release the lease when CMD
ends. Stdin, signals and the exit status are passed on. Whatever CMD leaves
running in its process group gets SIGTERM, and --grace to end, before the release.

If the lease is lost, CMD and its children get SIGTERM, and SIGKILL a tenth of the
TTL later, before anyone may take over; the exit status is then 5. A process that
is stopped cannot do that, so make what CMD writes to check the fence.

With --every, CMD runs once in each period, on whichever host comes first. A host
that finds it done, or the lease held, exits with 0 at once. If --wait is given, it
stands by instead, until the period's end at most, and runs CMD if the holder fails
or dies. Give each job a --name of its own, since a period is done for the whole
lease. To monitor a job, use lease status --done-within.

Stdout is CMD's, so --json prints its line on stderr.`,
		Example: `  bucketplane lease run -- printenv BUCKETPLANE_FENCE
  bucketplane lease run --ttl 1m --wait 10m -- ./deploy.sh
  bucketplane lease run --name nightly --every 24h --wait 3h --timeout 1h -- ./nightly.sh`,
		Args: arguments(1, math.MaxInt),
		RunE: a.action(func(ctx context.Context, args []string) error { return a.runHolding(ctx, f, args) }),
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // flags after CMD are CMD's, even without --
	flags.DurationVar(&f.ttl, "ttl", 30*time.Second, "how long the lease outlives a dead holder; 3s at least")
	flags.DurationVar(&f.wait, "wait", time.Minute, "how long to wait for another holder; 0s tries once. With --every, only if given")
	flags.Int64Var(&f.floor, "floor", 0, "take a fence above `N`, such as the highest that a database has seen")
	flags.IntVar(&f.heldStatus, "held-exit-code", exitRefused, "the exit `status` if the lease stays held")
	flags.StringVar(&f.floorLog, "floor-from-log", "", "take a fence above that of the log `NAME`")
	flags.DurationVar(&f.every, "every", 0, "run once in each period of this length")
	flags.Var(&f.zone, "time-zone", "the `NAME` of the zone that --every counts in, such as Europe/London (default: UTC)")
	flags.DurationVar(&f.timeout, "timeout", 0, "end CMD after this long, with exit status 124")
	flags.DurationVar(&f.grace, "grace", 0, "the time between SIGTERM and SIGKILL for CMD's group (default: the longer of 10s and TTL/10)")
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
	case f.given("every") && f.standBy() == 0 && f.given("held-exit-code") && f.heldStatus != 0:
		return errors.New("with --every and no wait, a lease that is held is a skip with status 0: give --wait a time, or leave out --held-exit-code")
	case f.given("time-zone") && !f.given("every"):
		return errors.New("--time-zone is the zone of --every's periods, and needs --every")
	case f.given("timeout") && f.timeout <= 0:
		return fmt.Errorf("--timeout is %s, and must be more than 0s: leave it out for no limit", f.timeout)
	case f.grace < 0:
		return errors.New("--grace must not be negative")
	}
	return nil
}

// standBy returns how long a run with --every waits for a holder. The default of --wait does not apply.
func (f runFlags) standBy() time.Duration {
	if !f.given("wait") {
		return 0
	}
	return f.wait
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

	child.LossGrace = f.ttl / 10 // a hold ends at least TTL/5 before anyone may take over
	child.Grace = max(leastDefaultGrace, child.LossGrace)
	if f.given("grace") {
		child.Grace = f.grace
	}
	child.Timeout = f.timeout
	child.Signals = signals
	child.Notice = say
	child.Env = a.datastoreForChild()
	j := &job{command: child, ttl: f.ttl}
	if f.every > 0 {
		return a.runOnce(ctx, f, j)
	}

	hold, err := a.acquire(ctx, f)
	if err != nil {
		return beforeTheWork{err}
	}
	j.run(ctx, hold)
	if err := hold.Release(ctx); err != nil {
		j.keepReleasing(ctx, err)
	}
	if a.json && j.notRun == nil {
		_ = writeJSON(os.Stderr, j.result()) // the command's status matters more
	}
	return j.end()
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

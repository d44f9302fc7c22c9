package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/supervise"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/lease"
)

const (
	// exitTimedOut is the status that timeout(1) gives too.
	exitTimedOut = 124
	// longestRelease bounds the tries at a release, counted from the command's end.
	longestRelease = time.Minute
	// promptRelease is how long a repeated release may take without a word, whatever signal has come.
	promptRelease = 2 * time.Second
)

// job is the command that runs under the lease, and what became of it.
type job struct {
	command *supervise.Command
	ttl     time.Duration

	hold    *lease.Hold
	outcome supervise.Result
	notRun  error
	endedAt time.Time
}

type runResult struct {
	Fence    int64 `json:"fence"`
	ExitCode int   `json:"exitCode"`
	Lost     bool  `json:"lost"`
}

// run does not start the command if ctx has ended. After that, signals reach it directly.
func (j *job) run(ctx context.Context, hold *lease.Hold) {
	j.hold = hold
	if j.notRun = pace.Ended(ctx); j.notRun == nil {
		j.command.Env = append(j.command.Env, fenceVariable+"="+strconv.FormatInt(hold.Fence(), 10))
		j.outcome, j.notRun = j.command.Run(hold.Context())
	}
	j.endedAt = time.Now()
}

func (j *job) exitCode() int {
	if j.outcome.TimedOut {
		return exitTimedOut
	}
	return j.outcome.Status
}

// keepReleasing repeats a release that may have failed, since the lease would otherwise block
// everyone for its TTL. A signal makes it give up, and report err if no try has ended since.
func (j *job) keepReleasing(ctx context.Context, err error) {
	deadline := j.endedAt.Add(min(j.ttl, longestRelease))
	trying, stop := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer stop()
	ended := make(chan error, 1) // A try does not end with its context, so it may be left behind.
	go func() { ended <- j.releaseThroughOutage(trying) }()

	select {
	case err = <-ended:
	case <-time.After(promptRelease):
		if left := time.Until(deadline); left > 0 {
			say(fmt.Sprintf("the bucket is failing; trying for up to %s more to release the lease", left.Round(time.Second)))
		}
		select {
		case err = <-ended:
		case <-j.command.Signals:
		case <-trying.Done():
		}
	}
	if err != nil {
		say(fmt.Sprintf("warning: fence %d was not released, and runs out within %s: %v", j.hold.Fence(), j.ttl, err))
	}
}

func (j *job) releaseThroughOutage(ctx context.Context) error {
	for n := 0; ; n++ {
		err := j.hold.Release(ctx)
		if err == nil || !failure.MayPass(err) || pace.Sleep(ctx, failure.Pauses.Delay(n)) != nil {
			return err
		}
	}
}

// result describes a run whose hold has ended.
func (j *job) result() runResult {
	lost := errors.Is(context.Cause(j.hold.Context()), lease.ErrLost)
	return runResult{Fence: j.hold.Fence(), ExitCode: j.exitCode(), Lost: lost}
}

// end says what was done to the command, and returns how this process ends. It comes after the
// release, so that a stderr which nobody reads cannot keep the lease held.
func (j *job) end() error {
	lost := j.result().Lost
	if j.outcome.TimedOut {
		say(fmt.Sprintf("the command was ended, since it ran for longer than --timeout %s", j.command.Timeout))
	}
	if j.outcome.Killed && lost {
		say("warning: some of the command's processes were killed, since they must not outlast the lease")
	} else if j.outcome.Killed {
		say(fmt.Sprintf("warning: some of the command's processes were killed, since they did not end within %s of SIGTERM; --grace allows longer", j.command.Grace))
	}
	switch {
	case lost:
		return exit{status: exitLost, cause: context.Cause(j.hold.Context())}
	case j.notRun != nil:
		return j.notRun
	}
	return exit{status: j.exitCode()}
}

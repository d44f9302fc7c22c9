package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/bucketplane/bucketplane/internal/period"
	"github.com/bucketplane/bucketplane/lease"
)

// periodicResult is what lease run prints with --every.
type periodicResult struct {
	runResult
	Period  string `json:"period"`
	Skipped string `json:"skipped"` // "done", "held", or empty if the command ran
}

// errCommandFailed keeps a period from being marked.
var errCommandFailed = errors.New("the command failed")

// runOnce runs the job unless this period's has been done, or is being done.
func (a *app) runOnce(ctx context.Context, f runFlags, j *job) error {
	now := period.Of(time.Now(), f.every, f.zone.location)
	wait := now.Limit(f.standBy())
	l, err := a.newLease(f, a.announceStandBy(now, wait))
	if err != nil {
		return err
	}
	ran, err := l.RunOrStandBy(ctx, now.Name(), wait, func(_ context.Context, hold *lease.Hold) error {
		j.run(ctx, hold)
		if j.notRun != nil || j.exitCode() != 0 || ctx.Err() != nil { // many programs exit with 0 when they are told to stop
			return errCommandFailed
		}
		return nil
	})
	held, isHeld := errors.AsType[*lease.HeldError](err)
	switch {
	case ran:
		return a.endPeriodicRun(ctx, f, j, now, err)
	case err == nil:
		return a.skip(now, "done", "it has been done for the period "+now.Name())
	case isHeld && ctx.Err() == nil:
		return a.skipHeld(f, now, held.Status)
	}
	return beforeTheWork{err}
}

// announceStandBy returns the lease's OnWait.
func (a *app) announceStandBy(now period.Period, wait time.Duration) func(lease.Status) {
	if wait == 0 {
		return nil
	}
	deadline := time.Now().Add(wait)
	return func(holder lease.Status) {
		left := max(time.Until(deadline), 0).Round(time.Second)
		message := fmt.Sprintf("standing by for up to %s: %s", left, inTheWay(now, holder))
		if a.verbose || now.Follows(holder.AcquiredAt) {
			say(message)
		} else {
			confirm(message) // cron would mail any message
		}
	}
}

// inTheWay describes a holder. Its own clock dates its hold, so its period is known even if the
// hosts' clocks differ.
func inTheWay(now period.Period, holder lease.Status) string {
	if !holder.AcquiredAt.IsZero() && now.Follows(holder.AcquiredAt) {
		return "a holder from an earlier period is in the way: " + describe(holder)
	}
	return "the lease is held: " + describe(holder)
}

// endPeriodicRun follows a run. err is what the lease made of it.
//
// A line without a wait may have been written for an earlier release. So only one with a wait gets
// a status of its own for an interrupted run, and a warning about a run that has succeeded.
func (a *app) endPeriodicRun(ctx context.Context, f runFlags, j *job, now period.Period, err error) error {
	if unrecorded, ok := errors.AsType[*period.UnrecordedError](err); ok {
		say("warning: " + unrecorded.Error())
	}
	if err != nil {
		j.keepReleasing(ctx, err)
	}
	if j.notRun != nil {
		return j.end()
	}

	result, hasWait := j.result(), f.standBy() > 0
	interrupted := result.ExitCode == 0 && errors.Is(err, errCommandFailed)
	switch {
	case interrupted:
		say(fmt.Sprintf("the period %s is not done: the run was interrupted", now.Name()))
	case result.ExitCode != 0 && !a.json: // cron reports no status, and the command may have printed nothing
		say(fmt.Sprintf("the period %s is not done: the run ended with status %d", now.Name(), result.ExitCode))
	case result.ExitCode == 0 && j.outcome.LeftRunning && hasWait:
		say("warning: the command exited with 0 but left processes running, which were sent SIGTERM; if they are part of the job, end its script with wait")
	}
	if a.json {
		_ = writeJSON(os.Stderr, periodicResult{runResult: result, Period: now.Name()}) // the command's status matters more
	}
	end := j.end()
	if interrupted && hasWait && !result.Lost {
		return exit{status: exitFor(ctx, err).status} // which is the signal's
	}
	return end
}

// skipHeld ends a run that has left its period to a holder. That is healthy only if the holder
// has come for the same period, and no failure was asked for.
func (a *app) skipHeld(f runFlags, now period.Period, holder lease.Status) error {
	status := 0
	if f.standBy() > 0 {
		status = f.heldStatus
	}
	if status == 0 && now.Contains(holder.AcquiredAt) {
		return a.skip(now, "held", "the lease is held, so another host is at it")
	}
	if a.json {
		_ = writeJSON(os.Stderr, periodicResult{Period: now.Name(), Skipped: "held"}) // the status matters more
	}
	return exit{status: status, cause: fmt.Errorf("the period %s is not done, and %s", now.Name(), inTheWay(now, holder))}
}

// skip ends a run that is not needed.
func (a *app) skip(now period.Period, skipped, why string) error {
	if a.json {
		return writeJSON(os.Stderr, periodicResult{Period: now.Name(), Skipped: skipped})
	}
	if a.leaseName == "" {
		why += ". All jobs without --name share one lease and skip each other, so give each its own --name"
	}
	if a.verbose {
		say("not run: " + why)
	} else {
		confirm("Not run: " + why + ".") // cron would mail any message
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/lease"
)

// periodicResult is what lease run prints with --every.
type periodicResult struct {
	runResult
	Period  string `json:"period"`
	Skipped string `json:"skipped"` // "done", "held", or empty if the command ran
}

// periodOf names the period that a moment is in, by its start and its length.
func periodOf(now time.Time, every time.Duration) string {
	return now.UTC().Truncate(every).Format(time.RFC3339Nano) + "/" + every.String()
}

// errCommandFailed keeps a period from being marked.
var errCommandFailed = errors.New("the command failed")

// runOnce runs the job unless this period's has been done, or is being done.
func (a *app) runOnce(ctx context.Context, f runFlags, j *job) error {
	l, err := a.newLease(f, nil)
	if err != nil {
		return err
	}
	result := periodicResult{Period: periodOf(time.Now(), f.every)}
	var hold *lease.Hold
	var notRun error
	ran, err := l.RunOnce(ctx, result.Period, func(_ context.Context, granted *lease.Hold) error {
		hold = granted
		if result.ExitCode, notRun = j.run(ctx, hold); notRun != nil || result.ExitCode != 0 || ctx.Err() != nil {
			return errCommandFailed // many programs exit with 0 when they are told to stop
		}
		return nil
	})
	if ran {
		if err != nil && !errors.Is(err, errCommandFailed) && !errors.Is(err, lease.ErrLost) {
			say("warning: " + err.Error()) // the mark or the release, after the command's success
		}
		result.runResult = resultOf(hold, result.ExitCode)
		if a.json && notRun == nil {
			_ = writeJSON(os.Stderr, result) // the command's status matters more
		}
		return endOf(hold, result.runResult, notRun)
	}
	if err != nil {
		return err
	}

	marks, _ := a.datastore.Root().List(ctx, layout.DoneFolder(a.leaseName)) // only to say why
	why := "the lease is held, so another host is at it"
	if result.Skipped = "held"; layout.MarksPeriod(marks, result.Period) {
		result.Skipped, why = "done", "it has been done for the period "+result.Period
	}
	if a.json {
		return writeJSON(os.Stderr, result)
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

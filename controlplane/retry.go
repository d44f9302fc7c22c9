package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/flow"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// request is something to send until it gets a final answer.
type request struct {
	op        string // what the driver is asked for, in the metrics' words
	key       string
	once      bool  // no retries
	upload    int64 // the size of the body
	download  int64 // the likely size of the answer's body, if that is known
	assembles int64 // the size of an object that the service puts together before it answers
	// keepsTurn says that a success leaves the gate only when its stream is closed.
	keepsTurn bool
	send      func(*attempt) error
}

// retry sends r until it succeeds, is refused, or runs out of attempts or time.
// lost reports that some attempt failed in a way that may have applied.
//
// If c has a gate, r waits for its turn, and keeps that through its pauses, so that the
// whole transfer slows down. Its attempts then count only since another request was answered.
func (c *client) retry(ctx context.Context, r request) (lost bool, err error) {
	if err := pace.Ended(ctx); err != nil {
		return false, err
	}
	gate := c.transfer.Gate
	turn, err := gate.Enter(ctx, r.upload+r.download, c.transfer.File)
	if err != nil {
		return false, err
	}
	defer func() {
		if err != nil || !r.keepsTurn {
			turn.Leave()
		}
	}()
	progress, forgiven := gate.Progress(), 0
	for n := 1; ; n++ {
		start := time.Now()
		err := c.try(ctx, r, turn)
		telemetry.Requested(ctx, r.op, time.Since(start), err)
		if err == nil {
			return lost, nil
		}
		if now := gate.Progress(); now != progress && !c.attemptsAreFixed {
			progress = now
			forgiven = n - 1
		}
		outcome := failure.Classify(err).Outcome
		lost = lost || outcome == driver.MayHaveApplied
		switch {
		case ctx.Err() != nil && outcome == driver.NotApplied: // the driver says what it was waiting for
			return lost, fmt.Errorf("%w, after: %w", pace.Ended(ctx), err)
		case ctx.Err() != nil:
			return lost, pace.Ended(ctx)
		case outcome == driver.Refused || r.once:
			return lost, err
		case n-forgiven == c.attempts:
			return lost, fmt.Errorf("gave up after attempt %d: %w", n, err)
		}
		c.noteRetry(ctx, r.op, r.key, n, err)
		ended := pace.Sleep(ctx, failure.Pauses.Delay(n-1))
		if ended == nil {
			ended = turn.Again(ctx)
		}
		if ended != nil {
			return lost, fmt.Errorf("%w, after: %w", ended, err)
		}
	}
}

// slowRequest is how long an attempt takes before a debug log hears of it.
const slowRequest = 2 * time.Second

// patienceFor is how long an attempt at r may go without progress; see Options.AttemptTimeout.
func (c *client) patienceFor(r request) time.Duration {
	const chunk, mostChunks = 256 << 10, 16
	return c.patience * time.Duration(1+min(max(r.upload, r.assembles)/chunk, mostChunks)+r.assembles>>30)
}

func (c *client) try(ctx context.Context, r request, turn *flow.Turn) (err error) {
	a := beginAttempt(ctx, c.patienceFor(r), turn)
	defer func() {
		if !a.kept {
			turn.Report(a.result(err), r.upload)
			a.end()
		}
	}()
	if c.log.Enabled(ctx, slog.LevelDebug) {
		defer time.AfterFunc(slowRequest, func() {
			c.log.DebugContext(ctx, "still waiting for a request", "location", c.url+r.key, "after", slowRequest)
		}).Stop()
	}

	err = r.send(a)
	if err != nil && failure.Classify(err).Unconfirmed {
		if c.answeredLately() {
			return err
		}
		if doubt := c.confirmAbsent(a.ctx, r.key); doubt != nil {
			return a.explain(doubt)
		}
	}
	if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrConflict) {
		return a.explain(err)
	}
	now := time.Now()
	c.answered.Store(&now)
	return err
}

func (c *client) answeredLately() bool {
	last := c.answered.Load()
	return last != nil && time.Since(*last) < time.Minute
}

// confirmAbsent checks a 404 that did not say what is missing. A listing fails
// for a missing bucket and for a wrong endpoint.
func (c *client) confirmAbsent(ctx context.Context, key string) error {
	page, err := c.listPage(ctx, driver.ListOptions{Prefix: key, Limit: 1})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(page.Objects, func(o driver.Attrs) bool { return o.Key == key }) {
		return &driver.Error{Outcome: driver.NotApplied, Message: "the answer was 404, but a listing shows the key"}
	}
	return nil
}

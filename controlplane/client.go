package controlplane

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/flow"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// client is the machinery behind Store and Objects. It takes whole keys.
type client struct {
	*connection
	transfer private.Transfer
}

// gated returns a client that has a gate: that of c, or else a new one.
func (c *client) gated() *client {
	gated := *c
	if gated.transfer.Gate == nil {
		gated.transfer.Gate = flow.NewGate(0)
	}
	return &gated
}

// connection is what the clients of one datastore share.
type connection struct {
	bucket   driver.Bucket
	url      string // ends in a slash
	prefix   string // empty, or ends in a slash
	log      *slog.Logger
	attempts int
	patience time.Duration
	// attemptsAreFixed says that the user chose their number, so that nothing earns more.
	attemptsAreFixed bool

	leastPart int64

	answered atomic.Pointer[time.Time] // when the bucket last proved that it exists
	closed   atomic.Bool
}

// call runs one public operation inside a span, and dresses its failure as an
// *Error. If invalid is not nil, that is the failure and nothing runs.
func (c *client) call(ctx context.Context, op, key string, invalid error, run func(context.Context) error) error {
	ctx, span := otel.Tracer("github.com/bucketplane/bucketplane/controlplane").Start(ctx, "bucketplane."+op)
	defer span.End()
	if span.IsRecording() {
		span.SetAttributes(attribute.String("bucketplane.location", c.url+key))
	}

	err := invalid
	switch {
	case err != nil:
	case c.closed.Load():
		err = &driver.Error{Message: "the datastore is closed", Err: fs.ErrClosed}
	default:
		err = run(ctx)
	}
	if err == nil {
		return nil
	}
	err = c.describe(op, key, err)
	if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrConflict) { // those are answers
		span.SetStatus(codes.Error, err.Error())
	}
	return err
}

func (c *client) describe(op, key string, err error) error {
	return &Error{Op: op, Location: c.url + key, Err: err, Hint: failure.Classify(err).Hint}
}

func (c *client) noteRetry(ctx context.Context, op, key string, attempt int, err error) {
	telemetry.Retried(ctx, op, err)
	trace.SpanFromContext(ctx).AddEvent("retry", trace.WithAttributes(attribute.Int("bucketplane.attempt", attempt)))
	c.log.WarnContext(ctx, failure.RetryMessage, "location", c.url+key, "attempt", attempt, "error", err.Error())
}

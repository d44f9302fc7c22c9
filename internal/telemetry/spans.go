// Package telemetry reports to OpenTelemetry's global providers. No key, path, name or holder
// is ever a metric's attribute. docs/monitoring.md lists what is reported.
package telemetry

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
)

const scope = "github.com/bucketplane/bucketplane"

// Span starts the span "bucketplane.<name>". Call end with the operation's error.
func Span(ctx context.Context, name string) (_ context.Context, end func(error)) {
	ctx, span := otel.Tracer(scope).Start(ctx, "bucketplane."+name)
	return ctx, func(err error) {
		if err != nil && span.IsRecording() {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

// afterAppend calls stop when an append has returned.
type afterAppend struct {
	trace.SpanProcessor
	stop func()
}

func (a afterAppend) OnEnd(span trace.ReadOnlySpan) {
	if span.Name() == "bucketplane.log.append" {
		a.stop()
	}
}

func TestTheExampleClosesCleanlyAfterASignal(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	otel.SetTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(afterAppend{tracetest.NewSpanRecorder(), stop})))
	require.NoError(t, run(ctx))
	require.Error(t, ctx.Err(), "the signal never came")
}

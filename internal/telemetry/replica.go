package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// ReplicaStands records where a node is. It also makes the series that alerts rest on exist
// before anything has happened to them.
func ReplicaStands(ctx context.Context, applied int64, behind time.Duration) {
	i := current()
	i.replicaApplied.Record(ctx, applied)
	i.replicaBehind.Record(ctx, behind.Seconds())
	i.replicasLeading.Add(ctx, 0)
	i.replicaSnapshots.Add(ctx, 0, metric.WithAttributes(attribute.String("outcome", "failed")))
}

// ReplicaLeads records that a node takes commands. Call ended, once, when it no longer does.
func ReplicaLeads(ctx context.Context) (ended func()) {
	i := current()
	i.replicasLeading.Add(ctx, 1)
	return func() { i.replicasLeading.Add(ctx, -1) }
}

// ReplicaProposed records a call of Propose or ProposeOnce.
func ReplicaProposed(ctx context.Context, err error) {
	countWrite(ctx, current().replicaProposals, err)
}

// ReplicaCompacted records a snapshot that was stored, or was not.
func ReplicaCompacted(ctx context.Context, err error) {
	outcome := "ok"
	if err != nil {
		outcome = "failed"
	}
	current().replicaSnapshots.Add(ctx, 1, metric.WithAttributes(attribute.String("outcome", outcome)))
}

// ReplicaRestored records that a node has loaded a snapshot.
func ReplicaRestored(ctx context.Context) { current().replicaRestores.Add(ctx, 1) }

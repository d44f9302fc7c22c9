package telemetry

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
)

// instruments are one provider's.
type instruments struct {
	provider metric.MeterProvider

	requests, retries metric.Int64Counter
	requestDuration   metric.Float64Histogram

	leasesHeld             metric.Int64UpDownCounter
	fence                  metric.Int64Gauge
	failedRenewals, losses metric.Int64Counter

	appends                  metric.Int64Counter
	batchEntries, batchBytes metric.Int64Histogram

	replicasLeading                                     metric.Int64UpDownCounter
	replicaApplied                                      metric.Int64Gauge
	replicaBehind                                       metric.Float64Gauge
	replicaProposals, replicaSnapshots, replicaRestores metric.Int64Counter

	syncFiles, syncBytes, syncConflicts metric.Int64Counter
	syncSucceeded                       metric.Int64Gauge
	// syncAnnounced has a *sync.Once for each direction, which gives syncSucceeded its first value.
	syncAnnounced sync.Map
}

var made atomic.Pointer[instruments]

// current returns the instruments of the global provider, which a program may replace.
func current() *instruments {
	provider := otel.GetMeterProvider()
	if i := made.Load(); i != nil && i.provider == provider {
		return i
	}
	i := newInstruments(provider)
	made.Store(i)
	return i
}

func newInstruments(provider metric.MeterProvider) *instruments {
	m := provider.Meter(scope)
	counter := func(name, unit, description string) metric.Int64Counter {
		return usable(m.Int64Counter("bucketplane."+name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	gauge := func(name, unit, description string) metric.Int64Gauge {
		return usable(m.Int64Gauge("bucketplane."+name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	sizes := func(name, unit, description string, bounds ...float64) metric.Int64Histogram {
		return usable(m.Int64Histogram("bucketplane."+name, metric.WithUnit(unit), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(bounds...)))
	}
	return &instruments{
		provider: provider,

		requests: counter("requests", "{request}", "Requests to the bucket, retries included."),
		retries:  counter("retries", "{request}", "Failed requests that were sent again."),
		requestDuration: usable(m.Float64Histogram("bucketplane.request.duration", metric.WithUnit("s"), metric.WithDescription("How long each request took."),
			metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30))),

		leasesHeld:     usable(m.Int64UpDownCounter("bucketplane.lease.held", metric.WithUnit("{lease}"), metric.WithDescription("Leases that this process holds."))),
		fence:          gauge("lease.fence", "{fence}", "The fence of the latest grant."),
		failedRenewals: counter("lease.failed_renewals", "{renewal}", "Renewals that failed."),
		losses:         counter("lease.losses", "{hold}", "Holds that ended against their holder's will."),

		appends:      counter("log.appends", "{append}", "Calls of Append."),
		batchEntries: sizes("log.batch.entries", "{entry}", "Entries in each committed batch.", 1, 4, 16, 64, 256, 1024, 4096),
		batchBytes:   sizes("log.batch.size", "By", "The size of each committed batch.", 1<<10, 16<<10, 256<<10, 1<<20, 8<<20),

		replicasLeading:  usable(m.Int64UpDownCounter("bucketplane.replica.leading", metric.WithUnit("{node}"), metric.WithDescription("Nodes of this process that take commands."))),
		replicaApplied:   gauge("replica.applied", "{entry}", "The index of the last entry that a node has applied."),
		replicaBehind:    usable(m.Float64Gauge("bucketplane.replica.behind", metric.WithUnit("s"), metric.WithDescription("The most that a node has lately been behind the leader."))),
		replicaProposals: counter("replica.proposals", "{command}", "Calls of Propose and ProposeOnce."),
		replicaSnapshots: counter("replica.snapshots", "{snapshot}", "Snapshots that a leader stored, or failed to."),
		replicaRestores:  counter("replica.restores", "{snapshot}", "Snapshots that a node restored."),

		syncFiles:     counter("sync.files", "{file}", "Files that a sync copied or deleted."),
		syncBytes:     counter("sync.bytes", "By", "Bytes that a sync copied."),
		syncConflicts: counter("sync.conflicts", "{file}", "Conflicts that a sync reported."),
		syncSucceeded: gauge("sync.last_success", "s", "When a sync last succeeded, in Unix time; 0 if none has."),
	}
}

// usable passes an instrument on. One that comes with an error still works, or does nothing.
func usable[I any](instrument I, err error) I {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

// outcomeOf names a request's result.
func outcomeOf(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, driver.ErrNotFound):
		return "not_found"
	case errors.Is(err, driver.ErrConflict):
		return "conflict"
	case errors.Is(err, driver.ErrAccessDenied):
		return "denied"
	case errors.Is(err, context.Canceled):
		return "canceled"
	}
	return map[driver.Outcome]string{driver.MayHaveApplied: "no_answer", driver.NotApplied: "turned_away", driver.Refused: "refused"}[failure.Classify(err).Outcome]
}

func byRequest(operation string, err error) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("operation", operation), attribute.String("outcome", outcomeOf(err)))
}

// Requested records one attempt at a request. With no provider it allocates nothing.
func Requested(ctx context.Context, operation string, took time.Duration, err error) {
	if i := current(); i.requests.Enabled(ctx) || i.requestDuration.Enabled(ctx) {
		attributes := byRequest(operation, err)
		i.requests.Add(ctx, 1, attributes)
		i.requestDuration.Record(ctx, took.Seconds(), attributes)
	}
}

// Retried records that a request which failed with err is sent again.
func Retried(ctx context.Context, operation string, err error) {
	current().retries.Add(ctx, 1, byRequest(operation, err))
}

// Lease reports on one lease. Its value is the attribute that tells the kinds apart.
type Lease string

// The kinds of lease.
const (
	WriterLease Lease = "writer"
	NamedLease  Lease = "named"
)

func (l Lease) attributes() metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("lease", string(l)))
}

// Announce makes the lease's series exist. An alert does not fire on a series that is absent, and
// a counter that first appears at 1 has not been seen to rise.
func (l Lease) Announce(ctx context.Context) {
	i := current()
	i.leasesHeld.Add(ctx, 0, l.attributes())
	i.losses.Add(ctx, 0, l.attributes())
	i.failedRenewals.Add(ctx, 0, l.attributes())
}

// Granted records a grant. Call ended, once, when the hold ends.
func (l Lease) Granted(ctx context.Context, fence int64) (ended func(lost bool)) {
	l.Announce(ctx)
	i := current()
	i.leasesHeld.Add(ctx, 1, l.attributes())
	i.fence.Record(ctx, fence, l.attributes())
	return func(lost bool) {
		i.leasesHeld.Add(ctx, -1, l.attributes())
		if lost {
			i.losses.Add(ctx, 1, l.attributes())
		}
	}
}

// RenewalFailed records one.
func (l Lease) RenewalFailed(ctx context.Context) {
	current().failedRenewals.Add(ctx, 1, l.attributes())
}

// LogAppended records a call of Append.
func LogAppended(ctx context.Context, err error) { countWrite(ctx, current().appends, err) }

// countWrite counts a call that has succeeded, has failed, or may have done either.
func countWrite(ctx context.Context, counter metric.Int64Counter, err error) {
	outcome := "failed"
	switch {
	case !counter.Enabled(ctx):
		return
	case err == nil:
		outcome = "ok"
	case errors.Is(err, driver.ErrOutcomeUnknown):
		outcome = "unknown"
	}
	counter.Add(ctx, 1, metric.WithAttributes(attribute.String("outcome", outcome)))
}

// LogCommitted records a batch.
func LogCommitted(ctx context.Context, entries int64, size int) {
	i := current()
	i.batchEntries.Record(ctx, entries)
	i.batchBytes.Record(ctx, int64(size))
}

// AnnounceSync makes the time of a direction's last success exist, as 0 until there is one, so that
// an alert on its age also fires for a sync that has never succeeded. Call it as a sync begins.
func AnnounceSync(ctx context.Context, direction string) {
	i := current()
	once, _ := i.syncAnnounced.LoadOrStore(direction, new(sync.Once))
	once.(*sync.Once).Do(func() {
		i.syncSucceeded.Record(ctx, 0, metric.WithAttributes(attribute.String("direction", direction)))
	})
}

// Sync is what one pull or push did.
type Sync struct {
	Direction                  string // "pull" or "push"
	Copied, Deleted, Conflicts int
	Bytes                      int64
	Succeeded                  bool
}

// Record reports it.
func (s Sync) Record(ctx context.Context) {
	i, direction := current(), attribute.String("direction", s.Direction)
	i.syncFiles.Add(ctx, int64(s.Copied), metric.WithAttributes(direction, attribute.String("change", "copied")))
	i.syncFiles.Add(ctx, int64(s.Deleted), metric.WithAttributes(direction, attribute.String("change", "deleted")))
	i.syncBytes.Add(ctx, s.Bytes, metric.WithAttributes(direction))
	i.syncConflicts.Add(ctx, int64(s.Conflicts), metric.WithAttributes(direction))
	if s.Succeeded {
		i.syncSucceeded.Record(ctx, time.Now().Unix(), metric.WithAttributes(direction))
	}
}

package telemetry_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/telemetry"
	"github.com/bucketplane/bucketplane/lease"
)

// This runs first, before any provider has been set.
func TestARequestAllocatesNothingWithNoProvider(t *testing.T) {
	require.Zero(t, testing.AllocsPerRun(100, func() { telemetry.Requested(t.Context(), "read", time.Second, nil) }))
}

// sums returns the value of each series, and a zero for each metric.
func sums(t *testing.T, reader *metric.ManualReader) map[string]int64 {
	var all metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(context.Background(), &all))
	require.NotContains(t, fmt.Sprint(all), "private")
	require.NotEmpty(t, all.ScopeMetrics, "there is no series")
	found := map[string]int64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		}
		found[m.Name] = 0
		for _, p := range points {
			found[m.Name+" "+p.Attributes.Encoded(attribute.DefaultEncoder())] = p.Value
		}
	}
	return found
}

func TestALeaseAndALogAreMeasuredAndTracedWithoutTheirNames(t *testing.T) {
	reader, spans := metric.NewManualReader(), tracetest.NewSpanRecorder()
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))

	synctest.Test(t, func(t *testing.T) {
		process := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{})
		process.Inject(faultstore.Rule{Op: faultstore.List, Times: 1, Fault: faultstore.Throttle()})
		l, _ := lease.New(process.Provider(), lease.Options{Name: "private", Holder: "private"})
		log, _ := commitlog.New(process.Provider(), "private", commitlog.Options{})
		require.ErrorIs(t, l.Run(t.Context(), func(ctx context.Context, hold *lease.Hold) error {
			w, err := log.Open(ctx, hold.Fence())
			require.NoError(t, err)
			_, err = w.Append(ctx, []byte("private"))
			assert.EqualValues(t, 1, sums(t, reader)["bucketplane.lease.held lease=named"])
			process.Inject(faultstore.Rule{Fault: faultstore.Deny()})
			<-ctx.Done()
			return err
		}), lease.ErrLost)
	})

	found := sums(t, reader)
	assert.Subset(t, found, map[string]int64{
		"bucketplane.requests operation=list,outcome=turned_away": 1, "bucketplane.retries operation=list,outcome=turned_away": 1,
		"bucketplane.request.duration": 0, "bucketplane.log.batch.entries": 0, "bucketplane.log.appends outcome=ok": 1,
		"bucketplane.lease.held lease=named": 0, "bucketplane.lease.fence lease=named": 1, "bucketplane.lease.losses lease=named": 1,
	})
	assert.Positive(t, found["bucketplane.lease.failed_renewals lease=named"])
	var names []string
	for _, span := range spans.Ended() {
		names = append(names, span.Name())
	}
	assert.Subset(t, names, []string{"bucketplane.lease.acquire", "bucketplane.lease.renew", "bucketplane.log.open", "bucketplane.log.append"})
}

func TestALeasesSeriesAreThereBeforeAnyGrant(t *testing.T) {
	want := map[string]int64{"bucketplane.lease.held lease=writer": 0, "bucketplane.lease.losses lease=writer": 0, "bucketplane.lease.failed_renewals lease=writer": 0}
	process := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{})
	process.Inject(faultstore.Rule{Fault: faultstore.Deny()})

	reader := newProvider()
	l, err := lease.New(process.Provider(), lease.Options{})
	require.NoError(t, err)
	assert.Subset(t, sums(t, reader), want)

	reader = newProvider() // as in a program that sets its provider after it has made the lease
	_, err = l.Acquire(t.Context())
	require.ErrorIs(t, err, controlplane.ErrAccessDenied)
	assert.Subset(t, sums(t, reader), want)
}

func TestASyncsLastSuccessIsZeroUntilThereIsOneAndIsThenKept(t *testing.T) {
	const series = "bucketplane.sync.last_success direction=pull"
	reader := newProvider()
	telemetry.AnnounceSync(t.Context(), "pull")
	assert.Subset(t, sums(t, reader), map[string]int64{series: 0})

	telemetry.Sync{Direction: "pull", Succeeded: true}.Record(t.Context())
	telemetry.AnnounceSync(t.Context(), "pull")
	assert.Positive(t, sums(t, reader)[series])
}

func newProvider() *metric.ManualReader {
	reader := metric.NewManualReader()
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))
	return reader
}

func TestTheDocsListEveryMetric(t *testing.T) {
	source, err := os.ReadFile("metrics.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	names := regexp.MustCompile(`(?:counter|gauge|sizes|Histogram|Counter|Gauge)\("(?:bucketplane\.)?([a-z_.]+)",`).FindAllStringSubmatch(string(source), -1)
	require.Len(t, names, 20)
	for _, name := range names {
		assert.Contains(t, string(page), "`bucketplane."+name[1]+"`")
	}
}

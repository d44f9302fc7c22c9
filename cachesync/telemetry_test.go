package cachesync_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// The providers are global, so this test runs alone.
func TestPullsAndPushesAreTracedAndCounted(t *testing.T) {
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"deleted": "1", "contested": "2"})
	reader, spans := sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	t.Cleanup(func() {
		otel.SetMeterProvider(metricnoop.NewMeterProvider())
		otel.SetTracerProvider(tracenoop.NewTracerProvider())
	})

	_, err := a.remove("deleted").write(files{"new": "333", "contested": "aa"}).Push(t.Context(), dryRun)
	require.NoError(t, err)
	a.push()
	_, err = b.write(files{"contested": "b"}).Pull(t.Context(), plainly)
	require.ErrorIs(t, err, controlplane.ErrConflict)
	b.restore(cachesync.RestoreOptions{FromTrash: true})

	var ended []string
	for _, span := range spans.Ended() {
		if !span.Parent().IsValid() {
			ended = append(ended, span.Name()+" "+span.Status().Code.String())
		}
	}
	require.Equal(t, []string{"bucketplane.sync.push Unset", "bucketplane.sync.push Unset", "bucketplane.sync.pull Error", "bucketplane.sync.restore Unset", "bucketplane.sync.restore Unset"}, ended)

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	sums, succeeded := map[string]int64{}, map[string]bool{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				if point.Attributes.HasValue("direction") {
					sums[m.Name+" "+point.Attributes.Encoded(attribute.DefaultEncoder())] = point.Value
				}
			}
		case metricdata.Gauge[int64]:
			for _, point := range data.DataPoints {
				succeeded[m.Name+" "+point.Attributes.Encoded(attribute.DefaultEncoder())] = point.Value > 0
			}
		}
	}
	require.Equal(t, map[string]int64{
		"bucketplane.sync.files change=copied,direction=push": 2, "bucketplane.sync.files change=deleted,direction=push": 1,
		"bucketplane.sync.files change=copied,direction=pull": 1, "bucketplane.sync.files change=deleted,direction=pull": 1,
		"bucketplane.sync.bytes direction=push": 5, "bucketplane.sync.conflicts direction=push": 0,
		"bucketplane.sync.bytes direction=pull": 3, "bucketplane.sync.conflicts direction=pull": 1,
	}, sums)
	require.Equal(t, map[string]bool{"bucketplane.sync.last_success direction=push": true, "bucketplane.sync.last_success direction=pull": false}, succeeded)
}

package replica_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/bucketplane/bucketplane/replica"
)

// watchMetrics returns the way to get a series' value, by its name and attributes. It is -1 for
// one that is absent.
func (w *world) watchMetrics() func(string) float64 {
	reader := metric.NewManualReader()
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))
	w.Cleanup(func() { otel.SetMeterProvider(noop.NewMeterProvider()) })
	return func(series string) float64 {
		var collected metricdata.ResourceMetrics
		require.NoError(w, reader.Collect(w.Context(), &collected))
		values := map[string]float64{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					values[m.Name+"{"+point.Attributes.Encoded(attribute.DefaultEncoder())+"}"] = float64(point.Value)
				}
			case metricdata.Gauge[int64]:
				values[m.Name] = float64(data.DataPoints[0].Value)
			case metricdata.Gauge[float64]:
				values[m.Name] = data.DataPoints[0].Value
			}
		}
		if value, present := values["bucketplane.replica."+series]; present {
			return value
		}
		return -1
	}
}

func TestMetricsTellWhoLeadsAndHowFarAHostIsBehind(t *testing.T) {
	simulated(t, func(w *world) {
		valueOf := w.watchMetrics()
		leader := w.leader("a:1")
		leader.say("a b")
		require.EqualValues(w, 1, valueOf("leading{}"))
		require.EqualValues(w, 2, valueOf("proposals{outcome=ok}"))
		require.EqualValues(w, 0, valueOf("snapshots{outcome=failed}"))
		_ = leader.end() // it was cancelled
		require.EqualValues(w, 0, valueOf("leading{}"))

		time.Sleep(24 * time.Hour)
		slow := w.prepare(replica.Options{ReadOnly: true})
		slow.machine.hook = func(string) error { time.Sleep(time.Minute); return nil }
		slow.start()
		time.Sleep(91 * time.Second)
		require.EqualValues(w, 1, valueOf("applied"))
		require.InDelta(w, 90, valueOf("behind"), 1)
		time.Sleep(time.Minute)
		require.EqualValues(w, 0, valueOf("behind"))

		heal := slow.cutOff("", "/logs/")
		time.Sleep(time.Minute)
		require.InDelta(w, 57, valueOf("behind"), 4)
		heal()
		time.Sleep(15 * time.Second)
		require.EqualValues(w, 0, valueOf("behind"))
	})
}

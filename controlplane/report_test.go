package controlplane_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/api/googleapi"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAnErrorKeepsTheSDKsAndNamesThePermission(t *testing.T) {
	permissions := map[rig.Kind]map[rig.Op]string{
		rig.S3:  {rig.Read: "s3:GetObject", rig.Write: "s3:PutObject", rig.Delete: "s3:DeleteObject", rig.List: "s3:ListBucket"},
		rig.GCS: {rig.Read: "objects.get", rig.Write: "objects.create", rig.Delete: "objects.delete", rig.List: "objects.list"},
	}
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Script((*rig.Exchange).Deny)
		d := p.Open(t)
		for _, call := range fiveCalls {
			err := call.do(t.Context(), d.Root(), "k")
			require.Len(t, p.Calls(), 1, "a refusal is not retried")
			var ours *controlplane.Error
			require.ErrorAs(t, err, &ours)
			require.Equal(t, d.Location()+"/_control/k", ours.Location)
			require.Contains(t, ours.Hint, permissions[p.Kind][call.op])
			if p.Kind == rig.S3 {
				require.ErrorAs(t, err, new(smithy.APIError), call.name)
			} else {
				require.ErrorAs(t, err, new(*googleapi.Error), call.name)
			}
		}
	})
}

func TestAServersWordsCannotSteerATerminalOrFloodIt(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Script(failure(400, "Bad", "one\ntwo\u202e"+strings.Repeat("x", 5000)))
		_, err := p.Open(t).Root().Get(t.Context(), "k")
		require.ErrorContains(t, err, `one\ntwo\u202e`)
		require.Less(t, len(err.Error()), 1000)
	})
}

func TestRetriesAreLoggedAndCallsAreTracedWithoutTheirBytes(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		recorder := tracetest.NewSpanRecorder()
		otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
		defer otel.SetTracerProvider(noop.NewTracerProvider())
		var log bytes.Buffer
		p := site.Proxy(t)
		d := p.OpenWith(t, controlplane.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})

		p.Fault(1, rig.Write, "k", serverFault)
		require.NoError(t, d.Root().Put(t.Context(), "k", []byte(payload)))
		_, err := d.Root().Get(t.Context(), "missing")
		require.ErrorIs(t, err, controlplane.ErrNotFound)
		p.Script((*rig.Exchange).Deny)
		require.Error(t, d.Root().Delete(t.Context(), "k"))

		require.Equal(t, 1, strings.Count(log.String(), "\n"))
		require.Contains(t, log.String(), "location="+d.Location()+"/_control/k attempt=1")
		type summary struct {
			name    string
			status  codes.Code
			retries int
		}
		var spans []summary
		shown := log.String()
		for _, span := range recorder.Ended() {
			shown += fmt.Sprint(span.Attributes(), span.Events(), span.Status())
			if strings.HasPrefix(span.Name(), "bucketplane.") {
				spans = append(spans, summary{span.Name(), span.Status().Code, len(span.Events())})
				require.Contains(t, span.Attributes()[0].Value.AsString(), d.Location())
			}
		}
		require.Equal(t, []summary{{"bucketplane.put", codes.Unset, 1}, {"bucketplane.get", codes.Unset, 0}, {"bucketplane.delete", codes.Error, 0}}, spans)
		require.NotContains(t, shown, payload)
		require.NotContains(t, shown, rig.Secret)
	})
}

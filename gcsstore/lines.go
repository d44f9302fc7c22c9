package gcsstore

import (
	"net/http"

	"github.com/bucketplane/bucketplane/internal/cloud"
)

// lines are a driver's connections. HTTP/2 carries all requests over one, so there the ranges of
// a download would share its speed, and a lease's renewal would queue behind an upload's bytes.
// Ranges and chunks therefore go over HTTP/1.1, with a connection each.
type lines struct{ shared, bulk *http.Transport }

func newLines() lines {
	shared := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		shared = standard.Clone()
	}
	cloud.Tune(shared)

	bulk := shared.Clone()
	bulk.Protocols = new(http.Protocols)
	bulk.TLSNextProto = nil
	bulk.Protocols.SetHTTP1(true)
	if bulk.TLSClientConfig != nil {
		bulk.TLSClientConfig.NextProtos = nil // or it would still offer HTTP/2
	}
	return lines{shared, bulk}
}

func (l lines) RoundTrip(r *http.Request) (*http.Response, error) {
	if x, ok := r.Context().Value(exchangeKey{}).(*exchange); ok && x.bulk {
		return l.bulk.RoundTrip(r)
	}
	return l.shared.RoundTrip(r)
}

func (l lines) CloseIdleConnections() {
	l.shared.CloseIdleConnections()
	l.bulk.CloseIdleConnections()
}

package rig

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy stands between the real SDKs and an emulator. It counts requests, and
// runs a script on each. Its Site is the same datastore, reached through it.
type Proxy struct {
	*Site
	upstream    string
	transport   *http.Transport
	closing     context.Context
	connections atomic.Int64

	mu     sync.Mutex
	script func(*Exchange)
	calls  []Call
}

// Proxy starts a proxy in front of an emulator, until the test ends.
func (s *Site) Proxy(t testing.TB) *Proxy {
	t.Helper()
	closing, stop := context.WithCancel(context.Background())
	via := *s
	p := &Proxy{Site: &via, upstream: s.Endpoint, closing: closing,
		transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true, IdleConnTimeout: idleLimit}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			p.connections.Add(1)
		}
	}
	server.Start()
	via.Endpoint = server.URL
	t.Cleanup(func() {
		stop()
		server.CloseClientConnections()
		server.Close()
		p.transport.CloseIdleConnections()
	})
	return p
}

// Script sets what happens to each request from now on; nil removes it. It runs
// concurrently. A request that it leaves unanswered is forwarded.
func (p *Proxy) Script(script func(*Exchange)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.script = script
}

// Fault runs fault on the next n requests that match, and forwards the rest.
// It replaces the script.
func (p *Proxy) Fault(n int, op Op, keyPart string, fault func(*Exchange)) {
	var seen atomic.Int64
	p.Script(func(x *Exchange) {
		if x.Is(op, keyPart) && seen.Add(1) <= int64(n) {
			fault(x)
		}
	})
}

// Forever is a count for [Proxy.Fault] that no test reaches.
const Forever = 1 << 30

// Calls returns the requests that arrived since it was last called.
func (p *Proxy) Calls() []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := slices.Clone(p.calls)
	p.calls = nil
	return calls
}

// Connections returns how many connections clients have opened.
func (p *Proxy) Connections() int { return int(p.connections.Load()) }

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	x := &Exchange{Call: p.recognise(r), Request: r, Body: body, proxy: p, w: w}
	p.mu.Lock()
	p.calls = append(p.calls, x.Call)
	script := p.script
	p.mu.Unlock()
	if script != nil {
		script(x)
	}
	if !x.answered {
		x.Send(x.Forward())
	}
}

package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"time"
)

// forwardedHeader marks a request that a node has passed on, so that it is never passed on again.
const forwardedHeader = "Bucketplane-Forwarded"

// Forward returns a handler that gives GET and HEAD to next on this host, and any other request to
// next on the leader, at its [Options.Address]. So clients may use any host. Wrap the outermost
// handler, since the leader gets the request's path as this one does.
//
// A request is sent to the leader once at most. It gets 503, with Retry-After, if it has reached
// no leader: none is known, it cannot be connected to, or the request was forwarded to a node that
// does not lead. It gets 502 if it may have been carried out: the connection has failed, or the
// leader has not answered one TTL after it was replaced.
func (n *Node) Forward(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.mu.Lock()
		leads := n.term != nil && n.stopped == nil
		leader := n.holder
		known := leader.known && leader.address != "" && n.stopped == nil
		n.mu.Unlock()
		switch {
		case r.Method == http.MethodGet || r.Method == http.MethodHead || leads:
			next.ServeHTTP(w, r)
		case r.Header.Get(forwardedHeader) != "":
			unavailable(w, "the leader is changing")
		case !known:
			unavailable(w, "no leader is known, or it has no address")
		default:
			n.passOn(w, r, leader)
		}
	})
}

func unavailable(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, why+": try again", http.StatusServiceUnavailable)
}

func (n *Node) passOn(w http.ResponseWriter, r *http.Request, leader holder) {
	warn := func(err error) {
		leader.unreachable.Do(func() {
			n.logger.WarnContext(r.Context(), "cannot forward requests to the leader", "replica", n.name, "error", err.Error())
		})
	}
	target, err := parseAddress(leader.address)
	if err != nil {
		warn(fmt.Errorf("its address %w", err))
		unavailable(w, "the leader's address cannot be used")
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(leader.answering, cancel)()

	proxy := httputil.ReverseProxy{
		Transport: n.transports.forRequest(r),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
			// The leader should see the request as it would have, had it come there first.
			r.Out.Host = r.In.Host
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, given := r.In.Header[name]; given {
					r.Out.Header[name] = values
				}
			}
			r.Out.Header.Set(forwardedHeader, "1")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if r.Context().Err() == nil {
				warn(err)
			}
			if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
				unavailable(w, "the leader cannot be reached")
				return
			}
			http.Error(w, "the connection to the leader failed, and the request may have been carried out", http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// transports carry the requests between hosts, and use no proxy.
type transports struct{ pooled, singleUse *http.Transport }

func newTransports() transports {
	pooled := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
	}
	singleUse := pooled.Clone()
	singleUse.DisableKeepAlives = true
	return transports{pooled, singleUse}
}

// forRequest gives a request with no body a connection of its own. If a used one breaks, net/http
// sends some such requests again by itself, such as one with an Idempotency-Key.
func (t transports) forRequest(r *http.Request) http.RoundTripper {
	if r.ContentLength == 0 {
		return t.singleUse
	}
	return t.pooled
}

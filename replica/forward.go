package replica

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// forwardedHeader marks a request that a node has passed on, so that it is never passed on again.
const forwardedHeader = "Bucketplane-Forwarded"

// Forward returns a handler that gives GET and HEAD to next on this host, and any other request to
// next on the leader, at its [Options.Address]. So clients may use any host. Wrap the outermost
// handler, since the leader gets the request's path as this one does.
//
// It answers 503 with Retry-After if the request has reached no leader: none is known, it cannot
// be connected to, or the request was forwarded to a node that does not lead. It answers 502 if
// the connection to the leader fails later, so that the request may have been carried out.
func (n *Node) Forward(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status := n.Status()
		switch {
		case r.Method == http.MethodGet || r.Method == http.MethodHead || status.Leader:
			next.ServeHTTP(w, r)
		case r.Header.Get(forwardedHeader) != "":
			unavailable(w, "the leader is changing")
		case status.LeaderAddress == "":
			unavailable(w, "no leader is known, or it has no address")
		default:
			n.passOn(w, r, status.LeaderAddress)
		}
	})
}

func unavailable(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, why+": try again", http.StatusServiceUnavailable)
}

func (n *Node) passOn(w http.ResponseWriter, r *http.Request, address string) {
	leader, err := parseAddress(address)
	if err != nil {
		n.logger.WarnContext(r.Context(), "the leader's address cannot be used", "replica", n.name, "error", err.Error())
		unavailable(w, "the leader's address cannot be used")
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: n.transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(leader)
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
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				n.logger.WarnContext(r.Context(), "could not forward a request to the leader", "replica", n.name, "error", err.Error())
			}
			if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
				unavailable(w, "the leader cannot be reached")
				return
			}
			http.Error(w, "the connection to the leader failed, and the request may have been carried out", http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r)
}

// newTransport returns one for the requests between hosts, which use no proxy.
func newTransport() *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
	}
}

// parseAddress reads an [Options.Address]. Its error is the rest of a sentence about that, and
// does not repeat one that may hold a password.
func parseAddress(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	switch {
	case err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https"):
		return nil, errors.New("must be host:port, or an http or https URL")
	case parsed.User != nil || parsed.RawQuery != "":
		return nil, errors.New("must have no user, password or query, since it is stored in the bucket")
	}
	if ip, _ := netip.ParseAddr(parsed.Hostname()); parsed.Hostname() == "" || ip.IsUnspecified() {
		return nil, fmt.Errorf("is %q, which names no host: give one that the other hosts can reach", parsed.Host)
	}
	return parsed, nil
}

package gcsstore

import (
	"errors"
	"net/http"

	"github.com/bucketplane/bucketplane/internal/failure"
)

// departure stands below the credentials, and notes that a request has got past them.
type departure struct{ next http.RoundTripper }

func (d departure) RoundTrip(r *http.Request) (*http.Response, error) {
	if x, ok := r.Context().Value(exchangeKey{}).(*exchange); ok {
		x.awaitingToken.Store(false)
	}
	if err := r.Context().Err(); err != nil { // its caller may have been told that it was not sent
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, err
	}
	return d.next.RoundTrip(r)
}

// interruptible returns as soon as a request's context ends. The libraries that add
// credentials do not: they wait for a lock, or for a source that takes no context.
type interruptible struct {
	next http.RoundTripper
	// departs says that next has a departure below it, so that a request which never got
	// that far is known not to have been sent.
	departs bool
	// refused, if set, is called when the credentials have been turned down.
	refused func()
}

func (t interruptible) RoundTrip(r *http.Request) (*http.Response, error) {
	x, ok := r.Context().Value(exchangeKey{}).(*exchange)
	if !ok {
		x = &exchange{}
	}
	x.awaitingToken.Store(ok && t.departs)
	reply, err := t.wait(r)
	if err != nil {
		// It is classified here, because the SDK would put its whole text into a span.
		if status, _, _ := tokenReply(err); status != 0 || x.awaitingToken.Load() {
			err = tokenFailure(err)
		}
	}
	if t.refused != nil && (errors.Is(err, failure.ErrCredentials) || (err == nil && reply.StatusCode == http.StatusUnauthorized)) {
		t.refused()
	}
	return reply, err
}

func (t interruptible) wait(r *http.Request) (*http.Response, error) {
	type result struct {
		reply *http.Response
		err   error
	}
	results := make(chan result)
	go func() {
		reply, err := t.next.RoundTrip(r)
		select {
		case results <- result{reply, err}:
		case <-r.Context().Done():
			if err == nil {
				_ = reply.Body.Close()
			}
		}
	}()
	select {
	case got := <-results:
		return got.reply, got.err
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

package cloud

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/text"
)

// Status classifies an error answer by its HTTP status alone. A driver refines
// the result with what its service says. detail is the service's own words.
func Status(status int, detail string, cause error) *driver.Error {
	failure := &driver.Error{Outcome: driver.Refused, Message: fmt.Sprintf("HTTP %d", status), Err: cause}
	if status != http.StatusNotFound && status != http.StatusPreconditionFailed { // those are everyday answers, about a key
		detail = hideSecrets(detail)
	}
	if detail != "" {
		failure.Message += " " + text.Excerpt(detail)
	}
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		failure.Sentinel = driver.ErrAccessDenied
	case status == http.StatusNotFound:
		failure.Sentinel = driver.ErrNotFound
		failure.Unconfirmed = true
	case status == http.StatusPreconditionFailed:
		failure.Sentinel = driver.ErrConflict
	case status == http.StatusConflict:
		failure.Outcome = driver.NotApplied
		failure.Err = keyIsBusy(cause)
	case status == http.StatusTooManyRequests:
		failure.Outcome = driver.NotApplied
	case status == http.StatusRequestEntityTooLarge:
		failure.Sentinel = driver.ErrTooLarge
	case status == http.StatusNotImplemented:
		failure.Sentinel = driver.ErrUnsupported
		failure.Hint = "The service does not implement this request. A lease and a sync need conditional writes."
	case status == http.StatusRequestTimeout || status >= 499 || status < 300: // the last is a success that broke off
		failure.Outcome = driver.MayHaveApplied
	}
	return failure
}

func keyIsBusy(cause error) error { return errors.Join(failure.ErrKeyBusy, cause) }

// Transport classifies a request that got no answer.
func Transport(err error) *driver.Error {
	failure := &driver.Error{Outcome: driver.MayHaveApplied, Message: hideSecrets(err.Error()), Err: err}
	if u, ok := errors.AsType[*url.Error](err); ok {
		failure.Message = hideSecrets(u.Err.Error()) // without the URL, which may hold an API key
	}
	if strings.Contains(failure.Message, "invalid header field value") { // net/http has no type for it
		failure.Outcome = driver.Refused
		failure.Hint = "Nothing was sent. Look for a line break in the credentials."
	}
	const hint = "Check the endpoint, and that the service can be reached from here."
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		failure.Outcome = driver.NotApplied
		failure.Hint = hint
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		failure.Outcome = driver.Refused
		failure.Hint = "Check the endpoint's scheme, and that its certificate is trusted here."
	}
	return failure
}

// ClocksDiffer reports whether a reply's Date is so far from t that a signature or a token
// dated t would be refused.
func ClocksDiffer(reply http.Header, t time.Time) bool {
	date, err := http.ParseTime(reply.Get("Date"))
	return err == nil && date.Sub(t).Abs() > 4*time.Minute
}

// WrongEndpoint reports an answer that is not of the service's kind.
func WrongEndpoint(service string, status int, cause error) *driver.Error {
	return &driver.Error{
		Outcome: driver.Refused,
		Message: fmt.Sprintf("the answer (HTTP %d) is not one that %s gives", status, service),
		Hint:    "Check the endpoint: it seems to be a web server, a console or a proxy.",
		Err:     cause,
	}
}

// ErrRangeIgnored reports an answer with other bytes than the range that was asked for.
var ErrRangeIgnored = &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrUnsupported, Message: "the service does not serve ranges"}

// IsWebPage reports whether an answer is HTML.
func IsWebPage(header http.Header) bool {
	return strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "text/html")
}

// Age returns a lower bound on the time since an object was written, by the
// server's clock. Both times are cut to whole seconds, so one is taken off.
func Age(header http.Header, modified time.Time) time.Duration {
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil || modified.Unix() <= 0 {
		return 0
	}
	return max(now.Sub(modified)-time.Second, 0)
}

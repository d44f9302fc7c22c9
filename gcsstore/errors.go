package gcsstore

import (
	"errors"
	"net/http"
	"strings"

	"google.golang.org/api/googleapi"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// What to say when each kind of request is denied.
const (
	needsGet    = "This needs storage.objects.get."
	needsCreate = "This needs storage.objects.create, and storage.objects.delete to replace an object."
	needsDelete = "This needs storage.objects.delete."
	needsList   = "This needs storage.objects.list."
)

func isJSON(header http.Header) bool {
	return strings.HasPrefix(header.Get("Content-Type"), "application/json")
}

// mayBeAboutACondition tells the reasons for a 412 apart. That of a failed condition is
// conditionNotMet, which emulators spell in other ways, and a download's error has none.
func mayBeAboutACondition(reason string) bool {
	return reason == "" || strings.Contains(strings.ToLower(reason), "condition")
}

// classify turns the SDK's error into the driver's; a nil one stands for a
// success of the wrong shape. denied is the hint for a 403.
func (x *exchange) classify(err error, denied string) error {
	status, header := x.reply()
	noToken, classified := errors.AsType[*driver.Error](err)
	switch {
	case status == 0 && classified:
		return noToken
	case status == 0 && x.awaitingToken.Load(): // the SDK has seen the context's end for itself
		return tokenFailure(err)
	case status == 0:
		return cloud.Transport(err)
	case status < 300 && (err == nil || !isJSON(header)):
		return cloud.WrongEndpoint("GCS", status, err)
	}

	var said, reason string
	if api, ok := errors.AsType[*googleapi.Error](err); ok {
		if said = api.Message; said == "" {
			said = strings.TrimSpace(api.Body) // a download's error is a plain line
		}
		if len(api.Errors) > 0 {
			reason = api.Errors[0].Reason
		}
	}
	if strings.Contains(said, "<") && cloud.IsWebPage(header) && !strings.HasPrefix(said, "No such object: ") {
		if status < 400 || status == http.StatusNotFound || status == http.StatusMethodNotAllowed {
			return cloud.WrongEndpoint("GCS", status, err)
		}
		said = "with a web page"
	}

	failure := cloud.Status(status, said, err)
	// Match from the start: the object's name is echoed, and could hold either text.
	switch {
	case status == http.StatusNotFound && strings.HasPrefix(said, "No such object: "):
		failure.Unconfirmed = false
	case status == http.StatusNotFound && strings.HasPrefix(said, "The specified bucket does not exist"):
		failure.Sentinel = driver.ErrBucketNotFound
		failure.Unconfirmed = false
		failure.Hint = "Check the bucket's name. Buckets are never created for you."
	case status == http.StatusPreconditionFailed && !mayBeAboutACondition(reason):
		failure.Sentinel = nil
		failure.Hint = "This is no lost race: a policy of the bucket or of its organisation refuses the request, such as one that demands a kind of encryption."
	case reason == "rateLimitExceeded" || reason == "userRateLimitExceeded": // which may come with the status 403
		failure.Outcome = driver.NotApplied
		failure.Sentinel = nil
	case status == http.StatusBadRequest && strings.HasPrefix(said, "Provided CRC32C") && !x.bulk:
		// The body was damaged on its way. For an upload in chunks the sum is of them all, so sending the last again cannot help.
		failure.Outcome = driver.NotApplied
	case status == http.StatusUnauthorized:
		cloud.BlameCredentials(failure, renewCredentials)
	case status == http.StatusForbidden:
		failure.Hint = denied
	}
	return failure
}

package gcsstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"google.golang.org/api/option"
	htransport "google.golang.org/api/transport/http"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

const (
	keyVariable      = "GOOGLE_APPLICATION_CREDENTIALS"
	renewCredentials = "The credentials are missing or have expired: set " + keyVariable + ", or run gcloud auth application-default login."
)

var scopes = []string{storage.ScopeReadWrite, "https://www.googleapis.com/auth/cloud-platform"}

// authenticating returns a transport that adds credentials to each request. Requests for
// tokens get a time limit, and the same care for silent connections as the others.
func (c *connection) authenticating(ctx context.Context) (http.RoundTripper, error) {
	tokens := &http.Client{Transport: c.transport, Timeout: cloud.TokenTimeLimit}
	options := append([]option.ClientOption{option.WithScopes(scopes...)}, c.options...)
	if len(c.options) == 0 {
		// This library renews a token early and in the background. The user's options may
		// hold credentials of their own, and cannot be asked, so they keep the older one.
		found, err := defaultCredentials(tokens)
		if err != nil {
			return nil, err
		}
		options = append(options, option.WithAuthCredentials(found))
	}
	return htransport.NewTransport(context.WithValue(ctx, oauth2.HTTPClient, tokens), departure{c.transport}, options...)
}

func defaultCredentials(tokens *http.Client) (*auth.Credentials, error) {
	o := credentials.DetectOptions{Scopes: scopes, Client: tokens}
	found, err := credentials.DetectDefault(&o)
	if err != nil {
		return nil, err
	}
	var file struct {
		Type     string `json:"type"`
		TokenURI string `json:"token_uri"`
		Source   struct {
			Certificate struct {
				UseDefault bool `json:"use_default_certificate_config"`
			} `json:"certificate"`
		} `json:"credential_source"`
	}
	_ = json.Unmarshal(found.JSON(), &file) // credentials from the metadata server have no file
	switch {
	case file.Type == "authorized_user" && file.TokenURI != "":
		o.TokenURL = file.TokenURI // the library heeds a service account's, and must be told a user's
	case file.Source.Certificate.UseDefault:
		o.Client = nil // the library presents the default certificate only through a client of its own
	default:
		return found, nil
	}
	return credentials.DetectDefault(&o)
}

// lookupFailure classifies a failure to find or to parse credentials.
func lookupFailure(err error) error {
	if strings.Contains(os.Getenv(keyVariable), "{") {
		err = errors.New(keyVariable + " holds a key itself, and must hold the path of a file with the key in it")
	}
	return cloud.NoCredentials("Google", err, false, renewCredentials)
}

// quotedStatus finds the answer to a federated identity, for which the libraries have no type.
var quotedStatus = regexp.MustCompile(`(?s)status code (\d{3}): (.*)`)

// tokenReply returns the token service's answer, or status 0 if err reports none.
func tokenReply(err error) (status int, header http.Header, body []byte) {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.Response != nil {
		if body = refusal.Body; len(body) == 0 {
			body = fmt.Appendf(nil, `{"error":%q}`, refusal.ErrorCode)
		}
		return refusal.Response.StatusCode, refusal.Response.Header, body
	}
	if refusal, ok := errors.AsType[*auth.Error](err); ok && refusal.Response != nil {
		return refusal.Response.StatusCode, refusal.Response.Header, refusal.Body
	}
	if found := quotedStatus.FindStringSubmatch(err.Error()); found != nil {
		status, _ = strconv.Atoi(found[1]) // three digits always parse
		return status, nil, []byte(found[2])
	}
	return 0, nil, nil
}

// tokenFailure classifies a request that was not sent for want of a token. Only the token
// service's own refusal is final.
func tokenFailure(err error) *driver.Error {
	status, header, body := tokenReply(err)
	if status == 0 {
		if request, ok := errors.AsType[*url.Error](err); ok {
			err = request.Err // without the object's URL, which says nothing here
		}
		return cloud.NoCredentials("Google", err, true, "")
	}
	var said struct {
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	_ = json.Unmarshal(body, &said) // the code is all that is shown of it, if there is one
	hint := renewCredentials
	if cloud.ClocksDiffer(header, time.Now()) {
		hint = "This machine's clock is minutes from Google's, which makes its requests for a token invalid: set the clock."
	}
	issuerIsAway := said.Error == "temporarily_unavailable" || strings.HasPrefix(said.Description, "Error connecting to the given credential's issuer")
	mayPass := issuerIsAway || cloud.Status(status, "", nil).Outcome != driver.Refused
	return cloud.NoCredentials("Google", refusedToken{status, said.Error, err}, mayPass, hint)
}

// refusedToken is the token service's answer without its body, which could quote the request.
type refusedToken struct {
	status int
	code   string
	cause  error
}

func (r refusedToken) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the token service answered HTTP %d %.40s", r.status, r.code))
}

func (r refusedToken) Unwrap() error { return r.cause }

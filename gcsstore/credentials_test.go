package gcsstore_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"google.golang.org/api/option"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// overTLS returns a proxy with an https:// endpoint that this process trusts. It
// also stands in for the metadata server, so that the SDK never seeks a real one.
func overTLS(t *testing.T) *rig.Proxy {
	p := rig.New(t, rig.GCS).Proxy(t)
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(p.Endpoint, "http://"))
	front, standard := rig.OverTLS(t, p.Endpoint), http.DefaultTransport
	p.Endpoint, http.DefaultTransport = front.URL, front.Client().Transport
	t.Cleanup(func() { http.DefaultTransport = standard })
	return p
}

func TestAnHTTPSEndpointIsSentTheCredentials(t *testing.T) {
	p := overTLS(t)
	p.Script(func(x *rig.Exchange) { assert.Equal(t, "Bearer "+rig.Secret, x.Request.Header.Get("Authorization")) })
	root := open(t, p, option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: rig.Secret})))
	require.NoError(t, root.Put(t.Context(), "k", []byte("v")))
	data, err := root.Get(t.Context(), "k")
	require.NoError(t, err)
	require.Equal(t, "v", string(data))
	require.Len(t, p.Calls(), 2)
}

func TestDefaultCredentialsAreLookedUpAtTheFirstCall(t *testing.T) {
	p := overTLS(t)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(t.TempDir(), "missing.json"))
	root := open(t, p)
	require.ErrorContains(t, root.Put(t.Context(), "k", nil), "no Google credentials")
	require.Empty(t, p.Calls())
}

func TestAPlainHTTPEndpointIsSentNoCredentials(t *testing.T) {
	p := rig.New(t, rig.GCS).Proxy(t)
	p.Script(func(x *rig.Exchange) { assert.Empty(t, x.Request.Header.Get("Authorization")) })
	root := open(t, p, option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: rig.Secret})))
	require.NoError(t, root.Put(t.Context(), "k", nil))
	require.Len(t, p.Calls(), 1)
}

type tokenFunc func() (*oauth2.Token, error)

func (f tokenFunc) Token() (*oauth2.Token, error) { return f() }

func TestRefusedCredentialsAreNamedAndNothingIsSent(t *testing.T) {
	p := rig.New(t, rig.GCS).Proxy(t)
	revoked := tokenFunc(func() (*oauth2.Token, error) {
		return nil, &oauth2.RetrieveError{ErrorCode: "invalid_grant", Response: &http.Response{StatusCode: http.StatusBadRequest}}
	})
	err := open(t, p, option.WithHTTPClient(&http.Client{Transport: &oauth2.Transport{Source: revoked}})).Put(t.Context(), "k", nil)
	require.ErrorContains(t, err, "invalid_grant")
	require.ErrorContains(t, err, "gcloud auth application-default login")
	require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)
	require.Empty(t, p.Calls())
}

// keyed adds an API key to each request's URL, as option.WithAPIKey does.
type keyed struct{}

func (keyed) RoundTrip(r *http.Request) (*http.Response, error) {
	r.URL.RawQuery += "&key=" + rig.Secret
	return http.DefaultTransport.RoundTrip(r)
}

func TestAnErrorNeverShowsAKeyFromTheURL(t *testing.T) {
	p := rig.New(t, rig.GCS).Proxy(t)
	p.Plant(t, "_control/k", "some bytes")
	root := open(t, p, option.WithHTTPClient(&http.Client{Transport: keyed{}}))
	for _, fault := range []func(*rig.Exchange){(*rig.Exchange).Drop, (*rig.Exchange).Cut} {
		p.Script(fault)
		_, err := root.Get(t.Context(), "k")
		require.Error(t, err)
		require.NotContains(t, err.Error(), rig.Secret)
	}
}

func TestATokenSourceThatNeverReturnsHoldsUpNoCall(t *testing.T) {
	p := overTLS(t)
	stuck := tokenFunc(func() (*oauth2.Token, error) {
		select {
		case <-t.Context().Done():
		case <-time.After(time.Minute):
			t.Error("a call waited for its token")
		}
		return nil, context.Canceled
	})
	root := open(t, p, option.WithTokenSource(stuck))
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := root.Get(ctx, "k")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "could not get Google credentials")
	require.Empty(t, p.Calls())
}

func TestAClockThatGoogleRefusesIsNamed(t *testing.T) {
	p := overTLS(t)
	refused := tokenFunc(func() (*oauth2.Token, error) {
		date := http.Header{"Date": {time.Now().Add(20 * time.Minute).UTC().Format(http.TimeFormat)}}
		return nil, &oauth2.RetrieveError{ErrorCode: "invalid_grant", Response: &http.Response{StatusCode: http.StatusBadRequest, Header: date}}
	})
	require.ErrorContains(t, open(t, p, option.WithTokenSource(refused)).Put(t.Context(), "k", nil), "set the clock")
}

func TestAKeyFileIsReadAgainAfterItsKeyWasRefused(t *testing.T) {
	p, revoked, current := overTLS(t), rig.NewTokenService(t, time.Hour), rig.NewTokenService(t, time.Hour)
	revoked.Fail(rig.Forever, http.StatusBadRequest)
	file := filepath.Join(t.TempDir(), "key.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	root := open(t, p)
	require.NoError(t, os.WriteFile(file, rig.ServiceAccountKey(rig.PrivateKey(), revoked.URL), 0o600))
	require.ErrorContains(t, root.Put(t.Context(), "k", nil), "no Google credentials")
	require.NoError(t, os.WriteFile(file, rig.ServiceAccountKey(rig.PrivateKey(), current.URL), 0o600))
	require.NoError(t, root.Put(t.Context(), "k", nil))
}

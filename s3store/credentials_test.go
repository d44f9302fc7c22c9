package s3store_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/s3store"
)

// once shows that no retry is needed: a heartbeat gets none.
var once = s3store.Config{Options: controlplane.Options{Attempts: 1}}

func expire(token string) func(*rig.Exchange) {
	return func(x *rig.Exchange) {
		if x.Request.Header.Get("X-Amz-Security-Token") == token {
			x.Fail(http.StatusBadRequest, "ExpiredToken", "The provided token has expired.")
		}
	}
}

func withRole(t *testing.T, lifetime time.Duration) (*rig.Proxy, *rig.TokenService, *controlplane.Store) {
	p, sts := rig.New(t, rig.S3).Proxy(t), rig.NewTokenService(t, lifetime)
	rig.Setenv(t, sts.Settings(t)...)
	root := open(t, p, once).Root()
	require.NoError(t, root.Put(t.Context(), "k", nil))
	p.Calls()
	return p, sts, root
}

func TestARolesCredentialsAreRenewedBeforeAHostThatIsBehindThinksThemExpired(t *testing.T) {
	p, _, root := withRole(t, 20*time.Second)
	p.Script(expire("token-1"))
	require.NoError(t, root.Put(t.Context(), "k", nil))
	require.Len(t, p.Calls(), 1, "the old token was not even tried")
}

func TestAnEarlyRenewalThatFailsLeavesTheCredentialsInUse(t *testing.T) {
	for _, status := range []int{rig.NeverAnswer, http.StatusForbidden} {
		_, sts, root := withRole(t, time.Minute)
		sts.Fail(rig.Forever, status)
		require.NoError(t, root.Put(t.Context(), "k", nil))
	}
}

func TestARolesCredentialsAreRenewedWhenTheServiceCallsThemExpired(t *testing.T) {
	p, sts, root := withRole(t, time.Hour)
	p.Script(expire("token-1"))
	for range 3 {
		require.NoError(t, root.Put(t.Context(), "k", nil))
	}
	asked, _ := sts.Asked()
	require.Equal(t, 2, asked)
}

func TestACredentialsFileIsReadAgainAfterAnAgentHasRotatedIt(t *testing.T) {
	p, file := rig.New(t, rig.S3).Proxy(t), filepath.Join(t.TempDir(), "credentials")
	rotate := func(token string) {
		require.NoError(t, os.WriteFile(file, []byte("[default]\naws_access_key_id=test\naws_secret_access_key=s\naws_session_token="+token), 0o600))
	}
	rotate("old")
	rig.Setenv(t, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_SHARED_CREDENTIALS_FILE="+file)
	root := open(t, p, once).Root()
	require.NoError(t, root.Put(t.Context(), "k", nil))

	rotate("new")
	p.Script(expire("old"))
	require.NoError(t, root.Put(t.Context(), "k", nil))

	p.Script(expire("new"))
	p.Calls()
	require.ErrorIs(t, root.Put(t.Context(), "k", nil), controlplane.ErrAccessDenied)
	require.Len(t, p.Calls(), 1, "the same credentials are not tried twice")
}

func TestALineBreakInTheCredentialsIsNamedAtOnce(t *testing.T) {
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"} {
		t.Run(name, func(t *testing.T) {
			p := rig.New(t, rig.S3).Proxy(t)
			t.Setenv(name, "value\n")
			var log bytes.Buffer
			err := open(t, p, s3store.Config{Options: controlplane.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}}).Root().Put(t.Context(), "k", nil)
			require.ErrorContains(t, err, name+") holds a line break")
			require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)
			require.Empty(t, p.Calls())
			require.Empty(t, log.String(), "there was a retry")
		})
	}
}

func TestAnEndpointThatNamesTheBucketGetsAWarningWithTheRightForm(t *testing.T) {
	for endpoint, right := range map[string]string{
		"https://storage.invalid/acme/":             "https://storage.invalid.",
		"https://acme.s3.eu-west-1.storage.invalid": "https://s3.eu-west-1.storage.invalid.",
		"https://storage.invalid/acme/prod":         "https://storage.invalid.",
		"https://acme.storage.invalid":              "",
		"https://storage.invalid/not-acme":          "",
	} {
		var log bytes.Buffer
		_, err := s3store.Open(t.Context(), s3store.Config{ // which makes no request
			Bucket: "acme", Endpoint: endpoint, Options: controlplane.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))},
		})
		require.NoError(t, err)
		require.Equal(t, right != "", strings.Contains(log.String(), "Write the endpoint as "+right), "%s: %s", endpoint, &log)
	}
}

func TestARotatedKeyIsFoundByARequestWhoseAnswerHasNoCode(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	p.Plant(t, "file", "")
	objects := open(t, p, once).Objects()
	t.Setenv("AWS_SESSION_TOKEN", "new")
	p.Script(func(x *rig.Exchange) {
		if x.Request.Header.Get("X-Amz-Security-Token") != "new" {
			x.Deny()
		}
	})
	_, err := objects.Stat(t.Context(), "file")
	require.NoError(t, err)
}

func TestServeWaitsOutAnIdentityProviderThatSTSCannotReach(t *testing.T) {
	rig.Slow(t)
	p, sts := rig.New(t, rig.S3).Proxy(t), rig.NewTokenService(t, time.Hour)
	rig.Setenv(t, sts.Settings(t)...)
	sts.FailWith(3, http.StatusBadRequest, "<ErrorResponse><Error><Code>IDPCommunicationError</Code></Error></ErrorResponse>")
	var log bytes.Buffer
	l, err := lease.New(open(t, p, once).Provider(), lease.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	require.NoError(t, err)
	require.ErrorIs(t, l.Serve(t.Context(), func(context.Context, *lease.Hold) error { return assert.AnError }), assert.AnError)
	require.Contains(t, log.String(), "level=WARN")
}

package anystore_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const planted = "PlantedSecret0123456789"

// everythingShown makes a call that must fail, and returns its error, its log and its spans.
func everythingShown(t *testing.T, url string) string {
	recorder := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
	defer otel.SetTracerProvider(noop.NewTracerProvider())
	var shown bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))

	d, err := anystore.Open(t.Context(), url, controlplane.Options{Attempts: 2, Logger: logger})
	if err == nil {
		err = errors.Join(d.Root().Put(t.Context(), "k", nil), d.Close())
	}
	require.Error(t, err)
	fmt.Fprintln(&shown, err)
	for _, span := range recorder.Ended() {
		fmt.Fprintln(&shown, span.Name(), span.Attributes(), span.Events(), span.Status())
	}
	return shown.String()
}

func TestNoSecretReachesAnErrorALogOrASpan(t *testing.T) {
	// One loopback server refuses everything, and is the only address that any case knows.
	server := rig.ServeTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm() // only so that it can be quoted back
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"error":"invalid_request","error_description":%q}`, fmt.Sprint(r.Form, r.Header))
	}))
	standard := http.DefaultTransport
	http.DefaultTransport = server.Client().Transport
	defer func() { http.DefaultTransport = standard }()
	host := server.Listener.Addr().String()
	s3, gs := "s3://acme?endpoint="+server.URL, "gs://acme?endpoint="+server.URL
	file := func(contents string) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
		return path
	}
	key := string(rig.ServiceAccountKey("-----BEGIN PRIVATE KEY-----\n"+planted+"\n-----END PRIVATE KEY-----\n", server.URL))
	profile := "[default]\naws_access_key_id=test\naws_secret_access_key=" + planted + "\n"
	const noKeys, role = "AWS_ACCESS_KEY_ID=", "AWS_ROLE_ARN=arn:aws:iam::000000000000:role/test"
	const google = "GOOGLE_APPLICATION_CREDENTIALS="

	for name, c := range map[string]struct {
		url      string
		settings []string
		names    string // what the message must still say
	}{
		"the secret key":                  {s3, []string{"AWS_SECRET_ACCESS_KEY=" + planted}, "403"},
		"the secret key with a newline":   {s3, []string{"AWS_SECRET_ACCESS_KEY=" + planted + "\n"}, "AWS_SECRET_ACCESS_KEY"},
		"the session token":               {s3, []string{"AWS_SESSION_TOKEN=" + planted}, "403"},
		"a token with a newline":          {s3, []string{"AWS_SESSION_TOKEN=" + planted + "\n"}, "AWS_SESSION_TOKEN"},
		"a credentials file":              {s3, []string{noKeys, "AWS_SHARED_CREDENTIALS_FILE=" + file(profile)}, "403"},
		"half a credentials file":         {s3, []string{noKeys, "AWS_SHARED_CREDENTIALS_FILE=" + file("[default\naws_secret_access_key "+planted)}, "credentials"},
		"a file's text for its path":      {s3, []string{noKeys, "AWS_SHARED_CREDENTIALS_FILE=" + strings.Repeat(profile, 9)}, "credentials"},
		"a config's text for its path":    {s3, []string{noKeys, "AWS_CONFIG_FILE=" + strings.Repeat(profile, 9)}, "credentials"},
		"a process that prints nonsense":  {s3, []string{noKeys, "AWS_CONFIG_FILE=" + file("[default]\ncredential_process=echo "+planted)}, "credential_process"},
		"a certificate for its path":      {s3, []string{"AWS_CA_BUNDLE=" + planted}, "AWS_CA_BUNDLE"},
		"an identity":                     {s3, []string{noKeys, role, "AWS_WEB_IDENTITY_TOKEN_FILE=" + file(planted)}, "403"},
		"an identity for its path":        {s3, []string{noKeys, role, "AWS_WEB_IDENTITY_TOKEN_FILE=" + planted}, "AWS_WEB_IDENTITY_TOKEN_FILE"},
		"a container's token":             {s3, []string{noKeys, "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + server.URL, "AWS_CONTAINER_AUTHORIZATION_TOKEN=" + planted}, "credentials"},
		"a container's token as its path": {s3, []string{noKeys, "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + server.URL, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + planted}, "TOKEN_FILE"},
		"a container's address":           {s3, []string{noKeys, "AWS_CONTAINER_CREDENTIALS_FULL_URI=ftp://" + host + "/?token=" + planted}, "credentials"},
		"a password in AWS's endpoint":    {"s3://acme", []string{"AWS_ENDPOINT_URL=ftp://user:" + planted + "@" + host}, "acme"},
		"a query in AWS's endpoint":       {"s3://acme", []string{"AWS_ENDPOINT_URL=" + server.URL + "?key=" + planted}, "acme"},

		"Google's key for its path":   {gs, []string{google + key}, "GOOGLE_APPLICATION_CREDENTIALS holds a key itself"},
		"the key in base64":           {gs, []string{google + planted + base64.StdEncoding.EncodeToString([]byte(key))}, "$GOOGLE_APPLICATION_CREDENTIALS"},
		"a key that does not parse":   {gs, []string{google + file(key)}, "Google credentials"},
		"half a key file":             {gs, []string{google + file(key[:strings.Index(key, "END")])}, "Google credentials"},
		"a refresh token":             {gs, []string{google + file(`{"type":"external_account_authorized_user","client_id":"c","client_secret":"`+planted+`","refresh_token":"`+planted+`","token_url":"`+server.URL+`"}`)}, "Google credentials"},
		"a password for the emulator": {"gs://acme", []string{"STORAGE_EMULATOR_HOST=user:" + planted + "@" + host}, "must not hold credentials"},

		"the URL's password":      {url: "s3://test:" + planted + "@acme?endpoint=" + server.URL},
		"a password with a slash": {url: "s3://test:a/" + planted + "@acme?endpoint=" + server.URL},
		"a URL with no scheme":    {url: "test:" + planted + "@acme"},
		"an unknown parameter":    {url: s3 + "&secretAccessKey=" + planted},
		"a fragment":              {url: s3 + "#" + planted},
		"the endpoint's password": {url: "s3://acme?endpoint=https://user:" + planted + "@" + host},
		"the endpoint's query":    {url: gs + "%3Fkey=" + planted},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Setenv(t, "AWS_CA_BUNDLE="+server.Certificates, "AWS_ENDPOINT_URL_STS="+server.URL, "GCE_METADATA_HOST="+host)
			rig.Setenv(t, c.settings...)
			shown := everythingShown(t, c.url)
			require.NotContains(t, shown, planted)
			require.Contains(t, shown, c.names)
		})
	}
}

//go:build unix

package main_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestGooglesFederationByCertificateSendsThatCertificate(t *testing.T) {
	t.Parallel()
	site, tokens := rig.New(t, rig.GCS), rig.NewTokenService(t, time.Hour)
	front := rig.OverTLS(t, site.Endpoint)
	strict := rig.ServeTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.PeerCertificates) == 0 {
			http.Error(w, `{"error":"no_certificate"}`, http.StatusUnauthorized)
			return
		}
		tokens.ServeHTTP(w, r)
	}))
	// The library may look things up at Google for such an identity. Those requests end here.
	deadEnd := site.Proxy(t)
	deadEnd.Script((*rig.Exchange).Deny)

	dir := t.TempDir()
	config := filepath.Join(dir, "config.json")
	key, err := x509.MarshalPKCS8PrivateKey(strict.TLS.Certificates[0].PrivateKey) // any pair will do for the client
	require.NoError(t, err)
	write(t, dir, files{
		"key.pem":     string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"config.json": fmt.Sprintf(`{"cert_configs":{"workload":{"cert_path":%q,"key_path":%q}}}`, strict.Certificates, filepath.Join(dir, "key.pem")),
	})
	for _, source := range []string{`"use_default_certificate_config":true`, fmt.Sprintf(`"certificate_config_location":%q`, config)} {
		write(t, dir, files{"identity.json": fmt.Sprintf(`{"type":"external_account","token_url":%q,"credential_source":{"certificate":{%s}},
			"audience":"//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/test/providers/test",
			"subject_token_type":"urn:ietf:params:oauth:token-type:mtls"}`, strict.URL, source)})
		settings := append(tokens.Settings(t), "GOOGLE_APPLICATION_CREDENTIALS="+filepath.Join(dir, "identity.json"),
			"GOOGLE_API_CERTIFICATE_CONFIG="+config, "HTTPS_PROXY="+deadEnd.Endpoint, "NO_PROXY=", "no_proxy=")
		requireExit(t, startWith(t, settings, strings.Replace(site.URL(), site.Endpoint, front.URL, 1), "put", "k").finish(""), 0, "")
	}
}

func TestAnIdentityProviderThatCannotBeReachedForAWhileIsWaitedOut(t *testing.T) {
	t.Parallel()
	fromSTS := func(code string) string {
		return "<ErrorResponse><Error><Type>Sender</Type><Code>" + code + "</Code><Message>No answer</Message></Error></ErrorResponse>"
	}
	for name, c := range map[string]struct {
		kind    rig.Kind
		refusal string
		passes  bool
	}{
		"IDPCommunicationError":   {rig.S3, fromSTS("IDPCommunicationError"), true},
		"InvalidIdentityToken":    {rig.S3, fromSTS("InvalidIdentityToken"), true},
		"IDPRejectedClaim":        {rig.S3, fromSTS("IDPRejectedClaim"), false},
		"temporarily_unavailable": {rig.GCS, `{"error":"temporarily_unavailable"}`, true},
		"invalid_grant":           {rig.GCS, `{"error":"invalid_grant","error_description":"Error connecting to the given credential's issuer."}`, true},
		"unauthorized_client":     {rig.GCS, `{"error":"unauthorized_client"}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site, tokens := rig.New(t, c.kind), rig.NewTokenService(t, time.Hour)
			url := strings.Replace(site.URL(), site.Endpoint, rig.OverTLS(t, site.Endpoint).URL, 1)
			tokens.FailWith(rig.Forever, http.StatusBadRequest, c.refusal)
			p := startWith(t, tokens.Settings(t), url, underLease("--verbose --wait 5m", "true")...)
			if !c.passes {
				requireExit(t, p.wait(), 1, name)
				require.NotContains(t, p.output("stderr"), "retrying")
				return
			}
			p.await("stderr", "retrying a request")
			p.await("stderr", name)
			tokens.Fail(0, 0)
			requireExit(t, p.wait(), 0, "")
		})
	}
}

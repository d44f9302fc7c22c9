package rig

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TokenService stands in for STS, and for Google's token service, over TLS. Its nth answer
// holds the token "token-n".
type TokenService struct {
	*TLSServer

	mu       sync.Mutex
	lifetime time.Duration
	asked    int
	failures int
	status   int
	refusal  string
}

// NeverAnswer is a status for [TokenService.Fail].
const NeverAnswer = 0

// NewTokenService starts one whose tokens last for the given time.
func NewTokenService(t testing.TB, lifetime time.Duration) *TokenService {
	s := &TokenService{lifetime: lifetime}
	s.TLSServer = ServeTLS(t, s)
	return s
}

// Fail answers the next n requests with a status.
func (s *TokenService) Fail(n, status int) { s.FailWith(n, status, http.StatusText(status)) }

// FailWith is [TokenService.Fail] with the answer's body.
func (s *TokenService) FailWith(n, status int, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures, s.status, s.refusal = n, status, body
}

// Asked returns how many requests have arrived, and how many of the failures are still to come.
func (s *TokenService) Asked() (requests, failuresLeft int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked, s.failures
}

func (s *TokenService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a request that breaks off is not waiting for its answer
	s.mu.Lock()
	s.asked++
	n, failing, status, refusal := s.asked, s.failures > 0, s.status, s.refusal
	s.failures = max(s.failures-1, 0)
	s.mu.Unlock()

	switch forAWS := strings.Contains(string(body), "AssumeRoleWithWebIdentity"); {
	case failing && status == NeverAnswer:
		<-r.Context().Done()
	case failing:
		http.Error(w, refusal, status)
	case forAWS:
		fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
			<AccessKeyId>test</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>token-%d</SessionToken><Expiration>%s</Expiration>
			</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
			Secret, n, time.Now().Add(s.lifetime).UTC().Format(time.RFC3339))
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"token-%d","token_type":"Bearer","expires_in":%d}`, n, max(int(s.lifetime.Seconds()), 1)) // 0 would mean for ever
	}
}

// Settings returns the environment in which both SDKs' default chains use the service, and
// nothing else.
func (s *TokenService) Settings(t testing.TB) []string {
	identity, key := filepath.Join(t.TempDir(), "identity"), filepath.Join(t.TempDir(), "key.json")
	require.NoError(t, os.WriteFile(identity, []byte(Secret), 0o600))
	require.NoError(t, os.WriteFile(key, ServiceAccountKey(PrivateKey(), s.URL), 0o600))
	return append(s.Trust(), "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_ENDPOINT_URL_STS="+s.URL,
		"AWS_ROLE_ARN=arn:aws:iam::000000000000:role/test", "AWS_WEB_IDENTITY_TOKEN_FILE="+identity,
		"GOOGLE_APPLICATION_CREDENTIALS="+key, "GCE_METADATA_HOST="+s.Listener.Addr().String())
}

// PrivateKey returns a key that was made for this process, in PEM.
var PrivateKey = sync.OnceValue(func() string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
})

// ServiceAccountKey returns the contents of a Google key file.
func ServiceAccountKey(privateKey, tokenURL string) []byte {
	data, err := json.MarshalIndent(map[string]string{
		"type": "service_account", "client_email": "test@example.invalid", "private_key": privateKey, "token_uri": tokenURL,
	}, "", "  ")
	must(err)
	return data
}

// Setenv applies NAME=value settings until the test ends.
func Setenv(t *testing.T, settings ...string) {
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

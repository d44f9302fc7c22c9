//go:build servers && unix

package servers

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMinIO(t *testing.T) {
	s := startMinIO(t, rig.FindProgram(t, "BUCKETPLANE_MINIO", "minio"))
	s.check(t)

	t.Run("checks signatures", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "another-secret-for-tests")
		status, _, stderr := bucketplane(t, s.url("signatures"), "put", "k")
		assert.Equal(t, 1, status)
		assert.Contains(t, stderr, "SignatureDoesNotMatch")
	})
	t.Run("enforces the documented policy for one namespace, which is enough", s.confinesToOneNamespace)
	t.Run("takes them through a proxy that rewrites Accept-Encoding", func(t *testing.T) {
		upstream, err := url.Parse(s.endpoint)
		require.NoError(t, err)
		forward := httputil.NewSingleHostReverseProxy(upstream)
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Accept-Encoding", "br")
			forward.ServeHTTP(w, r)
		}))
		defer proxy.Close()
		succeed(t, strings.Replace(s.url("rewritten"), s.endpoint, proxy.URL, 1), "lease", "run", "--", "true")
	})
}

func (s server) confinesToOneNamespace(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "backends.md"))
	require.NoError(t, err)
	documented := regexp.MustCompile("(?s)### One namespace.*?```json(.*?)```").FindStringSubmatch(string(page))
	require.NotNil(t, documented)
	client := sts.New(sts.Options{Region: "us-east-1", BaseEndpoint: &s.endpoint,
		Credentials: credentials.NewStaticCredentialsProvider(os.Getenv("AWS_ACCESS_KEY_ID"), rig.Secret, "")})
	role, err := client.AssumeRole(t.Context(), &sts.AssumeRoleInput{
		RoleArn: aws.String("arn:aws:iam::000000000000:role/unused"), RoleSessionName: aws.String("infra"),
		Policy: aws.String(strings.ReplaceAll(documented[1], "acme", s.bucket)),
	})
	require.NoError(t, err)
	url := s.url("prod")
	succeed(t, url, "--namespace", "other", "put", "k")
	rig.Setenv(t, "AWS_ACCESS_KEY_ID="+*role.Credentials.AccessKeyId, "AWS_SECRET_ACCESS_KEY="+*role.Credentials.SecretAccessKey,
		"AWS_SESSION_TOKEN="+*role.Credentials.SessionToken)

	s.syncsAt(t, url)
	succeed(t, url, "--namespace", "infra", "put", "k")
	succeed(t, url, "lease", "run", "--", "true")
	status, _, stderr := bucketplane(t, url, "--namespace", "other", "get", "k")
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "access denied")
}

func TestAMinIOThatIgnoresCreateOnlyGetsNoLease(t *testing.T) {
	url := startMinIO(t, rig.FindProgram(t, "BUCKETPLANE_OLD_MINIO", "minio-2024.02.06")).url("old")
	status, stdout, stderr := bucketplane(t, url, "lease", "run", "--", "echo", "ran")
	assert.Equal(t, 1, status)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "ignores create-only")

	status, stdout, _ = bucketplane(t, url, "doctor")
	assert.Equal(t, 1, status)
	assert.Regexp(t, `create-only +failed .*MinIO before May 2024`, stdout)
}

// startMinIO runs a server with one bucket, on loopback, until the test ends.
func startMinIO(t *testing.T, program string) server {
	minIO := rig.StartMinIO(t, program, "")
	minIO.StopAfter(t)
	return server{endpoint: minIO.Endpoint, bucket: minIO.NewSite(t).Bucket, warnings: []string{"conditional-delete"}}
}

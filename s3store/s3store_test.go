package s3store_test

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/probe"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/s3store"
)

func TestMain(m *testing.M) { rig.Main(m) }

// open opens the proxy's datastore, with the other settings of c.
func open(t *testing.T, p *rig.Proxy, c s3store.Config) *controlplane.Datastore {
	t.Helper()
	c.Bucket, c.Prefix = p.Bucket, p.Prefix
	if c.Client == nil && c.Endpoint == "" {
		c.Endpoint = p.Endpoint
	}
	c.ForcePathStyle = c.Client == nil
	d, err := s3store.Open(t.Context(), c)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

// writeEveryWay makes each kind of write, the lease's probe included.
func writeEveryWay(t *testing.T, d *controlplane.Datastore) {
	t.Helper()
	root, ctx := d.Root(), t.Context()
	require.NoError(t, probe.CreateOnly(ctx, root))
	require.NoError(t, root.PutOnce(ctx, "empty", nil))
	_, err := d.Objects().Put(ctx, "file", rig.Body("bytes"), nil)
	require.NoError(t, err)
	v, err := root.Create(ctx, "k", []byte("1"))
	require.NoError(t, err)
	v, err = root.PutIfVersion(ctx, "k", []byte("2"), v)
	require.NoError(t, err)
	require.NoError(t, root.DeleteIfVersion(ctx, "k", v))
}

func demandChecksum(x *rig.Exchange) {
	sum := md5.Sum(x.Body)
	header := x.Request.Header
	if x.Op == rig.Write && (header.Get("Content-MD5") != base64.StdEncoding.EncodeToString(sum[:]) ||
		header.Get("X-Amz-Trailer") != "" || header.Get("X-Amz-Checksum-Crc32") != "") {
		x.Fail(http.StatusBadRequest, "InvalidRequest", "Content-MD5 is required, and CRC32 is unknown")
	}
}

func demandEncryption(kind, key string) func(*rig.Exchange) {
	return func(x *rig.Exchange) {
		const name = "X-Amz-Server-Side-Encryption"
		header := x.Request.Header
		if x.Op == rig.Write && (header.Get(name) != kind || header.Get(name+"-Aws-Kms-Key-Id") != key) {
			x.Deny()
		}
		header.Del(name) // the emulator has no keys
		header.Del(name + "-Aws-Kms-Key-Id")
	}
}

func TestEveryWriteMeetsTheServicesDemands(t *testing.T) {
	for name, c := range map[string]struct {
		config s3store.Config
		demand func(*rig.Exchange)
	}{
		"Content-MD5": {demand: demandChecksum},
		"AES256":      {s3store.Config{ServerSideEncryption: "AES256"}, demandEncryption("AES256", "")},
		"a KMS key":   {s3store.Config{KMSKeyID: "alias/k"}, demandEncryption("aws:kms", "alias/k")},
		"bare ETags": {demand: func(x *rig.Exchange) {
			if strings.Contains(x.Request.Header.Get("If-Match"), `"`) {
				x.Fail(http.StatusPreconditionFailed, "PreconditionFailed", "No match")
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := rig.New(t, rig.S3).Proxy(t)
			p.Script(c.demand)
			writeEveryWay(t, open(t, p, c.config))
		})
	}
}

func TestWritesOverTLSArePlainAndUseTheCABundle(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	p.Script(demandChecksum)
	front := rig.OverTLS(t, p.Endpoint)

	err := open(t, p, s3store.Config{Endpoint: front.URL}).Root().Put(t.Context(), "k", nil)
	require.ErrorContains(t, err, "certificate is trusted")
	require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)

	t.Setenv("AWS_CA_BUNDLE", front.Certificates)
	writeEveryWay(t, open(t, p, s3store.Config{Endpoint: front.URL}))
	require.Equal(t, "bytes", p.Contents(t)["file"])
}

func clientFor(p *rig.Proxy, provider aws.CredentialsProvider) *s3.Client {
	return s3.New(s3.Options{Region: "us-east-1", BaseEndpoint: &p.Endpoint, UsePathStyle: true, Credentials: provider, RetryMaxAttempts: 5})
}

func TestAUsersClientDoesNotRetryBehindOurBack(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	root := open(t, p, s3store.Config{Client: clientFor(p, credentials.NewStaticCredentialsProvider("test", rig.Secret, ""))}).Root()
	p.Fault(1, rig.Write, "k", func(x *rig.Exchange) { x.Forward(); x.Drop() })
	created, err := root.PutIfAbsent(t.Context(), "k", []byte("v"))
	require.NoError(t, err)
	require.True(t, created)
}

func TestMissingCredentialsAreNamedAndNothingIsSent(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	none := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return aws.Credentials{}, errors.New("signed out") })
	err := open(t, p, s3store.Config{Client: clientFor(p, none)}).Root().Put(t.Context(), "k", nil)
	require.ErrorContains(t, err, "no AWS credentials")
	require.ErrorContains(t, err, "AWS_PROFILE")
	require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)
	require.Empty(t, p.Calls())
}

func TestADirectoryBucketIsListedByWholeFolders(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "_control/writer/", r.URL.Query().Get("prefix"))
		_, _ = w.Write([]byte(`<ListBucketResult><IsTruncated>false</IsTruncated>
			<Contents><Key>_control/writer/heartbeat-1</Key><ETag>1</ETag></Contents>
			<Contents><Key>_control/writer/fence-1</Key><ETag>1</ETag></Contents></ListBucketResult>`))
	}))
	defer server.Close()
	d, err := s3store.Open(t.Context(), s3store.Config{Bucket: "b--usw2-az1--x-s3", Client: s3.New(s3.Options{
		Region: "us-west-2", BaseEndpoint: &server.URL, UsePathStyle: true, DisableS3ExpressSessionAuth: aws.Bool(true),
		Credentials: credentials.NewStaticCredentialsProvider("test", rig.Secret, ""),
	})})
	require.NoError(t, err)
	keys, err := d.Root().List(t.Context(), "writer/fence-")
	require.NoError(t, err)
	require.Equal(t, []string{"writer/fence-1"}, keys)
}

func TestOpenAcceptsWhatIsPlainAndNamesWhatIsNot(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	for _, bucket := range []string{"s3://acme", "S3://acme/", " acme\n"} {
		d, err := s3store.Open(t.Context(), s3store.Config{Bucket: bucket, Endpoint: " " + p.Endpoint + "/ "})
		require.NoError(t, err)
		require.Equal(t, "s3://acme", d.Location())
	}
	for says, c := range map[string]s3store.Config{
		"name is required":       {},
		"any path as the prefix": {Bucket: "s3://acme/prod"},
		`"gs://acme"`:            {Bucket: "gs://acme"},
		`"rot13" is not`:         {Bucket: "acme", ServerSideEncryption: "rot13"},
		"a KMS key needs":        {Bucket: "acme", ServerSideEncryption: "AES256", KMSKeyID: "k"},
		"either Client":          {Bucket: "acme", Client: clientFor(p, nil)},
	} {
		c.Endpoint = p.Endpoint
		_, err := s3store.Open(t.Context(), c)
		require.ErrorContains(t, err, says)
	}
	require.Zero(t, p.Connections())
}

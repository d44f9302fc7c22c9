package s3store_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/s3store"
)

func TestA400ThatMeansThrottlingOrDamageOnTheWayIsRetried(t *testing.T) {
	for _, code := range []string{"ThrottlingException", "Throttling", "RequestLimitExceeded", "BadDigest", "IncompleteBody", "XAmzContentSHA256Mismatch"} {
		t.Run(code, func(t *testing.T) {
			p := rig.New(t, rig.S3).Proxy(t)
			refuse := func(x *rig.Exchange) { x.Fail(http.StatusBadRequest, code, "Try again") }
			d := rig.WithParts(open(t, p, s3store.Config{}), 10)

			p.Fault(1, rig.Write, "", refuse)
			created, err := d.Root().PutIfAbsent(t.Context(), "k", []byte("v"))
			require.NoError(t, err)
			require.True(t, created)

			_, err = d.Objects().Put(t.Context(), "first", rig.Body(rig.Noise(100)), nil) // which settles the kind of checksum
			require.NoError(t, err)
			p.Calls()
			p.Fault(1, rig.WritePart, "", refuse)
			_, err = d.Objects().Put(t.Context(), "large", rig.Body(rig.Noise(100)), nil)
			require.NoError(t, err)
			var sent []rig.Op
			for _, call := range p.Calls() {
				sent = append(sent, call.Op)
			}
			require.Equal(t, []rig.Op{rig.BeginUpload, rig.WritePart, rig.WritePart, rig.Write}, sent)
			require.Equal(t, rig.Noise(100), p.Contents(t)["large"])

			p.Fault(1, rig.Write, "", refuse)
			err = open(t, p, once).Root().Put(t.Context(), "k", nil)
			require.ErrorContains(t, err, code)
			require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)
		})
	}
}

func TestAProfileWhoseNameIsInQuotesIsExplained(t *testing.T) {
	const keys = "\naws_access_key_id=test\naws_secret_access_key=s\n"
	for name, settings := range map[string]string{
		"the profile itself": `[profile "work"]` + keys,
		"its source":         "[profile work]\nrole_arn=arn:aws:iam::000000000000:role/test\nsource_profile=base\n" + `[profile "base"]` + keys,
	} {
		t.Run(name, func(t *testing.T) {
			site, file := rig.New(t, rig.S3), filepath.Join(t.TempDir(), "config")
			require.NoError(t, os.WriteFile(file, []byte(settings), 0o600))
			rig.Setenv(t, "AWS_CONFIG_FILE="+file, "AWS_PROFILE=work")
			_, err := s3store.Open(t.Context(), s3store.Config{Bucket: site.Bucket, Endpoint: site.Endpoint})
			require.ErrorContains(t, err, "failed to get shared config profile")
			require.ErrorContains(t, err, "reads no quoted names")
		})
	}
}

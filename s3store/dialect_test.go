package s3store_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/s3store"
)

func demandQuotedETags(x *rig.Exchange) {
	if tag := x.Request.Header.Get("If-Match"); tag != "" && !strings.HasPrefix(tag, `"`) {
		x.Fail(http.StatusBadRequest, "InvalidArgument", "Invalid Argument: if-match")
	}
}

func demandSHA256(x *rig.Exchange) {
	sum := sha256.Sum256(x.Body)
	switch header := x.Request.Header; {
	case header.Get("Content-MD5") != "":
		x.Fail(http.StatusNotImplemented, "NotImplemented", "A header you provided implies functionality that is not implemented")
	case x.Op == rig.Write && header.Get("X-Amz-Checksum-Sha256") != base64.StdEncoding.EncodeToString(sum[:]):
		x.Fail(http.StatusBadRequest, "BadDigest", "No checksum, or a wrong one")
	}
}

func demandRegion(region string) func(*rig.Exchange) {
	return func(x *rig.Exchange) {
		signature := x.Request.Header.Get("Authorization")
		x.Request.Header.Set("Authorization", strings.Replace(signature, region, "us-east-1", 1)) // where the emulator has the bucket
		if !strings.Contains(signature, "/"+region+"/s3/") {
			x.Send(&rig.Reply{Status: http.StatusMovedPermanently, Header: http.Header{"X-Amz-Bucket-Region": {region}},
				Body: []byte("<Error><Code>PermanentRedirect</Code></Error>")})
		}
	}
}

// demandTime checks signatures by a clock that is ahead of the host's, and dates its replies
// by another.
func demandTime(checks, dates time.Duration) func(*rig.Exchange) {
	return func(x *rig.Exchange) {
		signed, err := time.Parse("20060102T150405Z", x.Request.Header.Get("X-Amz-Date"))
		if err == nil && time.Now().Add(checks).Sub(signed).Abs() < 15*time.Minute {
			rig.ShiftDate(dates)(x)
			return
		}
		x.Send(&rig.Reply{Status: http.StatusForbidden, Header: http.Header{"Date": {time.Now().Add(dates).UTC().Format(http.TimeFormat)}},
			Body: []byte("<Error><Code>RequestTimeTooSkewed</Code></Error>")})
	}
}

func TestAServicesDialectIsLearntOnceFromItsRefusal(t *testing.T) {
	for name, demand := range map[string]func(*rig.Exchange){
		"quoted ETags":                 demandQuotedETags,
		"no Content-MD5":               demandSHA256,
		"another region":               demandRegion("eu-west-1"),
		"a host that is behind":        demandTime(20*time.Minute, 20*time.Minute),
		"a host that is ahead":         demandTime(-20*time.Minute, -20*time.Minute),
		"a gateway with a wrong clock": demandTime(0, 3*time.Hour),
	} {
		for _, first := range []rig.Op{rig.Write, rig.Stat} {
			t.Run(fmt.Sprint(name, ", beginning with a ", first), func(t *testing.T) {
				p := rig.New(t, rig.S3).Proxy(t)
				p.Plant(t, "there", "")
				d := open(t, p, s3store.Config{Options: controlplane.Options{Attempts: 1}})
				p.Script(demand)
				for range map[rig.Op]int{rig.Stat: 2}[first] { // the answer to a HEAD has no code
					_, err := d.Objects().Stat(t.Context(), "there")
					require.NoError(t, err)
				}
				writeEveryWay(t, d)

				p.Calls()
				v, err := d.Root().Create(t.Context(), "k", []byte("1"))
				require.NoError(t, err)
				_, err = d.Root().PutIfVersion(t.Context(), "k", []byte("2"), v)
				require.NoError(t, err)
				_, err = d.Root().PutIfVersion(t.Context(), "k", []byte("3"), v)
				require.ErrorIs(t, err, controlplane.ErrConflict)
				require.Len(t, p.Calls(), 3, "one request for each call")
			})
		}
	}
}

func TestADialectThatDoesNotHelpIsNotKept(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	root := open(t, p, s3store.Config{}).Root()
	v, err := root.Create(t.Context(), "k", nil)
	require.NoError(t, err)
	var hiccups atomic.Int32
	p.Script(func(x *rig.Exchange) {
		if hiccups.Add(1) == 1 {
			x.Fail(http.StatusBadRequest, "InvalidArgument", "Something else")
		} else if strings.Contains(x.Request.Header.Get("If-Match"), `"`) { // as on Ceph
			x.Fail(http.StatusPreconditionFailed, "PreconditionFailed", "No match")
		}
	})
	_, err = root.PutIfVersion(t.Context(), "k", nil, v)
	require.Error(t, err)
	_, err = root.PutIfVersion(t.Context(), "k", nil, v)
	require.NoError(t, err)
}

func TestAGivenRegionIsNotLeftAndAChangingOneIsNotChasedForEver(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	p.Script(demandRegion("eu-west-1"))
	require.ErrorContains(t, open(t, p, s3store.Config{Region: "us-east-2"}).Root().Put(t.Context(), "k", nil), "set the region to eu-west-1")
	require.Len(t, p.Calls(), 1)

	var n atomic.Int32
	p.Script(func(x *rig.Exchange) { demandRegion(fmt.Sprint("region-", n.Add(1)))(x) })
	require.Error(t, open(t, p, s3store.Config{}).Root().Put(t.Context(), "k", nil))
	require.Len(t, p.Calls(), 5)
}

func TestADirectoryBucketGetsASessionAndNoContentMD5(t *testing.T) {
	var writes atomic.Int32
	var sessionStatus atomic.Int32
	server := rig.ServeTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("session"):
			w.WriteHeader(cmp.Or(int(sessionStatus.Swap(0)), http.StatusOK))
			fmt.Fprintf(w, `<CreateSessionResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey>
				<SessionToken>c</SessionToken><Expiration>%s</Expiration></Credentials></CreateSessionResult>`, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
		case writes.Add(1) > 1 || r.Header.Get("Content-MD5") != "" || r.Header.Get("X-Amz-S3session-Token") != "c":
			w.WriteHeader(http.StatusNotImplemented)
		default:
			w.Header().Set("ETag", `"1"`)
		}
	}))
	t.Setenv("AWS_CA_BUNDLE", server.Certificates)
	d, err := s3store.Open(t.Context(), s3store.Config{Bucket: "b--usw2-az1--x-s3", Region: "us-west-2", Endpoint: server.URL, ForcePathStyle: true})
	require.NoError(t, err)
	defer d.Close()

	sessionStatus.Store(http.StatusForbidden)
	require.ErrorContains(t, d.Root().Put(t.Context(), "k", nil), "s3express:CreateSession")
	sessionStatus.Store(http.StatusServiceUnavailable)
	require.NoError(t, d.Root().Put(t.Context(), "k", nil))
}

func TestAProxyMayRewriteAcceptEncoding(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	p.Script(func(x *rig.Exchange) {
		if header := x.Request.Header; strings.Contains(header.Get("Authorization"), "accept-encoding") || header.Get("Accept-Encoding") != "identity" {
			x.Fail(http.StatusForbidden, "SignatureDoesNotMatch", "A signed header has changed")
		}
	})
	d := open(t, p, s3store.Config{})
	writeEveryWay(t, d)
	_, err := d.Root().Get(t.Context(), "empty")
	require.NoError(t, err)
	_, err = d.Root().List(t.Context(), "")
	require.NoError(t, err)
}

func TestAnArchivedObjectIsNoMatterOfPermissions(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	p.Script(func(x *rig.Exchange) {
		x.Fail(http.StatusForbidden, "InvalidObjectState", "The operation is not valid for the object's storage class")
	})
	_, _, err := open(t, p, s3store.Config{}).Objects().Open(t.Context(), "file")
	require.ErrorContains(t, err, "Restore it")
	require.NotErrorIs(t, err, controlplane.ErrAccessDenied)
	require.NotContains(t, err.Error(), "s3:GetObject")
}

func TestAnEndpointFromTheEnvironmentIsToldToSetPathStyle(t *testing.T) {
	standard := net.DefaultResolver
	defer func() { net.DefaultResolver = standard }()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("this test asks no name server")
	}}
	rig.Setenv(t, "AWS_ENDPOINT_URL=http://storage.invalid:9000", "NO_PROXY=*", "no_proxy=*")
	d, err := s3store.Open(t.Context(), s3store.Config{Bucket: "acme", Options: controlplane.Options{Attempts: 1}})
	require.NoError(t, err)
	_, err = d.Root().Get(t.Context(), "k")
	require.ErrorContains(t, err, "acme.storage.invalid:9000")
	require.ErrorContains(t, err, "forcePathStyle=true")
}

package controlplane_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
)

func answer(status int, kind, body string) func(*rig.Exchange) {
	return func(x *rig.Exchange) {
		x.Send(&rig.Reply{Status: status, Header: http.Header{"Content-Type": {kind}}, Body: []byte(body)})
	}
}

func failure(status int, code, message string) func(*rig.Exchange) {
	return func(x *rig.Exchange) { x.Fail(status, code, message) }
}

func TestAFailureNamesItsCauseAndIsNeverNotFound(t *testing.T) {
	cases := []struct {
		name     string
		only     rig.Kind
		script   func(*rig.Exchange)
		sentinel error
		says     string
	}{
		{name: "missing bucket", script: failure(404, "NoSuchBucket", "The specified bucket does not exist."),
			sentinel: controlplane.ErrBucketNotFound, says: "Check the bucket's name"},
		{name: "denied", script: (*rig.Exchange).Deny, sentinel: controlplane.ErrAccessDenied, says: "This needs s"},
		{name: "expired token", only: rig.S3, script: failure(400, "ExpiredToken", "Expired"),
			sentinel: controlplane.ErrAccessDenied, says: "have expired"},
		{name: "expired token", only: rig.GCS, script: failure(401, "", "Invalid Credentials"),
			sentinel: controlplane.ErrAccessDenied, says: "have expired"},
		{name: "wrong region, 301", only: rig.S3, script: inRegion(301, "PermanentRedirect"), says: "set the region to eu-west-2"},
		{name: "wrong region, 400", only: rig.S3, script: inRegion(400, "AuthorizationHeaderMalformed"), says: "set the region to eu-west-2"},
		{name: "server fault", script: serverFault, says: "HTTP 500"},
		{name: "a web server's 404", script: func(x *rig.Exchange) { x.WebPage(404) }, says: "Check the endpoint"},
		{name: "a bare 404", script: answer(404, "text/plain", "Not Found"), sentinel: controlplane.ErrBucketNotFound, says: "endpoint"},
		{name: "a web server's 200", script: func(x *rig.Exchange) { x.WebPage(200) }, says: "Check the endpoint"},
		{name: "an empty 200", script: answer(200, "text/plain", ""), says: "Check the endpoint"},
		{name: "a plain 200", script: answer(200, "text/plain", "ok"), says: "Check the endpoint"},
		{name: "another API's XML", script: answer(200, "application/xml", "<status>ok</status>"), says: "Check the endpoint"},
		{name: "another API's JSON", script: answer(200, "application/json", `{"status":"ok"}`), says: "Check the endpoint"},
		{name: "a redirect to a login page", says: "HTTP 302", script: func(x *rig.Exchange) {
			x.Send(&rig.Reply{Status: 302, Header: http.Header{"Location": {"/login"}}})
		}},
	}
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.OpenWith(t, once).Root()
		for _, c := range cases {
			if c.only != "" && c.only != p.Kind {
				continue
			}
			p.Script(c.script)
			for _, call := range fiveCalls {
				t.Run(c.name+"/"+call.name, func(t *testing.T) {
					err := call.do(t.Context(), root, "k")
					require.ErrorContains(t, err, c.says)
					require.ErrorContains(t, err, p.Bucket+"/prod/_control/k")
					require.NotErrorIs(t, err, controlplane.ErrNotFound)
					require.NotContains(t, err.Error(), payload)
					require.NotContains(t, err.Error(), rig.Secret)
					if c.sentinel != nil {
						require.ErrorIs(t, err, c.sentinel)
					}
				})
			}
		}
	})
}

func inRegion(status int, code string) func(*rig.Exchange) {
	return func(x *rig.Exchange) {
		x.Send(&rig.Reply{Status: status, Header: http.Header{"X-Amz-Bucket-Region": {"eu-west-2"}},
			Body: []byte("<Error><Code>" + code + "</Code></Error>")})
	}
}

func TestABucketThatWasNeverMadeIsNotAMissingRecord(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		site.Bucket += "-missing"
		d := site.OpenWith(t, once)
		for _, call := range fiveCalls {
			err := call.do(t.Context(), d.Root(), "k")
			require.ErrorIs(t, err, controlplane.ErrBucketNotFound, call.name)
			require.NotErrorIs(t, err, controlplane.ErrNotFound, call.name)
		}
		_, err := d.Objects().Stat(t.Context(), "k")
		require.ErrorIs(t, err, controlplane.ErrBucketNotFound)
		require.ErrorIs(t, d.Root().DeleteIfVersion(t.Context(), "k", "1"), controlplane.ErrBucketNotFound)
	})
}

func TestOnlyAVague404CostsAListing(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Script(failure(404, "NoSuchKey", "No such object: b/The specified bucket does not exist."))
		_, err := p.Open(t).Root().Get(t.Context(), "k")
		require.ErrorIs(t, err, controlplane.ErrNotFound)
		require.Equal(t, []rig.Op{rig.Read}, ops(p.Calls()))

		p.Fault(rig.Forever, rig.Read, "k", answer(404, "text/plain", "Not Found"))
		root := p.Open(t).Root()
		for _, want := range [][]rig.Op{{rig.Read, rig.List}, {rig.Read}} {
			_, err = root.Get(t.Context(), "k")
			require.ErrorIs(t, err, controlplane.ErrNotFound)
			require.Equal(t, want, ops(p.Calls()))
		}
	})
}

func TestAVague404IsNotBelievedAgainstTheListing(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Plant(t, "_control/k", "there")
		p.Fault(1, rig.Read, "k", answer(404, "text/plain", "Not Found"))
		requireRecord(t, p.Open(t).Root(), "k", "there")
	})
}

func TestTheBucketsLastAnswerVouchesForItForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listings := 0
		root := rig.Intercept(localstore.OpenMemory(), once, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if call.Op == rig.Read {
				return &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrNotFound, Unconfirmed: true}
			}
			listings++
			return do(ctx)
		}).Root()
		for _, step := range []struct {
			after    time.Duration
			listings int
		}{{0, 1}, {59 * time.Second, 1}, {2 * time.Second, 2}} {
			time.Sleep(step.after)
			_, err := root.Get(t.Context(), "k")
			require.ErrorIs(t, err, controlplane.ErrNotFound)
			require.Equal(t, step.listings, listings)
		}
	})
}

func TestARecordThatIsCutShortIsNeverReturned(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Plant(t, "_control/k", payload)
		root := p.OpenWith(t, twice).Root()
		p.Fault(1, rig.Read, "k", (*rig.Exchange).Cut)
		requireRecord(t, root, "k", payload)

		p.Script((*rig.Exchange).Cut)
		data, err := root.Get(t.Context(), "k")
		require.ErrorContains(t, err, "broke off")
		require.Empty(t, data)
	})
}

func TestAgeGoesByTheBucketsClock(t *testing.T) {
	written := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Plant(t, "_control/k", "v")
		root := p.Open(t).Root()
		for _, c := range []struct {
			name string
			date []string
			want time.Duration
		}{
			{"less the resolution", []string{written.Add(30 * time.Second).Format(http.TimeFormat)}, 29 * time.Second},
			{"written in the future", []string{written.Add(-time.Hour).Format(http.TimeFormat)}, 0},
			{"no date", nil, 0},
		} {
			p.Script(func(x *rig.Exchange) {
				header := x.Forward().Header
				header["Date"] = c.date
				header.Set("Last-Modified", written.Format(http.TimeFormat))
			})
			record, err := root.Read(t.Context(), "k")
			require.NoError(t, err, c.name)
			require.Equal(t, c.want, record.Age, c.name)
		}
	})
}

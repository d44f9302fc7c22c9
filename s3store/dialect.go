package s3store

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// dialect is how requests must be worded for one service. Services disagree and do not say
// which they are, so a driver starts with what most accept, and learns from refusals.
type dialect struct {
	region string // the bucket's, if it is not the configured one
	// quotedETags is for R2, which answers a bare one with 400. Bare comes first, since Ceph,
	// Hetzner and Spaces answer a quoted one with 412, which looks like any conflict.
	quotedETags bool
	// sha256 takes the place of Content-MD5, which directory buckets and FIPS mode forbid.
	sha256 bool
	clock  signingClock
}

// signingClock says what dates a signature. The SDK goes by the Date of the last reply.
type signingClock int

const (
	clocksAgree  signingClock = iota
	serviceClock              // the host's is wrong, so the SDK's correction is needed
	hostClock                 // the replies' Date is a gateway's, and wrong
)

func isDirectoryBucket(name string) bool {
	return strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3")
}

func (d dialect) apply(o *s3.Options) {
	o.Region = cmp.Or(d.region, o.Region)
	o.DisableClockSkewCorrection = o.DisableClockSkewCorrection || d.clock == hostClock
}

func (d dialect) ifMatch(c driver.Condition) *string {
	switch {
	case c.Kind != driver.IfVersion:
		return nil
	case d.quotedETags:
		return aws.String(`"` + string(c.Version) + `"`)
	}
	return aws.String(string(c.Version))
}

func (d dialect) describe() (quirks []string) {
	for quirk, applies := range map[string]bool{
		"the bucket is in the region " + d.region + ", and setting that saves a request":       d.region != "",
		"If-Match needs its ETag in quotes, as on Cloudflare R2":                               d.quotedETags,
		"writes carry SHA-256 and not Content-MD5, as a directory bucket or FIPS mode needs":   d.sha256,
		"this host's clock is minutes from the service's, so signatures go by the service's":   d.clock == serviceClock,
		"the replies' Date is minutes from the clock that checks signatures, so it is ignored": d.clock == hostClock,
	} {
		if applies {
			quirks = append(quirks, quirk)
		}
	}
	slices.Sort(quirks)
	return quirks
}

// Quirks tells doctor what has been learnt.
func (b *bucket) Quirks() []string { return b.dialect.Load().describe() }

func (b *bucket) region(d dialect) string { return cmp.Or(d.region, b.client.Options().Region) }

// refusal is an answer that shows that a request had no effect, and that may be about its wording.
type refusal struct {
	status        int
	code, message string // empty for a HEAD, whose answer has no body
	sent, replied http.Header
}

func asRefusal(err error) (r refusal, ok bool) {
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if _, ofCredentials := errors.AsType[*driver.Error](err); !answered || ofCredentials || answer.Response.Request == nil {
		return r, false
	}
	request := answer.Response.Request
	r = refusal{status: answer.HTTPStatusCode(), sent: request.Header, replied: answer.Response.Header}
	if api, ok := errors.AsType[smithy.APIError](err); ok && request.Method != http.MethodHead {
		r.code = api.ErrorCode()
		r.message = api.ErrorMessage()
	}
	return r, slices.Contains([]int{http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusBadRequest, http.StatusForbidden, http.StatusNotImplemented}, r.status)
}

// mayBe reports whether the refusal has one of the codes, or could have had it.
func (r refusal) mayBe(codes ...string) bool {
	return slices.Contains(codes, r.code) || (r.code == "" && (r.status == http.StatusBadRequest || r.status == http.StatusForbidden))
}

// mayBeAboutTheChecksum tells a 501 for Content-MD5 from one for the write's condition.
func (r refusal) mayBeAboutTheChecksum() bool {
	return r.sent.Get("If-Match")+r.sent.Get("If-None-Match") == "" || aboutAHeader.MatchString(r.message)
}

func (r refusal) blamesCredentials() bool {
	return r.mayBe("ExpiredToken", "TokenRefreshRequired", "InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch")
}

var (
	regionName   = regexp.MustCompile(`^[a-z0-9-]{1,40}$`) // it becomes part of a host name
	aboutAHeader = regexp.MustCompile(`(?i)header|md5|checksum|not implemented`)
)

// reword returns the dialect that might mend a refusal, or d if none would.
func (b *bucket) reword(d dialect, r refusal) dialect {
	region := r.replied.Get("X-Amz-Bucket-Region")
	signedAt, unsigned := time.Parse("20060102T150405Z", r.sent.Get("X-Amz-Date"))
	switch {
	case b.mayChangeRegion && r.status <= http.StatusBadRequest && regionName.MatchString(region) && region != b.region(d):
		d.region = region
	case r.status == http.StatusNotImplemented && r.sent.Get("Content-MD5") != "" && r.mayBeAboutTheChecksum():
		d.sha256 = true
	case r.code == "InvalidArgument" && r.sent.Get("If-Match") != "":
		d.quotedETags = true
	case unsigned != nil:
	case r.mayBe("RequestTimeTooSkewed", "SignatureDoesNotMatch") && cloud.ClocksDiffer(r.replied, signedAt):
		d.clock = serviceClock
		if !cloud.ClocksDiffer(r.replied, time.Now()) { // the host's clock has been set right
			d.clock = clocksAgree
		}
	case r.mayBe("RequestTimeTooSkewed") && cloud.ClocksDiffer(r.replied, time.Now()):
		d.clock = hostClock
	}
	return d
}

// send makes a request, and classifies its failure. If the service refuses its wording or
// its credentials, it is sent again, once with each remedy. That is no retry: a refused
// request had no effect. A dialect is kept only once the service has accepted it.
func (b *bucket) send(ctx context.Context, denied string, request func(dialect) error) error {
	known := b.dialect.Load()
	d, renewed := *known, false
	var tried []dialect
	for {
		err := request(d)
		r, refused := asRefusal(err)
		if !refused {
			// Only a success shows that quotes are wanted: a service that wants none answers them with 412.
			if d != *known && wasUnderstood(err) && (err == nil || d.quotedETags == known.quotedETags) {
				b.learn(ctx, known, d)
			}
			if err == nil {
				return nil
			}
			return b.classify(err, denied)
		}

		const mostDialects = 5
		tried = append(tried, d)
		if next := b.reword(d, r); !slices.Contains(tried, next) && len(tried) < mostDialects {
			d = next
			continue
		}
		if renewed || !r.blamesCredentials() || b.credentials == nil || !b.credentials.renew(ctx, r.sent) {
			return b.classify(err, denied)
		}
		b.log.InfoContext(ctx, "the service refused the credentials; trying new ones")
		renewed = true
	}
}

// wasUnderstood reports whether a request got as far as an answer about its key.
func wasUnderstood(err error) bool {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return err == nil || (ok && slices.Contains([]int{http.StatusNotFound, http.StatusPreconditionFailed}, answer.HTTPStatusCode()))
}

// learn keeps a dialect, unless another request has taught one since. What is lost that
// way is learnt again.
func (b *bucket) learn(ctx context.Context, known *dialect, d dialect) {
	if b.dialect.CompareAndSwap(known, &d) {
		b.log.InfoContext(ctx, "adapted to the service", "quirks", strings.Join(d.describe(), "; "))
	}
}

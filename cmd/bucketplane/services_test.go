//go:build unix

package main_test

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// secured is a site behind TLS and HTTP/2, whose credentials come from a token service.
type secured struct {
	front    *rig.TLSServer
	tokens   *rig.TokenService
	url      string
	settings []string
}

// eachSecured runs a test that mostly waits on each emulator. Tokens last for the given time.
func eachSecured(t *testing.T, lifetime time.Duration, test func(*testing.T, secured)) {
	rig.Slow(t)
	t.Parallel()
	var running sync.WaitGroup
	defer running.Wait()
	for _, kind := range []rig.Kind{rig.S3, rig.GCS} {
		// These are the package's longest waits. As parallel subtests they would queue behind all the rest.
		running.Go(func() { t.Run(string(kind), func(t *testing.T) { test(t, newSecured(t, kind, lifetime)) }) })
	}
}

func newSecured(t *testing.T, kind rig.Kind, lifetime time.Duration) secured {
	site := rig.New(t, kind)
	s := secured{front: rig.OverTLS(t, site.Endpoint), tokens: rig.NewTokenService(t, lifetime)}
	s.url, s.settings = strings.Replace(site.URL(), site.Endpoint, s.front.URL, 1), s.tokens.Settings(t)
	return s
}

func (s secured) start(t *testing.T, args ...string) *process {
	t.Helper()
	return startWith(t, s.settings, s.url, args...)
}

func startWith(t *testing.T, settings []string, url string, args ...string) *process {
	t.Helper()
	cmd := command(url, args...)
	cmd.Env = append(cmd.Env, settings...)
	return launch(t, cmd)
}

// expired is the lifetime of a token that every request has to renew.
const expired = -time.Hour

// outlastTheHold says when it has started, and lasts longer than an unrenewed hold of 20 s.
var outlastTheHold = underLease("--ttl 20s", "echo holding; sleep 17")

func TestALeaseOutlastsAConnectionThatGoesSilent(t *testing.T) {
	eachSecured(t, time.Hour, func(t *testing.T, s secured) {
		p := s.start(t, outlastTheHold...)
		p.await("stdout", "holding")
		s.front.Silence()
		requireExit(t, p.wait(), 0, "")
	})
}

func TestALeaseOutlastsOneRequestForATokenThatIsNeverAnswered(t *testing.T) {
	outlastOneFailedToken(t, rig.NeverAnswer)
}

func TestALeaseOutlastsOneRequestForATokenThatIsThrottled(t *testing.T) {
	outlastOneFailedToken(t, http.StatusTooManyRequests)
}

func TestALeaseOutlastsOneRequestForATokenThatFails(t *testing.T) {
	outlastOneFailedToken(t, http.StatusServiceUnavailable)
}

func outlastOneFailedToken(t *testing.T, status int) {
	eachSecured(t, expired, func(t *testing.T, s secured) {
		s.tokens.Fail(1, status)
		p := s.start(t, outlastTheHold...)
		p.await("stdout", "holding")
		s.tokens.Fail(1, status)
		requireExit(t, p.wait(), 0, "")
		_, left := s.tokens.Asked()
		assert.Zero(t, left, "the fault did not strike")
	})
}

func TestATokenServiceThatIsBusyForAWhileIsRetried(t *testing.T) {
	eachSecured(t, time.Hour, func(t *testing.T, s secured) {
		s.tokens.Fail(4, http.StatusServiceUnavailable) // more than the AWS SDK's own three tries
		requireExit(t, s.start(t, "put", "k").finish(""), 0, "")
	})
}

func TestATokenServiceThatNeverAnswersHoldsUpNeitherAReleaseNorASignal(t *testing.T) {
	eachSecured(t, expired, func(t *testing.T, s secured) {
		holder := s.start(t, underLease("--ttl 30s", "echo holding; cat")...)
		holder.await("stdout", "holding")
		s.tokens.Fail(rig.Forever, rig.NeverAnswer)

		reader := s.start(t, "get", "k", "--verbose")
		reader.await("stderr", "still waiting for a request")
		reader.signal(syscall.SIGTERM)
		requireExit(t, reader.wait(), 143, "credentials")
		requireExit(t, holder.finish(""), 0, "was not released") // after it has tried for one TTL
	})
}

func TestAProxysPasswordIsNeverShown(t *testing.T) {
	refusing := rig.New(t, rig.S3).Proxy(t)
	refusing.Script((*rig.Exchange).Deny)
	proxy := strings.Replace(refusing.Endpoint, "://", "://user:"+rig.Secret+"-proxy@", 1)
	p := startWith(t, []string{"HTTPS_PROXY=" + proxy, "NO_PROXY=", "no_proxy="}, "s3://acme?endpoint=https://storage.invalid", "get", "k", "--verbose")
	p.await("stderr", "Forbidden")
	p.signal(syscall.SIGTERM)
	assert.NotContains(t, p.wait().stderr, rig.Secret)
}

func TestWritesWorkInFIPSMode(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		for _, args := range [][]string{underLease("", "true"), {"push", tree(t, files{"f": "1"})}} {
			requireExit(t, startWith(t, []string{"GODEBUG=fips140=only"}, site.URL(), args...).finish(""), 0, "")
		}
	})
}

func TestAWaiterOutlastsAnOutage(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		holder, proxy := hold(t, site.URL()), site.Proxy(t)
		waiter := start(t, proxy.URL(), underLease("--wait 5m", "echo $BUCKETPLANE_FENCE")...)
		waiter.await("stderr", "waiting")

		proxy.Script((*rig.Exchange).Unavailable)
		waiter.await("stderr", "for the bucket, which is failing")
		proxy.Script(nil)
		assert.Zero(t, holder.finish("").status)
		o := waiter.wait()
		requireExit(t, o, 0, "")
		assert.Equal(t, "2\n", o.stdout)
	})
}

func TestABucketThatHasNeverAnsweredIsNotWaitedFor(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	proxy := rig.New(t, rig.S3).Proxy(t)
	proxy.Script((*rig.Exchange).Drop)
	requireExit(t, run(t, proxy.URL(), underLease("--wait 1h", "true")...), 1, "gave up after attempt 8")
}

func TestATryKeepsItsTimeLimitBesideAStoppedProcessWithTheDirectorysLock(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	dir := t.TempDir()
	succeed(t, dir, "put", "k")
	stopped := flock.New(filepath.Join(dir, "bucketplane-store", "lock"))
	require.NoError(t, stopped.Lock())
	defer stopped.Close()

	o := run(t, dir, underLease("--wait 0s", "true")...)
	requireExit(t, o, 1, "not granted within 15s")
	assert.Contains(t, o.stderr, "has the directory's lock")
}

func TestOnlyVerboseTellsOfRetries(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy, dir := site.Proxy(t), tree(t, files{"f": "1"})
		succeed(t, site.URL(), "push", dir) // so that the pull does not warn of a new namespace
		for _, args := range [][]string{{"put", "k"}, {"ls"}, {"lease", "status"}, {"pull", dir}, {"doctor"}} {
			proxy.Fault(1, rig.List, "", (*rig.Exchange).Unavailable)
			succeed(t, proxy.URL(), args...)
			first := map[string]rig.Op{"put": rig.Write, "doctor": rig.Write}[args[0]]
			proxy.Fault(1, cmp.Or(first, rig.List), "", (*rig.Exchange).Unavailable)
			requireExit(t, run(t, proxy.URL(), append(args, "--verbose")...), 0, "retrying a request; location: "+site.URL()[:5])
		}
	})
}

func TestAnEndpointThatEndsInTheBucketIsWarnedOfAndFailsDoctor(t *testing.T) {
	site := rig.New(t, rig.S3)
	url := site.URL() + "/" + site.Bucket
	requireExit(t, run(t, url, "put", "k"), 0, "Write the endpoint as "+site.Endpoint+".")
	o := run(t, url, "doctor")
	assert.Equal(t, 1, o.status)
	assert.Regexp(t, `\nlocation +failed`, o.stdout)
}

func TestDoctorFailsAStoreThatWasStartedInSwampsDirectory(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	dir := t.TempDir()
	succeed(t, dir, "put", "k")
	require.NoError(t, os.Mkdir(filepath.Join(dir, "_control"), 0o777))
	o := run(t, dir, "doctor")
	assert.Equal(t, 1, o.status)
	assert.Regexp(t, `\nlocation +failed .*swamp`, o.stdout)
}

func TestAVariableLeftInTheAddressIsWarnedOfAndNamedByDoctor(t *testing.T) {
	t.Parallel()
	url := filepath.Join(t.TempDir(), "${STAGE}")
	requireExit(t, run(t, url, underLease("", "true")...), 0, `warning: the datastore's address holds "${STAGE}"`)
	o := run(t, url, "doctor")
	assert.Zero(t, o.status)
	assert.Regexp(t, `\nlocation +warning .*\$\{STAGE\}`, o.stdout)
}

package s3store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/bucketplane/bucketplane/internal/cloud"
)

const (
	// refreshEarly is how long before their expiry credentials are renewed, which allows for
	// a host whose clock is behind, and for an outage of whatever issues them.
	refreshEarly = 2 * time.Minute
	// earlyRefreshWait is how long a request waits for a renewal that it could do without.
	earlyRefreshWait = 500 * time.Millisecond
	// reloadEvery limits how often the service's refusals make us look for new credentials.
	reloadEvery = time.Second
)

// credentials stands between the SDK's provider and its signer. Its errors are classified.
type credentials struct {
	reload func(context.Context) (aws.CredentialsProvider, error) // nil for a user's own client

	mu       sync.Mutex
	provider aws.CredentialsProvider
	last     aws.Credentials // the last that the provider gave
	reloaded time.Time
}

// Retrieve implements [aws.CredentialsProvider].
func (c *credentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	c.mu.Lock()
	provider, last := c.provider, c.last
	c.mu.Unlock()

	// The SDK's cache reports an expiry that is refreshEarly before the real one.
	lastWillDo := c.reload != nil && last.Expired() && time.Since(last.Expires) < refreshEarly
	if lastWillDo {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, earlyRefreshWait) // the SDK's request goes on without us
		defer cancel()
	}
	found, err := provider.Retrieve(ctx)
	switch {
	case err != nil && lastWillDo:
		return last, nil
	case err != nil:
		return found, retrievalFailure(err, last.HasKeys())
	}
	if part := partWithLineBreak(found); part != "" {
		return found, cloud.NoCredentials("usable AWS", fmt.Errorf("the %s holds a line break or a stray space", part), false,
			"Remove it. A file or a secret that was made with echo ends in one.")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = found
	return found, nil
}

// renew is for credentials that the service has refused. They may have expired by its
// clock, or an agent may have rewritten their file, which the SDK reads only once. It
// reports whether there are other credentials now than the ones that signed refused.
func (c *credentials) renew(ctx context.Context, refused http.Header) bool {
	c.mu.Lock()
	due := time.Since(c.reloaded) >= reloadEvery
	if due {
		c.reloaded = time.Now()
		c.discard(ctx)
	}
	c.mu.Unlock()

	now, err := c.Retrieve(ctx)
	same := strings.Contains(refused.Get("Authorization"), "="+now.AccessKeyID+"/") && refused.Get("X-Amz-Security-Token") == now.SessionToken
	return err == nil && !same
}

// discard makes the next retrieval go to the source. The caller holds the lock.
func (c *credentials) discard(ctx context.Context) {
	c.last.CanExpire = false // so that they are not fallen back on
	if c.reload != nil {
		if provider, err := c.reload(ctx); err == nil && provider != nil { // a file may be half written
			c.provider = provider
			return
		}
	}
	if cache, ok := c.provider.(*aws.CredentialsCache); ok {
		cache.Invalidate()
	}
}

// partWithLineBreak names a part that cannot be right. A self-hosted service's secret may
// hold spaces.
func partWithLineBreak(c aws.Credentials) string {
	switch {
	case strings.ContainsFunc(c.AccessKeyID, unicode.IsControl) || strings.TrimSpace(c.AccessKeyID) != c.AccessKeyID:
		return "access key (AWS_ACCESS_KEY_ID)"
	case strings.ContainsFunc(c.SecretAccessKey, unicode.IsControl):
		return "secret key (AWS_SECRET_ACCESS_KEY)"
	case strings.ContainsFunc(c.SessionToken, unicode.IsControl):
		return "session token (AWS_SESSION_TOKEN)"
	}
	return ""
}

// identityProviderOutages are the codes that STS gives, with the status 400, while it cannot
// fetch the keys to check a web identity's token.
var identityProviderOutages = []string{"IDPCommunicationError", "InvalidIdentityToken"}

// retrievalFailure classifies the provider's error. The metadata service is the last place
// that the SDK tries, so unless it has answered before, its silence means "no credentials".
func retrievalFailure(err error, foundBefore bool) error {
	const hint = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or sign in again."
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok { // its text quotes the process's output
		return cloud.NoCredentials("AWS", errors.New("the profile's credential_process failed"), false, hint)
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && slices.Contains(identityProviderOutages, refusal.ErrorCode()) {
		failure := cloud.NoCredentials("AWS", refusal, true, "")
		failure.Hint = "STS says so when it cannot reach the identity provider. If it lasts, check the token, and the provider's settings in IAM."
		return failure
	}
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	mayPass := retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool() ||
		(answered && answer.HTTPStatusCode() == http.StatusTooManyRequests) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	nowhereElse := !foundBefore && strings.Contains(err.Error(), "no EC2 IMDS role found") && (!answered || answer.HTTPStatusCode() == 0)
	return cloud.NoCredentials("AWS", err, mayPass && !nowhereElse, hint)
}

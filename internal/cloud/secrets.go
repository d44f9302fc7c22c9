package cloud

import (
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/text"
)

// The SDKs quote their input when it is wrong, and their input is where the secrets are.
var (
	// secretVariable holds a secret, or a path in whose place people paste one.
	secretVariable = regexp.MustCompile(`^(AWS|GOOGLE)_.*(SECRET|TOKEN|CREDENTIALS|_FILE|_BUNDLE)`)
	// addressVariable holds an address, which may have a password or a query.
	addressVariable = regexp.MustCompile(`(?i)^(AWS_ENDPOINT_URL.*|.*_PROXY|GCE_METADATA_HOST)$`)

	urlPassword = regexp.MustCompile(`://[^\s"]*@`)
	urlQuery    = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*`)
)

// hideSecrets names each variable in place of its value, and cuts URLs down to their place.
func hideSecrets(message string) string {
	const shortest = 8 // anything shorter is no secret, and would match ordinary words
	for _, setting := range os.Environ() {
		name, value, _ := strings.Cut(setting, "=")
		value = strings.TrimSpace(value)
		secret := secretVariable.MatchString(name) || (addressVariable.MatchString(name) && strings.ContainsAny(value, "@?"))
		if secret && len(value) >= shortest {
			quoted := strconv.Quote(value)
			message = strings.NewReplacer(value, "$"+name, quoted[1:len(quoted)-1], "$"+name).Replace(message)
		}
	}
	return urlQuery.ReplaceAllString(urlPassword.ReplaceAllString(message, "://"), "$1")
}

// Explanation returns what an SDK says of its settings or credentials, fit to be shown. It
// stops at the first line's end or at a quoted document, which may be a key or a token.
func Explanation(err error) string {
	message := hideSecrets(err.Error())
	if end := strings.IndexAny(message, "{<\n"); end >= 0 {
		message = message[:end]
	}
	return text.Excerpt(strings.TrimRight(message, ` :,"`))
}

// NoCredentials classifies a request that was not sent for want of credentials. It keeps
// the cause only if all of its text may be shown.
func NoCredentials(whose string, cause error, mayPass bool, hint string) *driver.Error {
	explanation := Explanation(cause)
	if explanation != cause.Error() {
		cause = errors.New(explanation)
	}
	if mayPass {
		return &driver.Error{Outcome: driver.NotApplied, Message: "could not get " + whose + " credentials: " + explanation, Err: cause,
			Hint: "Check that the service which issues the credentials can be reached from here."}
	}
	return &driver.Error{Outcome: driver.Refused, Message: "no " + whose + " credentials: " + explanation, Hint: hint, Err: failure.OfCredentials(cause)}
}

// BlameCredentials marks an answer as the service's refusal of the credentials themselves.
func BlameCredentials(answer *driver.Error, hint string) {
	answer.Sentinel = driver.ErrAccessDenied
	answer.Hint = hint
	answer.Err = failure.OfCredentials(answer.Err)
}

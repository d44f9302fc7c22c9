// Package cloud holds what the S3 and GCS drivers share: reading their settings,
// and classifying HTTP's answers and failures. It links no SDK.
package cloud

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

var bucketPattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,253}[A-Za-z0-9])?$`)

// BucketName returns the bare name of a bucket, which may be given as
// scheme://name for any of the schemes.
func BucketName(given string, schemes ...string) (string, error) {
	name := strings.TrimSpace(given)
	if scheme, rest, ok := strings.Cut(name, "://"); ok {
		for _, known := range schemes {
			if strings.EqualFold(scheme, known) {
				name = rest
			}
		}
	}
	name = strings.TrimRight(name, "/")
	switch {
	case name == "":
		return "", errors.New("the bucket's name is required")
	case strings.ContainsAny(name, "@?"): // not echoed: it may hold a secret
		return "", errors.New("the bucket's name must not hold credentials or parameters")
	case !bucketPattern.MatchString(name):
		return "", fmt.Errorf("%q is not a bucket's name: give the name alone, such as \"acme\", and any path as the prefix", given)
	}
	return name, nil
}

// Endpoint checks a service's address, and returns it without a final slash. An
// empty one stays empty.
func Endpoint(given string) (string, error) {
	given = strings.TrimSpace(given)
	if given == "" {
		return "", nil
	}
	if strings.ContainsAny(given, "@?#") { // not echoed: it may hold a secret
		return "", errors.New("the endpoint must not hold credentials or parameters: write it like https://storage.example.com")
	}
	if !strings.Contains(given, "://") {
		return "", fmt.Errorf("the endpoint %q has no scheme: write %q or %q", given, "http://"+given, "https://"+given)
	}
	u, err := url.Parse(given)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return "", fmt.Errorf("the endpoint %q is not an http:// or https:// URL", given)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

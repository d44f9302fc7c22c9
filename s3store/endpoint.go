package s3store

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/quirks"
)

// endpoint returns the service's address without any secret, or nil if it is Amazon's.
func (b *bucket) endpoint() *url.URL {
	u, err := url.Parse(aws.ToString(b.client.Options().BaseEndpoint))
	if err != nil || u.Host == "" {
		return nil
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(u.Path, "/")}
}

// Endpoint tells doctor which service this is.
func (b *bucket) Endpoint() string {
	if u := b.endpoint(); u != nil {
		return u.String()
	}
	return ""
}

// serviceHost matches the hosts that take a bucket's name in front.
var serviceHost = regexp.MustCompile(`^s3[.-].*\..*\.|^s3\.amazonaws\.com$|\.(digitaloceanspaces|your-objectstorage|r2\.cloudflarestorage)\.com$`)

// Mistakes finds an endpoint that names the bucket, as services' dashboards show it. The
// SDK adds the name again, and the service takes the second for the start of each key.
func (b *bucket) Mistakes() []quirks.Mistake {
	given := b.endpoint()
	if given == nil {
		return nil
	}
	right := *given
	if before, _, found := strings.Cut(given.Path+"/", "/"+b.name+"/"); found {
		right.Path = before
	}
	if rest, ok := strings.CutPrefix(given.Host, b.name+"."); ok && serviceHost.MatchString(rest) {
		right.Host = rest
	}
	if right == *given {
		return nil
	}
	return []quirks.Mistake{{
		What: fmt.Sprintf("the endpoint %s holds the bucket's name, so keys go where hosts with the right endpoint do not look", given),
		Fix:  fmt.Sprintf("Write the endpoint as %s. What is stored already is under a folder named %s inside the bucket.", &right, b.name),
	}}
}

// addressingAdvice explains a failure that may come from the bucket's name being put in
// front of a self-hosted service's host name.
func (b *bucket) addressingAdvice(failure *driver.Error) string {
	_, unknownHost := errors.AsType[*net.DNSError](failure)
	_, wrongCertificate := errors.AsType[x509.HostnameError](failure)
	if !unknownHost && !wrongCertificate && !errors.Is(failure, driver.ErrBucketNotFound) {
		return ""
	}
	endpoint := b.endpoint()
	if endpoint == nil || b.client.Options().UsePathStyle || net.ParseIP(endpoint.Hostname()) != nil {
		return ""
	}
	return fmt.Sprintf("The request went to %s.%s. If the service wants the bucket in the path, set forcePathStyle=true in the URL, "+
		"or Config.ForcePathStyle: AWS_ENDPOINT_URL does not imply it.", b.name, endpoint.Host)
}

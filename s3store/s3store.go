// Package s3store opens a datastore on Amazon S3, or on a service that speaks
// its API and honours conditional writes. The command's doctor tells whether one does.
package s3store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// Config says where a datastore is. Only Bucket is required.
type Config struct {
	// Bucket is the bucket's name, as "acme" or "s3://acme".
	Bucket string
	// Prefix is the datastore's place in the bucket. Slashes around it are trimmed.
	Prefix string
	// Region is the bucket's region. It defaults to that of the AWS
	// configuration, and then to us-east-1.
	Region string
	// Endpoint is the URL of an S3-compatible service, with its scheme.
	Endpoint string
	// ForcePathStyle puts the bucket in the path and not in the host name, as
	// most self-hosted services need.
	ForcePathStyle bool
	// Client, if set, supplies the credentials, transport and middleware, in
	// place of the three fields above. A copy is used, with retries turned off.
	Client *s3.Client
	// ServerSideEncryption is sent with every write, for buckets whose policy
	// demands it: "AES256", "aws:kms" or "aws:kms:dsse".
	ServerSideEncryption string
	// KMSKeyID is the key to encrypt with. It implies "aws:kms".
	KMSKeyID string
	// Options tune retries and logging.
	Options controlplane.Options
}

// Open returns the datastore that c describes, or an error that names the bad
// setting. It makes no request: credentials come from the SDK's default chain at
// the first call. The datastore's type is "s3", and it declares DatastoreWideLease.
func Open(ctx context.Context, c Config) (*controlplane.Datastore, error) {
	b, err := newBucket(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("open an S3 datastore: %w", err)
	}
	return controlplane.New(b, controlplane.Config{
		Type:         "s3",
		BucketURL:    "s3://" + b.name,
		Prefix:       c.Prefix,
		Capabilities: capability.Set{DatastoreWideLease: true},
		Options:      c.Options,
	})
}

func newBucket(ctx context.Context, c Config) (*bucket, error) {
	name, err := cloud.BucketName(c.Bucket, "s3")
	if err != nil {
		return nil, err
	}
	b := &bucket{name: name}
	if b.encryption, b.kmsKey, err = encryption(c); err != nil {
		return nil, err
	}
	client := c.Client
	if client == nil {
		if client, b.transport, err = defaultClient(ctx, c); err != nil {
			return nil, err
		}
	} else if c.Region != "" || c.Endpoint != "" || c.ForcePathStyle {
		return nil, errors.New("give either Client, or Region, Endpoint and ForcePathStyle")
	}
	b.client = s3.New(client.Options(), func(o *s3.Options) {
		// The SDK's retry would turn a lost reply into a plain 412.
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		// Several services refuse the default CRC32 trailer. Writes carry
		// Content-MD5 instead, which Object Lock accepts too.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return b, nil
}

func encryption(c Config) (kind types.ServerSideEncryption, kmsKey *string, err error) {
	kind = types.ServerSideEncryption(strings.TrimSpace(c.ServerSideEncryption))
	if key := strings.TrimSpace(c.KMSKeyID); key != "" {
		kind, kmsKey = cmp.Or(kind, types.ServerSideEncryptionAwsKms), &key
	}
	switch kind {
	case "", types.ServerSideEncryptionAwsKms, types.ServerSideEncryptionAwsKmsDsse:
	case types.ServerSideEncryptionAes256:
		if kmsKey != nil {
			err = errors.New(`a KMS key needs the encryption "aws:kms", not "AES256"`)
		}
	default:
		err = fmt.Errorf(`the server-side encryption %q is not "AES256", "aws:kms" or "aws:kms:dsse"`, kind)
	}
	return kind, kmsKey, err
}

func defaultClient(ctx context.Context, c Config) (*s3.Client, *http.Transport, error) {
	endpoint, err := cloud.Endpoint(c.Endpoint)
	if err != nil {
		return nil, nil, err
	}
	// Only a buildable client can take the certificates of AWS_CA_BUNDLE.
	buildable := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost = cloud.IdleConnections, cloud.IdleConnections
	})
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithHTTPClient(buildable),
		config.WithRegion(strings.TrimSpace(c.Region)),
		config.WithDefaultRegion("us-east-1"),
		config.WithDefaultsMode(aws.DefaultsModeStandard), // "auto" would ask the metadata service now
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	if withCertificates, ok := settings.HTTPClient.(*awshttp.BuildableClient); ok {
		buildable = withCertificates
	}
	transport := buildable.GetTransport() // a copy, whose connections Close can reach
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		o.HTTPClient = cloud.Client(transport)
		o.UsePathStyle = c.ForcePathStyle
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
	}), transport, nil
}

package s3store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/bucketplane/bucketplane/internal/cloud"
)

// connectByDefault builds the SDK's client from the AWS configuration.
func (b *bucket) connectByDefault(ctx context.Context, c Config) error {
	endpoint, err := cloud.Endpoint(c.Endpoint)
	if err != nil {
		return err
	}
	region := strings.TrimSpace(c.Region)
	settings, err := loadSettings(ctx, region)
	if err != nil {
		return err
	}
	buildable, ok := settings.HTTPClient.(*awshttp.BuildableClient) // now with the certificates of AWS_CA_BUNDLE
	if !ok {
		return fmt.Errorf("the AWS configuration gave an HTTP client of the unknown type %T", settings.HTTPClient)
	}
	b.transport = buildable.GetTransport() // a copy, whose connections Close can reach
	b.mayChangeRegion = region == ""
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.HTTPClient = cloud.Client(b.transport)
		o.UsePathStyle = c.ForcePathStyle
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
	})
	b.connect(client.Options(), func(ctx context.Context) (aws.CredentialsProvider, error) {
		settings, err := loadSettings(ctx, region)
		return settings.Credentials, err
	})
	return nil
}

// loadSettings reads the environment and the shared files. Its HTTP client is the one that
// fetches credentials.
func loadSettings(ctx context.Context, region string) (aws.Config, error) {
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(cloud.Tune).WithTimeout(cloud.TokenTimeLimit)),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = max(o.ExpiryWindow, refreshEarly) }),
		config.WithRegion(region),
		config.WithDefaultRegion("us-east-1"),
		config.WithDefaultsMode(aws.DefaultsModeStandard), // "auto" would ask the metadata service now
		config.WithLogger(logging.Nop{}))
	if errors.As(err, new(config.SharedConfigProfileNotExistError)) {
		return settings, fmt.Errorf(`load the AWS configuration: %s. Unlike the aws command, the Go SDK reads no quoted names: write [profile name], not [profile "name"]`,
			cloud.Explanation(err))
	}
	if err != nil {
		return settings, fmt.Errorf("load the AWS configuration: %s", cloud.Explanation(err))
	}
	return settings, nil
}

// connect builds the client that the driver uses. reload, if not nil, finds the
// credentials afresh.
func (b *bucket) connect(options s3.Options, reload func(context.Context) (aws.CredentialsProvider, error)) {
	b.client = s3.New(options, func(o *s3.Options) {
		// The SDK's retry would turn a lost reply into a plain 412.
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0
		// Several services refuse the default CRC32 trailer. Writes carry a checksum in a
		// header instead, which Object Lock accepts too.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.APIOptions = append(slices.Clip(o.APIOptions), leaveAcceptEncodingUnsigned)
		if o.Credentials != nil {
			b.credentials = &credentials{provider: o.Credentials, reload: reload}
			o.Credentials = b.credentials
		}
	})
}

// leaveAcceptEncodingUnsigned sets that header after the signature and not before, since
// proxies and CDNs rewrite it.
func leaveAcceptEncodingUnsigned(stack *middleware.Stack) error {
	const id = "DisableAcceptEncodingGzip"
	_, _ = stack.Finalize.Remove(id) // it is no failure if the SDK has not added it
	return stack.Finalize.Add(middleware.FinalizeMiddlewareFunc(id, askForStoredBytes), middleware.After)
}

func askForStoredBytes(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	if request, ok := in.Request.(*smithyhttp.Request); ok {
		request.Header.Set("Accept-Encoding", "identity")
	}
	return next.HandleFinalize(ctx, in)
}

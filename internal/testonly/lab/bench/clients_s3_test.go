//go:build bench

package bench

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/go-kit/log"
	"github.com/thanos-io/objstore"
	thanoss3 "github.com/thanos-io/objstore/providers/s3"
	"gocloud.dev/blob/s3blob"

	settings "github.com/bucketplane/bucketplane/internal/cloud"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const (
	region    = "us-east-1"
	accessKey = "test"
)

// newS3 returns the SDK's client. Tuned, it has bucketplane's pool of connections
// and computes no optional checksum.
func newS3(s *rig.Site, tuned bool) *s3.Client {
	o := s3.Options{
		Region: region, BaseEndpoint: &s.Endpoint, UsePathStyle: true,
		Credentials: aws.NewCredentialsCache(credentials.NewStaticCredentialsProvider(accessKey, rig.Secret, "")),
		// These two are what config.LoadDefaultConfig gives.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenSupported,
	}
	if tuned {
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(widenPool)
	}
	return s3.New(o)
}

func widenPool(t *http.Transport) {
	t.MaxIdleConns, t.MaxIdleConnsPerHost = settings.IdleConnections, settings.IdleConnections
}

func openS3SDK(tuned bool) opener {
	return func(_ context.Context, s *rig.Site) (client, error) {
		sdk := newS3(s, tuned)
		write := func(ifNoneMatch *string) func(context.Context, string, []byte) error {
			return func(ctx context.Context, key string, data []byte) error {
				_, err := sdk.PutObject(ctx, &s3.PutObjectInput{
					Bucket: &s.Bucket, Key: aws.String(wholeKey(s, key)), Body: bytes.NewReader(data), IfNoneMatch: ifNoneMatch,
				})
				return err
			}
		}
		return client{
			get: func(ctx context.Context, key string) ([]byte, error) {
				out, err := sdk.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.Bucket, Key: aws.String(wholeKey(s, key))})
				if err != nil {
					return nil, err
				}
				return drain(out.Body, nil)
			},
			put:    write(nil),
			create: write(aws.String("*")),
			remove: func(ctx context.Context, key string) error {
				_, err := sdk.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.Bucket, Key: aws.String(wholeKey(s, key))})
				return err
			},
		}, nil
	}
}

func openS3CDK(ctx context.Context, s *rig.Site) (client, error) {
	b, err := s3blob.OpenBucket(ctx, newS3(s, true), s.Bucket, &s3blob.Options{RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired})
	return overCDK(b, s, 0), err
}

func openThanos(_ context.Context, s *rig.Site) (client, error) {
	c := thanoss3.DefaultConfig
	c.Bucket, c.Endpoint, c.Insecure, c.BucketLookupType = s.Bucket, strings.TrimPrefix(s.Endpoint, "http://"), true, thanoss3.PathLookup
	c.Region, c.AccessKey, c.SecretKey = region, accessKey, rig.Secret
	c.HTTPConfig.MaxIdleConns, c.HTTPConfig.MaxIdleConnsPerHost = settings.IdleConnections, settings.IdleConnections
	b, err := thanoss3.NewBucketWithConfig(log.NewNopLogger(), c, "bench", nil)
	write := func(options ...objstore.ObjectUploadOption) func(context.Context, string, []byte) error {
		return func(ctx context.Context, key string, data []byte) error {
			return b.Upload(ctx, wholeKey(s, key), bytes.NewReader(data), options...)
		}
	}
	return client{
		get:    func(ctx context.Context, key string) ([]byte, error) { return drain(b.Get(ctx, wholeKey(s, key))) },
		put:    write(),
		create: write(objstore.WithIfNotExists()),
		remove: func(ctx context.Context, key string) error { return b.Delete(ctx, wholeKey(s, key)) },
	}, err
}

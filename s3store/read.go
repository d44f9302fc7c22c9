package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

func (b *bucket) Read(ctx context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	body, attrs, _, err := b.get(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key})
	return body, attrs, err
}

func (b *bucket) ReadRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, driver.Attrs, error) {
	wanted := fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)
	body, attrs, served, err := b.get(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key, Range: &wanted})
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && answer.HTTPStatusCode() == http.StatusRequestedRangeNotSatisfiable {
		return nil, driver.Attrs{}, driver.ErrConflict
	}
	if err == nil && !strings.HasPrefix(served, fmt.Sprintf("bytes %d-", offset)) {
		_ = body.Close()
		return nil, driver.Attrs{}, cloud.ErrRangeIgnored
	}
	return body, attrs, err
}

// get also returns the range that the answer holds, if it is one.
func (b *bucket) get(ctx context.Context, in *s3.GetObjectInput) (io.ReadCloser, driver.Attrs, string, error) {
	var out *s3.GetObjectOutput
	err := b.send(ctx, needsGet, func(d dialect) (err error) {
		out, err = b.client.GetObject(ctx, in, d.apply)
		return err
	})
	if err != nil {
		return nil, driver.Attrs{}, "", err
	}
	reply, err := fromS3(out.ResultMetadata)
	if err != nil {
		_ = out.Body.Close()
		return nil, driver.Attrs{}, "", err
	}
	attrs := driver.Attrs{Size: -1, Version: version(out.ETag), Age: age(reply.Header, out.LastModified), Metadata: out.Metadata}
	if out.ContentLength != nil {
		attrs.Size = *out.ContentLength
	}
	return out.Body, attrs, aws.ToString(out.ContentRange), nil
}

// storedInParts matches the ETag of a multipart upload, which ends in the number of its parts.
var storedInParts = regexp.MustCompile(`^"?[0-9a-f]{32}-\d+"?$`)

// age is zero for an object that was stored in parts. S3 dates that from the start of its
// upload, which would overstate its age.
func age(reply http.Header, modified *time.Time) time.Duration {
	if storedInParts.MatchString(reply.Get("ETag")) {
		return 0
	}
	return cloud.Age(reply, aws.ToTime(modified))
}

func (b *bucket) Stat(ctx context.Context, key string) (driver.Attrs, error) {
	var out *s3.HeadObjectOutput
	err := b.send(ctx, needsGet, func(d dialect) (err error) {
		out, err = b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key}, d.apply)
		return err
	})
	if err != nil {
		return driver.Attrs{}, err
	}
	reply, err := fromS3(out.ResultMetadata)
	if err != nil {
		return driver.Attrs{}, err
	}
	return driver.Attrs{
		Size:     aws.ToInt64(out.ContentLength),
		Version:  version(out.ETag),
		Age:      age(reply.Header, out.LastModified),
		Metadata: out.Metadata,
	}, nil
}

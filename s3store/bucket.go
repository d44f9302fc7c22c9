package s3store

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// bucket is the driver. Each method is one request, once the service's dialect is known.
type bucket struct {
	client      *s3.Client
	credentials *credentials    // nil if requests are not signed
	transport   *http.Transport // nil if the user owns it
	log         *slog.Logger
	name        string
	encryption  types.ServerSideEncryption
	kmsKey      *string

	mayChangeRegion bool
	dialect         atomic.Pointer[dialect]
	withoutCRC32C   atomic.Bool // the service does not take that checksum for parts
}

// version drops an ETag's quotes, so that it is the same in a listing and in a header.
func version(etag *string) driver.Version {
	return driver.Version(strings.Trim(aws.ToString(etag), `"`))
}

// ifNoneMatchFor returns that header for a write, and refuses a condition that is unknown.
func ifNoneMatchFor(c driver.Condition) (ifNoneMatch *string, err error) {
	switch c.Kind {
	case driver.Always, driver.IfVersion:
	case driver.IfAbsent:
		ifNoneMatch = aws.String("*")
	default:
		err = driver.ErrUnsupported
	}
	return ifNoneMatch, err
}

func (b *bucket) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	ifNoneMatch, err := ifNoneMatchFor(o.Condition)
	if err != nil {
		return driver.Attrs{}, err
	}
	var out *s3.PutObjectOutput
	err = b.send(ctx, needsPut, func(d dialect) (err error) {
		in := &s3.PutObjectInput{
			Bucket:               &b.name,
			Key:                  &key,
			Body:                 cloud.Body{SectionReader: io.NewSectionReader(body, 0, body.Size())},
			ContentLength:        aws.Int64(body.Size()),
			IfNoneMatch:          ifNoneMatch,
			IfMatch:              d.ifMatch(o.Condition),
			Metadata:             o.Metadata,
			ServerSideEncryption: b.encryption,
			SSEKMSKeyId:          b.kmsKey,
		}
		if d.sha256 {
			in.ChecksumSHA256, err = checksum(ctx, sha256.New(), body)
		} else {
			in.ContentMD5, err = checksum(ctx, md5.New(), body)
		}
		if err == nil {
			out, err = b.client.PutObject(ctx, in, d.apply)
		}
		return err
	})
	if err != nil {
		return driver.Attrs{}, err
	}
	_, err = fromS3(out.ResultMetadata)
	return driver.Attrs{Size: body.Size(), Version: version(out.ETag)}, err
}

func checksum(ctx context.Context, sum hash.Hash, body *io.SectionReader) (*string, error) {
	if err := cloud.Copy(ctx, sum, body); err != nil {
		return nil, &driver.Error{Outcome: driver.NotApplied, Err: err}
	}
	return aws.String(base64.StdEncoding.EncodeToString(sum.Sum(nil))), nil
}

func (b *bucket) Delete(ctx context.Context, key string, o driver.DeleteOptions) error {
	if o.Condition.Kind != driver.Always && o.Condition.Kind != driver.IfVersion {
		return driver.ErrUnsupported
	}
	var out *s3.DeleteObjectOutput
	err := b.send(ctx, needsDelete, func(d dialect) (err error) {
		out, err = b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key, IfMatch: d.ifMatch(o.Condition)}, d.apply)
		return err
	})
	if err != nil {
		return err
	}
	// The answer has no version to tell it from a server that says 200 to anything.
	reply, err := fromS3(out.ResultMetadata)
	if err == nil && reply.StatusCode != http.StatusNoContent && !hasAmazonHeader(reply.Header) {
		return cloud.WrongEndpoint("S3", reply.StatusCode, nil)
	}
	return err
}

func (b *bucket) List(ctx context.Context, o driver.ListOptions) (driver.Page, error) {
	// URL encoding lets through the keys that XML cannot hold.
	in := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &o.Prefix, EncodingType: types.EncodingTypeUrl}
	if isDirectoryBucket(b.name) { // it lists whole folders only; the caller filters
		in.Prefix = aws.String(o.Prefix[:strings.LastIndex(o.Prefix, "/")+1])
	}
	if o.ByFolder {
		in.Delimiter = aws.String("/")
	}
	if o.Token != "" {
		in.ContinuationToken = &o.Token
	}
	if o.Limit > 0 {
		in.MaxKeys = aws.Int32(int32(min(o.Limit, 1000)))
	}
	var out *s3.ListObjectsV2Output
	err := b.send(ctx, needsList, func(d dialect) (err error) {
		out, err = b.client.ListObjectsV2(ctx, in, d.apply)
		return err
	})
	if err != nil {
		return driver.Page{}, err
	}
	return page(out)
}

func page(out *s3.ListObjectsV2Output) (driver.Page, error) {
	var p driver.Page
	if out.IsTruncated == nil { // the SDK reads any well-formed document as an empty listing
		return p, cloud.WrongEndpoint("S3", http.StatusOK, nil)
	}
	if *out.IsTruncated {
		if p.Next = aws.ToString(out.NextContinuationToken); p.Next == "" {
			return p, &driver.Error{Outcome: driver.Refused, Message: "the listing is truncated and has no continuation token"}
		}
	}
	var failed error
	decode := func(name *string) string {
		if out.EncodingType != types.EncodingTypeUrl { // not every service honours the request
			return aws.ToString(name)
		}
		decoded, err := url.QueryUnescape(aws.ToString(name))
		if err != nil {
			failed = &driver.Error{Outcome: driver.Refused, Err: fmt.Errorf("the listing holds a badly encoded key: %w", err)}
		}
		return decoded
	}
	for _, object := range out.Contents {
		p.Objects = append(p.Objects, driver.Attrs{Key: decode(object.Key), Size: aws.ToInt64(object.Size), Version: version(object.ETag)})
	}
	for _, folder := range out.CommonPrefixes {
		p.Folders = append(p.Folders, decode(folder.Prefix))
	}
	return p, failed
}

func (b *bucket) Close() error {
	if b.transport != nil {
		b.transport.CloseIdleConnections()
	}
	return nil
}

package s3store

import (
	"context"
	"errors"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// BeginUpload must say which checksum the parts will carry. It offers CRC32C, since computing MD5
// would be half of an upload's work, and gives that up for good unless the service confirms it.
func (b *bucket) BeginUpload(ctx context.Context, key string, o driver.UploadOptions) (driver.Upload, error) {
	ifNoneMatch, err := ifNoneMatchFor(o.Condition)
	if err != nil {
		return nil, err
	}
	u := &upload{bucket: b, key: key, options: o, ifNoneMatch: ifNoneMatch, parts: make([]types.CompletedPart, (o.Size+o.PartSize-1)/o.PartSize)}
	if !b.withoutCRC32C.Load() {
		confirmed, err := u.begin(ctx, types.ChecksumAlgorithmCrc32c)
		switch {
		case err == nil && confirmed:
			return u, nil
		case err == nil:
			_ = b.AbortUpload(ctx, key, u.id) // if it stays, it has no parts to pay for
		case !mayBeAboutCRC32C(err):
			return nil, err
		}
		b.withoutCRC32C.Store(true)
	}
	if _, err := u.begin(ctx, ""); err != nil {
		return nil, err
	}
	return u, nil
}

// begin takes an empty algorithm for the one that plain writes have.
func (u *upload) begin(ctx context.Context, algorithm types.ChecksumAlgorithm) (confirmed bool, err error) {
	var out *s3.CreateMultipartUploadOutput
	err = u.send(ctx, needsParts, func(d dialect) (err error) {
		if u.algorithm = algorithm; algorithm == "" && d.sha256 {
			u.algorithm = types.ChecksumAlgorithmSha256
		}
		out, err = u.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
			Bucket: &u.name, Key: &u.key, Metadata: u.options.Metadata, ChecksumAlgorithm: u.algorithm,
			ServerSideEncryption: u.encryption, SSEKMSKeyId: u.kmsKey,
			ContentType: aws.String("application/octet-stream"), // which the SDK gives a plain write
		}, d.apply)
		return err
	})
	if err != nil {
		return false, err
	}
	if u.id = aws.ToString(out.UploadId); u.id == "" {
		return false, cloud.WrongEndpoint("S3", http.StatusOK, nil)
	}
	return out.ChecksumAlgorithm == u.algorithm, nil
}

// mayBeAboutCRC32C reports a refusal of a request's wording. A checksum that does not match is none.
func mayBeAboutCRC32C(err error) bool {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok {
		return false
	}
	r, refused := asRefusal(answer)
	return refused && (r.status == http.StatusNotImplemented || r.code == "InvalidArgument" || r.code == "InvalidRequest")
}

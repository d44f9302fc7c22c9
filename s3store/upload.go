package s3store

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"errors"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// PartUnit is the least that S3 takes for a part that is not the last.
func (b *bucket) PartUnit() int64 { return 5 << 20 }

// upload is a multipart upload. Its metadata and encryption go with the first request, and its
// condition with the last.
type upload struct {
	*bucket
	key, id     string
	options     driver.UploadOptions
	ifNoneMatch *string
	algorithm   types.ChecksumAlgorithm // that of the parts' checksums, or empty for Content-MD5

	mu    sync.Mutex
	parts []types.CompletedPart
}

func (u *upload) ID() string    { return u.id }
func (u *upload) InOrder() bool { return false }

func (u *upload) WritePart(ctx context.Context, index int, body *io.SectionReader) error {
	part := types.CompletedPart{PartNumber: aws.Int32(int32(index + 1))}
	var unchecked bool
	err := u.send(ctx, needsParts, func(d dialect) (err error) {
		in := &s3.UploadPartInput{
			Bucket: &u.name, Key: &u.key, UploadId: &u.id, PartNumber: part.PartNumber,
			Body: cloud.Body{SectionReader: io.NewSectionReader(body, 0, body.Size())}, ContentLength: aws.Int64(body.Size()),
		}
		switch unchecked = d.sha256 && u.algorithm == ""; {
		case u.algorithm == types.ChecksumAlgorithmCrc32c:
			in.ChecksumCRC32C, err = checksum(ctx, crc32.New(crc32.MakeTable(crc32.Castagnoli)), body)
		case u.algorithm == types.ChecksumAlgorithmSha256:
			in.ChecksumSHA256, err = checksum(ctx, sha256.New(), body)
		case !unchecked:
			in.ContentMD5, err = checksum(ctx, md5.New(), body)
		}
		if err != nil {
			return err
		}
		out, err := u.client.UploadPart(ctx, in, d.apply, sendPartAtOnce)
		if err == nil {
			part.ETag = out.ETag
			part.ChecksumCRC32C = in.ChecksumCRC32C
			part.ChecksumSHA256 = in.ChecksumSHA256
		}
		return err
	})
	switch {
	case u.algorithm == types.ChecksumAlgorithmCrc32c && mayBeAboutCRC32C(err):
		u.withoutCRC32C.Store(true)
		return beginAgain("its parts cannot carry CRC32C")
	case err != nil:
		return err
	case unchecked: // the service has now taught the dialect, which the next upload begins with
		return beginAgain("its parts need SHA-256, and not Content-MD5")
	case aws.ToString(part.ETag) == "":
		return cloud.WrongEndpoint("S3", http.StatusOK, nil)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.parts[index] = part
	return nil
}

// sendPartAtOnce spares a part the round trip of "Expect: 100-continue", and over plain HTTP a
// second hash for the signature. The part's checksum is in a signed header.
func sendPartAtOnce(o *s3.Options) {
	o.ContinueHeaderThresholdBytes = -1
	o.APIOptions = append(slices.Clip(o.APIOptions), v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
}

func (u *upload) Complete(ctx context.Context, _ *io.SectionReader) (driver.Attrs, error) {
	u.mu.Lock()
	parts := &types.CompletedMultipartUpload{Parts: slices.Clone(u.parts)}
	u.mu.Unlock()
	var out *s3.CompleteMultipartUploadOutput
	err := u.send(ctx, needsParts, func(d dialect) (err error) {
		out, err = u.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &u.name, Key: &u.key, UploadId: &u.id, MultipartUpload: parts,
			IfNoneMatch: u.ifNoneMatch, IfMatch: d.ifMatch(u.options.Condition),
		}, d.apply)
		return err
	})
	if err != nil {
		return driver.Attrs{}, completionFailure(err)
	}
	if version(out.ETag) == "" { // S3 says 200 first, and sends white space until it knows
		return driver.Attrs{}, &driver.Error{Outcome: driver.MayHaveApplied, Message: "the answer ended before it told whether the upload was completed"}
	}
	return driver.Attrs{Size: u.options.Size, Version: version(out.ETag)}, nil
}

// completionFailure goes by S3's code alone, since the error may have come inside a 200, which the
// SDK turns into a 500.
func completionFailure(err error) error {
	api, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	switch code := api.ErrorCode(); code {
	case "ConditionalRequestConflict", "NoSuchUpload", "InvalidPart":
		return beginAgain(code)
	case "PreconditionFailed", "NoSuchKey": // the second is for a swap of an object that has been deleted
		return &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrConflict, Message: code, Err: api}
	case "AccessDenied":
		return &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrAccessDenied, Message: code, Hint: needsParts, Err: api}
	}
	return err
}

func beginAgain(why string) error {
	return &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrNotFound, Message: why}
}

func (b *bucket) AbortUpload(ctx context.Context, key, id string) error {
	return b.send(ctx, needsAbort, func(d dialect) error {
		_, err := b.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &b.name, Key: &key, UploadId: &id}, d.apply)
		return err
	})
}

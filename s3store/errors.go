package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// What to say when each kind of request is denied.
const (
	needsGet    = "This needs s3:GetObject. S3 also answers so for a missing record when the caller lacks s3:ListBucket."
	needsPut    = "This needs s3:PutObject, and s3:GetObject if it is a swap. A bucket's policy may also demand an encryption header."
	needsParts  = needsPut + " With a KMS key, an upload in parts also needs kms:Decrypt."
	needsAbort  = "This needs s3:AbortMultipartUpload. A lifecycle rule for incomplete multipart uploads does the same work."
	needsDelete = "This needs s3:DeleteObject, and s3:GetObject if it is conditional."
	needsList   = "This needs s3:ListBucket."
)

// fromS3 returns the raw reply of a success, unless it is a web server's page.
// Its body belongs to the SDK.
func fromS3(metadata middleware.Metadata) (*smithyhttp.Response, error) {
	reply, ok := awsmiddleware.GetRawResponse(metadata).(*smithyhttp.Response)
	if !ok {
		return nil, &driver.Error{Outcome: driver.Refused, Message: "the S3 client's middleware hid the response"}
	}
	if isForeignPage(reply.Header) {
		return nil, cloud.WrongEndpoint("S3", reply.StatusCode, nil)
	}
	return reply, nil
}

func isForeignPage(header http.Header) bool {
	return cloud.IsWebPage(header) && !hasAmazonHeader(header)
}

func hasAmazonHeader(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "X-Amz-") {
			return true
		}
	}
	return false
}

// classify turns the SDK's error into the driver's. denied is the hint for a 403.
func (b *bucket) classify(err error, denied string) error {
	if classified, ok := errors.AsType[*driver.Error](err); ok { // by our checksum or our credentials
		return classified
	}
	if strings.Contains(err.Error(), "get identity: ") { // the SDK has no type for it
		return sessionFailure(err)
	}
	failure := b.classifyReply(err, denied)
	if advice := b.addressingAdvice(failure); advice != "" {
		failure.Hint = strings.TrimSpace(failure.Hint + " " + advice)
	}
	return failure
}

var quotedAnswer = regexp.MustCompile(`StatusCode: ([1-5]\d\d)`)

// sessionFailure classifies the failure to get a directory bucket's session, which comes
// before the request itself. The SDK keeps only its text.
func sessionFailure(err error) error {
	failure := &driver.Error{Outcome: driver.NotApplied, Message: cloud.Explanation(err)}
	if found := quotedAnswer.FindStringSubmatch(err.Error()); found != nil {
		status, _ := strconv.Atoi(found[1]) // three digits always parse
		failure = cloud.Status(status, failure.Message, err)
	}
	switch {
	case failure.Outcome == driver.MayHaveApplied:
		failure.Outcome = driver.NotApplied
	case errors.Is(failure, driver.ErrNotFound):
		refine(failure, "NoSuchBucket")
	case errors.Is(failure, driver.ErrAccessDenied):
		cloud.BlameCredentials(failure, "A directory bucket needs s3express:CreateSession.")
	}
	return failure
}

func (b *bucket) classifyReply(err error, denied string) *driver.Error {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		return &driver.Error{Outcome: driver.Refused, Message: cloud.Explanation(err)} // the request could not be built
	}
	if !ok || answer.HTTPStatusCode() == 0 {
		return cloud.Transport(err)
	}

	status, header := answer.HTTPStatusCode(), answer.Response.Header
	if isForeignPage(header) && (status < 400 || status == http.StatusNotFound || status == http.StatusMethodNotAllowed) {
		return cloud.WrongEndpoint("S3", status, err)
	}
	if status == http.StatusNotFound && brokeOff(err) { // only its body says whether the key or the bucket is missing
		return &driver.Error{Outcome: driver.NotApplied, Message: "HTTP 404, whose body broke off", Err: err}
	}
	code, detail := "", "with an unreadable body"
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		code = api.ErrorCode()
		detail = strings.TrimSuffix(code+": "+api.ErrorMessage(), ": ")
	}
	failure := cloud.Status(status, detail, err)
	if errors.Is(failure, driver.ErrAccessDenied) {
		failure.Hint = denied
	}
	refine(failure, code)

	region := header.Get("X-Amz-Bucket-Region")
	if ours := b.region(*b.dialect.Load()); region != "" && region != ours && status <= http.StatusBadRequest {
		failure.Hint = fmt.Sprintf("The bucket is in the region %s, not %s: set the region to %[1]s.", region, ours)
	}
	return failure
}

// brokeOff reports whether the connection ended in the middle of an answer.
func brokeOff(err error) bool {
	_, failed := errors.AsType[*net.OpError](err)
	return failed || errors.Is(err, io.ErrUnexpectedEOF)
}

// refine applies what S3's error codes say beyond their HTTP status.
func refine(failure *driver.Error, code string) {
	if _, throttled := retry.DefaultThrottleErrorCodes[code]; throttled { // some come with the status 400
		failure.Outcome = driver.NotApplied
	}
	switch code {
	case "NoSuchKey", "NoSuchUpload":
		failure.Unconfirmed = false
	case "NoSuchBucket":
		failure.Sentinel = driver.ErrBucketNotFound
		failure.Unconfirmed = false
		failure.Hint = "Check the bucket's name and the endpoint. Buckets are never created for you."
	case "RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch": // the body did not arrive as it was sent
		failure.Outcome = driver.NotApplied
	case "ExpiredToken", "TokenRefreshRequired":
		cloud.BlameCredentials(failure, "The credentials have expired: renew them.")
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken":
		cloud.BlameCredentials(failure, "The credentials are not valid for this endpoint.")
	case "InvalidObjectState":
		failure.Sentinel = nil
		failure.Hint = "The object has been archived, as in Glacier. Restore it, for instance with aws s3api restore-object, and keep lifecycle rules from archiving this prefix."
	case "RequestTimeTooSkewed":
		failure.Hint = "This machine's clock is too far from the service's."
	case "PermanentRedirect", "AuthorizationHeaderMalformed":
		failure.Hint = "Check the region."
	case "EntityTooLarge":
		failure.Sentinel = driver.ErrTooLarge
	case "NotImplemented":
		failure.Sentinel = driver.ErrUnsupported
	}
}

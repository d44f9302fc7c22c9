package gcsstore

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/api/googleapi"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// The SDK's writer cannot send one chunk again once its retries are off, so a resumable upload
// is spoken here directly.

// PartUnit is what GCS wants each chunk but the last to be a multiple of.
func (b *bucket) PartUnit() int64 { return 256 << 10 }

// AbortUpload has nothing to do, since no upload has an ID.
func (b *bucket) AbortUpload(context.Context, string, string) error { return nil }

// BeginUpload starts a session, which holds the metadata and the condition.
func (b *bucket) BeginUpload(ctx context.Context, key string, o driver.UploadOptions) (driver.Upload, error) {
	c, err := b.clients(ctx)
	if err != nil {
		return nil, err
	}
	query := url.Values{"uploadType": {"resumable"}, "name": {key}}
	if o.Condition.Kind != driver.Always {
		generation, err := requiredGeneration(o.Condition)
		if err != nil {
			return nil, err
		}
		query.Set("ifGenerationMatch", strconv.FormatInt(generation, 10))
	}
	description, err := json.Marshal(struct {
		Name         string            `json:"name"`
		ContentType  string            `json:"contentType"`
		CacheControl string            `json:"cacheControl"`
		Metadata     map[string]string `json:"metadata,omitempty"`
	}{key, contentType, cacheControl, o.Metadata})
	if err != nil {
		return nil, &driver.Error{Outcome: driver.Refused, Err: err}
	}

	var x exchange
	address := googleapi.ResolveRelative(c.endpoint, "/upload/storage/v1/b/"+b.name+"/o") + "?" + query.Encode()
	request, err := http.NewRequestWithContext(x.in(ctx), http.MethodPost, address, bytes.NewReader(description))
	if err != nil {
		return nil, &driver.Error{Outcome: driver.Refused, Message: cloud.Explanation(err)}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Upload-Content-Length", strconv.FormatInt(o.Size, 10))
	reply, err := c.authorised.Do(request)
	if err != nil {
		return nil, x.classify(err, needsCreate)
	}
	defer reply.Body.Close()
	if err := googleapi.CheckResponse(reply); err != nil {
		return nil, x.classify(err, needsCreate)
	}
	_, _ = io.CopyN(io.Discard, reply.Body, longestAnswer) // so that the connection is kept
	session, err := url.Parse(reply.Header.Get("Location"))
	if err != nil || session.Path == "" {
		return nil, cloud.WrongEndpoint("GCS", reply.StatusCode, nil)
	}
	// The bytes go to the endpoint that the user chose, whatever host the answer names.
	session.Scheme = request.URL.Scheme
	session.Host = request.URL.Host
	return &upload{client: c.forSessions, session: session, options: o, sums: map[int64]uint32{0: 0}}, nil
}

const longestAnswer = 1 << 20

// upload is a resumable upload.
type upload struct {
	client *http.Client
	// session lets anyone who knows it finish the upload. It must reach no error, log or file.
	session *url.URL
	options driver.UploadOptions

	mu     sync.Mutex
	stored int64            // how many bytes GCS has said that it holds
	sums   map[int64]uint32 // the CRC32C of the object up to each part's start
}

// ID is empty. The session is a secret, and one that is abandoned ends by itself after a week.
func (u *upload) ID() string    { return "" }
func (u *upload) InOrder() bool { return true }

func (u *upload) WritePart(ctx context.Context, index int, body *io.SectionReader) error {
	_, err := u.sendChunk(ctx, int64(index)*u.options.PartSize, body)
	return err
}

func (u *upload) Complete(ctx context.Context, last *io.SectionReader) (driver.Attrs, error) {
	return u.sendChunk(ctx, u.options.Size-last.Size(), last)
}

// sendChunk sends what GCS is not known to hold of the part at an offset. After a lost reply that
// may be more than it lacks, and it ignores the bytes that it has.
func (u *upload) sendChunk(ctx context.Context, offset int64, part *io.SectionReader) (driver.Attrs, error) {
	end := offset + part.Size()
	isLast := end == u.options.Size
	u.mu.Lock()
	from, sum := min(max(u.stored, offset), end), runningSum(u.sums[offset])
	u.mu.Unlock()
	if from == end && !isLast {
		return driver.Attrs{}, nil
	}
	if err := cloud.Copy(ctx, &sum, part); err != nil {
		return driver.Attrs{}, &driver.Error{Outcome: driver.NotApplied, Err: err}
	}

	x := exchange{bulk: true}
	request := (&http.Request{Method: http.MethodPut, URL: u.session, Header: http.Header{}, ContentLength: end - from}).WithContext(x.in(ctx))
	request.Header.Set("Content-Range", fmt.Sprintf("bytes */%d", u.options.Size))
	if from < end {
		request.Body = io.NopCloser(io.NewSectionReader(part, from-offset, end-from))
		request.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, end-1, u.options.Size))
	}
	request.Header.Set("Content-Type", contentType)
	if isLast { // GCS then stores nothing unless all of the object has arrived intact
		request.Header.Set("X-Goog-Hash", "crc32c="+sum.String())
	}
	reply, err := u.client.Do(request)
	if err != nil {
		return driver.Attrs{}, u.withoutSession(x.classify(err, needsCreate))
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(reply.Body, longestAnswer))
	switch status := reply.StatusCode; {
	case status == http.StatusPermanentRedirect: // which here means "go on"
		return driver.Attrs{}, u.noteStored(reply.Header.Get("Range"), end, uint32(sum))
	case status == http.StatusNotFound || status == http.StatusGone:
		return driver.Attrs{}, &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrNotFound, Message: "its session has ended"}
	case status >= 300:
		return driver.Attrs{}, u.withoutSession(x.classify(googleapi.CheckResponseWithBody(reply, []byte(u.hide(string(answer)))), needsCreate))
	case err != nil:
		return driver.Attrs{}, u.withoutSession(cloud.Transport(err))
	case !isLast:
		return driver.Attrs{}, cloud.WrongEndpoint("GCS", status, nil)
	}
	return u.completed(answer, sum)
}

// noteStored reads how much GCS holds, which may be less than it was sent.
func (u *upload) noteStored(header string, end int64, sum uint32) error {
	var stored int64
	if last, err := strconv.ParseInt(strings.TrimPrefix(header, "bytes=0-"), 10, 64); err == nil {
		stored = last + 1
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.stored = max(u.stored, stored)
	u.sums[end] = sum
	if stored < end || end == u.options.Size {
		return &driver.Error{Outcome: driver.NotApplied, Message: fmt.Sprintf("the service holds %d of the %d bytes sent so far, and wants more", stored, end)}
	}
	return nil
}

func (u *upload) completed(answer []byte, sum runningSum) (driver.Attrs, error) {
	var object struct {
		Generation int64  `json:"generation,string"`
		CRC32C     string `json:"crc32c"`
	}
	if json.Unmarshal(answer, &object) != nil {
		return driver.Attrs{}, cloud.WrongEndpoint("GCS", http.StatusOK, nil)
	}
	if object.CRC32C != "" && object.CRC32C != sum.String() {
		return driver.Attrs{}, &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrOutcomeUnknown, Message: "the service ignored the checksum, and stored other bytes than were sent"}
	}
	return driver.Attrs{Size: u.options.Size, Version: version(object.Generation)}, nil
}

// withoutSession drops a failure's cause, which holds the request's URL or the reply's headers.
func (u *upload) withoutSession(err error) error {
	failure, _ := errors.AsType[*driver.Error](err) // classify gives no other type
	return &driver.Error{Outcome: failure.Outcome, Sentinel: failure.Sentinel, Message: u.hide(failure.Message), Hint: failure.Hint}
}

// hide takes the session's secret out of a text, in case a proxy has quoted the request.
func (u *upload) hide(text string) string {
	secret := u.session.Query().Get("upload_id")
	if secret == "" {
		secret = u.session.Path
	}
	return strings.ReplaceAll(text, secret, "(hidden)")
}

// runningSum is a CRC32C that can go on from an earlier value.
type runningSum uint32

func (s *runningSum) Write(p []byte) (int, error) {
	*s = runningSum(crc32.Update(uint32(*s), castagnoli, p))
	return len(p), nil
}

func (s runningSum) String() string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, uint32(s)))
}

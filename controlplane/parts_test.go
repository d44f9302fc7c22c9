package controlplane_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/flow"
	"github.com/bucketplane/bucketplane/internal/inprocess"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
)

// tenParts is a large object in a bucket from withTinyParts.
var tenParts = rig.Noise(10*8 - 3)

// withTinyParts runs a test in fake time, on a bucket whose parts hold 8 bytes.
func withTinyParts(t *testing.T, test func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle)) {
	synctest.Test(t, func(t *testing.T) {
		bucket := rig.WithParts(faultstore.New(faultstore.Config{}), 8)
		test(t, bucket, faultstore.Open(bucket, controlplane.Options{}))
	})
}

func countOf(h *faultstore.Handle, op faultstore.Op) (n int) {
	for _, r := range h.Requests() {
		if r.Op == op {
			n++
		}
	}
	return n
}

// newFile returns an empty file on a disk in memory.
func newFile() disk.File {
	f, _ := disk.Create(memdisk.New(), "f", 0o666) // an empty disk refuses nothing
	return f
}

// spooling returns the objects of a datastore whose downloads fill a file.
func spooling(d *controlplane.Datastore, file private.Spool) *controlplane.Objects {
	return private.With(d, func(t *private.Transfer) { t.Spool = file }).Objects()
}

// readObject reads as a sync does, and fails unless the file holds what was delivered.
func readObject(ctx context.Context, d *controlplane.Datastore, key string) (string, error) {
	file := newFile()
	body, _, err := spooling(private.With(d, func(t *private.Transfer) { t.Gate = flow.NewGate(0) }), file).Open(ctx, key)
	if err != nil {
		return "", err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if stored, _ := io.ReadAll(file); err == nil && !bytes.Equal(stored, data) {
		err = errors.New("the file has other bytes than were delivered")
	}
	return string(data), err
}

func requireObject(t *testing.T, d *controlplane.Datastore, key, want string) {
	t.Helper()
	data, err := readObject(t.Context(), d, key)
	require.NoError(t, err)
	require.True(t, data == want, "the object has other bytes: %d, and should have %d", len(data), len(want))
}

// atRequest lets a fault strike the nth request that a rule matches.
func atRequest(n int64, fault faultstore.Fault) faultstore.Fault {
	var seen atomic.Int64
	return func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
		if seen.Add(1) == n {
			return fault(ctx, r, send)
		}
		return send(ctx)
	}
}

func TestAnUploadInPartsSurvivesAFaultAtEveryRequest(t *testing.T) {
	for name, fault := range map[string]faultstore.Fault{
		"lost reply": faultstore.LoseReply(), "lost request": faultstore.LoseRequest(), "late": faultstore.LandLate(time.Minute),
		"throttled": faultstore.Throttle(), "denied": faultstore.Deny(),
	} {
		const requests = 14 // a look, the beginning, ten parts, a look and the completion
		for n := range int64(requests) {
			withTinyParts(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
				h.Inject(faultstore.Rule{Fault: atRequest(n+1, fault)})
				version, err := h.Objects().Create(t.Context(), "f", rig.Body(tenParts), map[string]string{"name": "value"})
				require.NoError(t, err, "%s at request %d", name, n)
				require.LessOrEqual(t, countOf(h, faultstore.WritePart), 11, "%s at request %d: parts were sent again", name, n)
				time.Sleep(time.Hour)
				info, err := bucket.Objects().Stat(t.Context(), "f")
				require.NoError(t, err)
				require.Equal(t, version, info.Version)
				require.Equal(t, map[string]string{"name": "value"}, info.Metadata)
				requireObject(t, bucket, "f", tenParts)
				require.Zero(t, rig.UnfinishedParts(bucket), "%s at request %d: parts were left", name, n)
			})
		}
	}
}

func TestAnUploadInPartsThatIsOvertakenChangesNothing(t *testing.T) {
	for _, during := range []faultstore.Op{faultstore.WritePart, faultstore.Write} {
		withTinyParts(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
			h.Inject(faultstore.Rule{Op: during, Times: 1, Fault: func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
				_, _ = bucket.Objects().Put(ctx, "f", rig.Body("a rival's"), nil)
				return send(ctx)
			}})
			_, err := h.Objects().Create(t.Context(), "f", rig.Body(tenParts), nil)
			require.ErrorIs(t, err, controlplane.ErrConflict)
			require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)
			requireObject(t, bucket, "f", "a rival's")
			require.Zero(t, rig.UnfinishedParts(bucket), "parts were left")

			sent := countOf(h, faultstore.WritePart)
			_, err = h.Objects().PutIfVersion(t.Context(), "f", rig.Body(tenParts), nil, "stale")
			require.ErrorIs(t, err, controlplane.ErrConflict)
			require.Equal(t, sent, countOf(h, faultstore.WritePart), "a write that had lost already sent parts")
		})
	}
}

// carelessParts is a service that tests conditions only on plain writes.
type carelessParts struct {
	*inprocess.Memory
	meanwhile func()
}

func (b carelessParts) BeginUpload(ctx context.Context, key string, o driver.UploadOptions) (driver.Upload, error) {
	b.meanwhile()
	o.Condition = driver.Condition{}
	return b.Memory.BeginUpload(ctx, key, o)
}

func overMemory(t *testing.T, wrap func(*inprocess.Memory) driver.Bucket) *controlplane.Datastore {
	memory, _ := private.Of(localstore.OpenMemory()).Driver()
	d, err := controlplane.New(wrap(memory.(*inprocess.Memory)), controlplane.Config{Type: "test", BucketURL: "test://b"})
	require.NoError(t, err)
	return d
}

func TestARivalsWriteIsKeptEvenIfTheServiceIgnoresTheConditionOnParts(t *testing.T) {
	var d *controlplane.Datastore
	d = rig.WithParts(overMemory(t, func(m *inprocess.Memory) driver.Bucket {
		return carelessParts{m, func() { _, _ = d.Objects().Put(t.Context(), "f", rig.Body("a rival's"), nil) }}
	}), 8)
	_, err := d.Objects().Create(t.Context(), "f", rig.Body(tenParts), nil)
	require.ErrorIs(t, err, controlplane.ErrConflict, "the rival's write was replaced")
}

func TestACompletionWithoutEvidenceIsNotTakenForAFailure(t *testing.T) {
	withTinyParts(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		h.Inject(faultstore.Rule{Op: faultstore.Write, Times: 1, Fault: func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
			h.Inject(faultstore.Rule{Fault: faultstore.Deny()})
			return faultstore.LoseReply()(ctx, r, send)
		}})
		_, err := h.Objects().Create(t.Context(), "f", rig.Body(tenParts), nil)
		require.ErrorIs(t, err, controlplane.ErrOutcomeUnknown)
		requireObject(t, bucket, "f", tenParts)
	})
}

func TestAnUploadThatFailsLeavesNoParts(t *testing.T) {
	withTinyParts(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		short := io.NewSectionReader(strings.NewReader(tenParts), 0, int64(len(tenParts)+1))
		_, err := h.Objects().Put(t.Context(), "f", short, nil)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)

		ctx, cancel := context.WithCancel(t.Context())
		h.Inject(faultstore.Rule{Op: faultstore.WritePart, Times: 1, Fault: func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
			defer cancel()
			return send(ctx)
		}})
		_, err = h.Objects().Put(ctx, "f", rig.Body(tenParts), nil)
		require.ErrorIs(t, err, context.Canceled)
		require.Zero(t, countOf(h, faultstore.Write))

		h.Inject(faultstore.Rule{Op: faultstore.Write, Fault: func(context.Context, faultstore.Request, func(context.Context) error) error {
			return driver.ErrNotFound
		}})
		_, err = h.Objects().Put(t.Context(), "f", rig.Body(tenParts), nil)
		require.ErrorContains(t, err, "gave the upload up")
		require.NotErrorIs(t, err, controlplane.ErrNotFound)
		require.Equal(t, 3, countOf(h, faultstore.Write))
		require.Zero(t, rig.UnfinishedParts(bucket), "parts were left")
	})
}

// measuring is a bucket that notes the sizes of an upload's parts, and reads none of them.
type measuring struct {
	*inprocess.Memory
	driver.Upload
	parts, bytes, odd atomic.Int64
	partSize          int64
}

func (b *measuring) PartUnit() int64 { return 5 << 20 }

func (b *measuring) BeginUpload(ctx context.Context, key string, o driver.UploadOptions) (_ driver.Upload, err error) {
	b.partSize = o.PartSize
	b.Upload, err = b.Memory.BeginUpload(ctx, key, o)
	return b, err
}

func (b *measuring) WritePart(_ context.Context, _ int, body *io.SectionReader) error {
	b.parts.Add(1)
	b.bytes.Add(body.Size())
	if body.Size() != b.partSize {
		b.odd.Add(1)
	}
	return nil
}

func TestAnObjectOfOneTebibyteGoesInEqualPartsThatS3WouldTake(t *testing.T) {
	service := &measuring{}
	d := overMemory(t, func(m *inprocess.Memory) driver.Bucket { service.Memory = m; return service })
	_, err := d.Objects().Put(t.Context(), "f", io.NewSectionReader(strings.NewReader(""), 0, 1<<40), nil)
	require.NoError(t, err)
	require.EqualValues(t, 1<<40, service.bytes.Load())
	require.LessOrEqual(t, service.parts.Load(), int64(10_000))
	require.LessOrEqual(t, service.odd.Load(), int64(1))
	require.Zero(t, service.partSize%service.PartUnit())
}

func TestADriverWithoutRangesOrPartsWorksAsBefore(t *testing.T) {
	plain := rig.WithParts(overMemory(t, func(m *inprocess.Memory) driver.Bucket { return struct{ driver.Bucket }{m} }), 8)
	h := faultstore.Open(plain, controlplane.Options{})
	_, err := h.Objects().Create(t.Context(), "f", rig.Body(tenParts), nil)
	require.NoError(t, err)
	require.Len(t, h.Requests(), 1)
	requireObject(t, plain, "f", tenParts)
	requireObject(t, h.Datastore, "f", tenParts)

	_, err = plain.Objects().Put(t.Context(), "f", io.NewSectionReader(strings.NewReader(""), 0, 5<<30+1), nil)
	require.ErrorIs(t, err, controlplane.ErrTooLarge)
	require.ErrorContains(t, err, "at most 5 GiB")
}

func TestADirectoryTakesOverFiveGibibytesWithoutParts(t *testing.T) {
	_, err := rig.New(t, rig.Directory).Open(t).Objects().Put(t.Context(), "f", io.NewSectionReader(&failingSource{err: errDisk}, 0, 6<<30), nil)
	require.ErrorIs(t, err, errDisk, "it got as far as reading the body")
}

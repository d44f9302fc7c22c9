package controlplane_test

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/inprocess"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// breaking is a bucket whose connections break after so many bytes.
type breaking struct {
	*inprocess.Memory
	after       int64
	connections atomic.Int64
}

func (b *breaking) cut(body io.ReadCloser, attrs driver.Attrs, err error) (io.ReadCloser, driver.Attrs, error) {
	if err != nil {
		return nil, attrs, err
	}
	b.connections.Add(1)
	data, err := io.ReadAll(body)
	if int64(len(data)) <= b.after {
		return io.NopCloser(strings.NewReader(string(data))), attrs, err
	}
	return io.NopCloser(io.MultiReader(strings.NewReader(string(data[:b.after])), iotest.ErrReader(io.ErrUnexpectedEOF))), attrs, err
}

func (b *breaking) Read(ctx context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	return b.cut(b.Memory.Read(ctx, key))
}

func (b *breaking) ReadRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, driver.Attrs, error) {
	return b.cut(b.Memory.ReadRange(ctx, key, offset, length))
}

func TestABrokenDownloadResumesAndProgressEarnsMoreTries(t *testing.T) {
	content := rig.Noise(3000)
	for name, c := range map[string]struct {
		breaksAfter, partSize, connections int64
		fails                              bool
	}{
		"after a third":         {1000, 1 << 20, 3, false},
		"thirty times":          {100, 1 << 20, 30, false},
		"within every range":    {100, 1600, 30, false},
		"before the first byte": {0, 1 << 20, 8, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				line := &breaking{after: c.breaksAfter}
				d := rig.WithParts(overMemory(t, func(m *inprocess.Memory) driver.Bucket { line.Memory = m; return line }), c.partSize)
				_, err := d.Objects().Put(t.Context(), "f", rig.Body(content), nil)
				require.NoError(t, err)
				if c.fails {
					_, err = readObject(t.Context(), d, "f")
					require.ErrorContains(t, err, "broke off")
				} else {
					requireObject(t, d, "f", content)
				}
				require.Equal(t, c.connections, line.connections.Load())
			})
		})
	}
}

func TestALargeDownloadUsesSeveralConnections(t *testing.T) {
	withTinyParts(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		_, err := bucket.Objects().Put(t.Context(), "f", rig.Body(tenParts), nil)
		require.NoError(t, err)
		h.Inject(faultstore.Rule{Fault: faultstore.Delay(time.Second)})
		start := time.Now()
		requireObject(t, h.Datastore, "f", tenParts)
		require.Equal(t, 3*time.Second, time.Since(start), "one round trip, and then two for 68 ranges")
	})
}

// fullFile refuses what lies beyond its room.
type fullFile struct {
	private.Spool
	room int64
}

func (f fullFile) WriteAt(p []byte, offset int64) (int, error) {
	if offset+int64(len(p)) > f.room {
		return 0, syscall.ENOSPC
	}
	return f.Spool.WriteAt(p, offset)
}

func TestADownloadDeliversNothingThatItsFileRefused(t *testing.T) {
	for _, room := range []int64{0, 1, 40} {
		withTinyParts(t, func(t *testing.T, bucket *controlplane.Datastore, _ *faultstore.Handle) {
			_, err := bucket.Objects().Put(t.Context(), "f", rig.Body(tenParts), nil)
			require.NoError(t, err)
			body, _, err := spooling(bucket, fullFile{newFile(), room}).Open(t.Context(), "f")
			require.NoError(t, err)
			data, err := io.ReadAll(body)
			require.ErrorIs(t, err, syscall.ENOSPC, "the disk's refusal was lost")
			require.LessOrEqual(t, int64(len(data)), room)
			require.True(t, strings.HasPrefix(tenParts, string(data)))
		})
	}
}

func TestAClosedDownloadWritesNoMore(t *testing.T) {
	withTinyParts(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		_, err := bucket.Objects().Put(t.Context(), "f", rig.Body(tenParts), nil)
		require.NoError(t, err)
		h.Inject(faultstore.Rule{Fault: faultstore.Delay(time.Second)})
		file := newFile()
		body, _, err := spooling(h.Datastore, file).Open(t.Context(), "f")
		require.NoError(t, err)
		_, err = body.Read(make([]byte, 1))
		require.NoError(t, err)
		require.NoError(t, body.Close())
		time.Sleep(time.Minute)
		stored, err := io.ReadAll(file)
		require.NoError(t, err)
		require.Equal(t, tenParts[:1], string(stored), "a range was written after the close")
	})
}

func TestALargeDownloadNeverMixesTwoVersions(t *testing.T) {
	for _, replacement := range []string{strings.Repeat("x", len(tenParts)), "short"} {
		withTinyParts(t, func(t *testing.T, bucket *controlplane.Datastore, _ *faultstore.Handle) {
			_, err := bucket.Objects().Put(t.Context(), "f", rig.Body(tenParts), nil)
			require.NoError(t, err)
			body, _, err := spooling(bucket, newFile()).Open(t.Context(), "f")
			require.NoError(t, err)
			defer body.Close()
			_, err = bucket.Objects().Put(t.Context(), "f", rig.Body(replacement), nil)
			require.NoError(t, err)
			data, err := io.ReadAll(iotest.OneByteReader(body))
			require.True(t, strings.HasPrefix(tenParts, string(data)), "two versions were mixed")
			require.ErrorIs(t, err, controlplane.ErrConflict)
		})
	}
}

func TestOutsideASyncAnOpenObjectIsReadWholeEvenIfItIsReplaced(t *testing.T) {
	objects, content := rig.WithParts(faultstore.New(faultstore.Config{}), 80).Objects(), rig.Noise(1000)
	_, err := objects.Put(t.Context(), "f", rig.Body(content), nil)
	require.NoError(t, err)
	body, _, err := objects.Open(t.Context(), "f")
	require.NoError(t, err)
	defer body.Close()
	_, err = objects.Put(t.Context(), "f", rig.Body(content+"more"), nil)
	require.NoError(t, err)
	read, err := io.ReadAll(iotest.OneByteReader(body))
	require.NoError(t, err)
	require.Equal(t, content, string(read))
}

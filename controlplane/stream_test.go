package controlplane_test

import (
	"context"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
)

func TestACutStreamResumesOnlyOnTheSameVersion(t *testing.T) {
	content := strings.Repeat("0123456789abcdef!", 1000)
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		objects := p.OpenWith(t, controlplane.Options{Attempts: 3}).Objects()
		for _, c := range []struct {
			name    string
			cuts    int
			between func()
			says    string
		}{
			{"cut twice", 2, func() {}, ""},
			{"always cut", rig.Forever, func() {}, "broke off"},
			{"replaced", 1, func() { p.Plant(t, "f", strings.ToUpper(content)) }, "replaced while it was being read"},
			{"deleted", 1, func() { p.Remove(t, "f") }, "not found"},
		} {
			p.Plant(t, "f", content)
			p.Fault(c.cuts, rig.Read, "f", (*rig.Exchange).Cut)
			body, _, err := objects.Open(t.Context(), "f")
			require.NoError(t, err, c.name)
			c.between()
			data, err := io.ReadAll(body)
			if c.says == "" {
				require.NoError(t, err, c.name)
				require.Equal(t, content, string(data), c.name)
			} else {
				require.ErrorContains(t, err, c.says, c.name)
				require.True(t, strings.HasPrefix(content, string(data)), c.name)
			}
			require.NoError(t, body.Close())
			_, err = body.Read(make([]byte, 1))
			require.ErrorIs(t, err, fs.ErrClosed, c.name)
		}
	})
}

// trickle is a bucket behind a link that carries one byte in each pause.
type trickle struct {
	driver.Bucket
	pause time.Duration
}

type trickleReader struct {
	io.ReadCloser
	ctx   context.Context
	pause time.Duration
}

func (r trickleReader) Read(p []byte) (int, error) {
	if err := pace.Sleep(r.ctx, r.pause); err != nil {
		return 0, err
	}
	return r.ReadCloser.Read(p[:1])
}

func (b trickle) Read(ctx context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	body, attrs, err := b.Bucket.Read(ctx, key)
	return trickleReader{body, ctx, b.pause}, attrs, err
}

func (b trickle) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	data, err := io.ReadAll(trickleReader{io.NopCloser(body), ctx, b.pause})
	if err != nil {
		return driver.Attrs{}, err
	}
	return b.Bucket.Write(ctx, key, rig.Body(string(data)), o)
}

func TestOnlyATransferWithoutProgressTimesOut(t *testing.T) {
	for name, c := range map[string]struct {
		link, consumer time.Duration
		stalls         bool
	}{
		"slow link":     {link: 9 * time.Second},
		"slow consumer": {consumer: time.Hour},
		"stalled link":  {link: 11 * time.Second, stalls: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				memory := localstore.OpenMemory()
				_, err := memory.Objects().Put(t.Context(), "down", rig.Body(payload), nil)
				require.NoError(t, err)
				bucket, _ := private.Of(memory).Driver()
				d, err := controlplane.New(trickle{bucket, c.link}, controlplane.Config{Type: "slow", BucketURL: "slow://b", Options: once})
				require.NoError(t, err)

				_, upload := d.Objects().Put(t.Context(), "up", rig.Body(payload), nil)
				body, _, err := d.Objects().Open(t.Context(), "down")
				require.NoError(t, err)
				defer body.Close()
				data, download := io.ReadAll(trickleReader{body, t.Context(), c.consumer})
				if c.stalls {
					require.ErrorContains(t, upload, "no progress for 10s")
					require.ErrorContains(t, download, "no progress for 10s")
					return
				}
				require.NoError(t, upload)
				require.NoError(t, download)
				require.Equal(t, payload, string(data))
			})
		})
	}
}

package cachesync_test

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
)

// The lines and services that the tests of transfers meet, all in fake time.

// slowLine is a bucket behind one queue, which every request joins with all of its bytes. What a
// sender has given up still takes its time, as it does in a modem's buffer.
type slowLine struct {
	driver.Bucket
	bytesPerSecond int64
	carried        atomic.Int64

	mu     sync.Mutex
	freeAt time.Time
}

// behindSlowLine returns another handle on a bucket.
func behindSlowLine(t *testing.T, bucket *controlplane.Datastore, bytesPerSecond int64) (*controlplane.Datastore, *slowLine) {
	next, _ := private.Of(bucket).Driver()
	line := &slowLine{Bucket: next, bytesPerSecond: bytesPerSecond}
	d, err := controlplane.New(line, controlplane.Config{Type: "slow", BucketURL: bucket.Location(), Capabilities: bucket.Provider().Capabilities()})
	require.NoError(t, err)
	return d, line
}

func (l *slowLine) carry(ctx context.Context, bytes int64) error {
	const headers, roundTrip = 1000, 40 * time.Millisecond
	l.carried.Add(headers + bytes)
	l.mu.Lock()
	wait := max(time.Until(l.freeAt), 0) + time.Duration(headers+bytes)*time.Second/time.Duration(l.bytesPerSecond)
	l.freeAt = time.Now().Add(wait)
	l.mu.Unlock()
	return pace.Sleep(ctx, wait+roundTrip)
}

func (l *slowLine) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	if err := l.carry(ctx, body.Size()); err != nil {
		return driver.Attrs{}, err
	}
	return l.Bucket.Write(ctx, key, body, o)
}

func (l *slowLine) Read(ctx context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	body, attrs, err := l.Bucket.Read(ctx, key)
	if ended := l.carry(ctx, attrs.Size); ended != nil {
		return nil, driver.Attrs{}, ended
	}
	return body, attrs, err
}

func (l *slowLine) List(ctx context.Context, o driver.ListOptions) (driver.Page, error) {
	if err := l.carry(ctx, 0); err != nil {
		return driver.Page{}, err
	}
	return l.Bucket.List(ctx, o)
}

// allowPerSecond throttles the requests beyond so many in each second.
func allowPerSecond(most int) faultstore.Fault {
	var mu sync.Mutex
	counts := map[int64]int{}
	return func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
		mu.Lock()
		counts[time.Now().Unix()]++
		allowed := counts[time.Now().Unix()] <= most
		mu.Unlock()
		if !allowed {
			return faultstore.Throttle()(ctx, r, send)
		}
		return send(ctx)
	}
}

// oneWriteASecond throttles, as GCS does, a write to a key that has had one within the last
// second, even one that was refused. It does so before it looks at the write's condition.
func oneWriteASecond() faultstore.Fault {
	var mu sync.Mutex
	written := map[string]time.Time{}
	return func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(written[r.Key]) < time.Second {
			return faultstore.Throttle()(ctx, r, send)
		}
		written[r.Key] = time.Now()
		return send(ctx)
	}
}

// crowd counts the requests that are under way at once.
type crowd struct {
	mu        sync.Mutex
	now, most int
}

func (c *crowd) count(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
	c.add(1)
	defer c.add(-1)
	return send(ctx)
}

func (c *crowd) add(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now += n
	c.most = max(c.most, c.now)
}

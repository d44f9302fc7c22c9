package lease

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// fanOut bounds the requests that one step has in flight.
const fanOut = 16

func (l *Lease) list(ctx context.Context) (ledger, error) {
	keys, err := l.store.List(ctx, string(l.folder))
	return newLedger(l.folder, keys), err
}

// read returns a record with its age, if the store tells it. One that is too large
// is returned empty, and so counts as unreadable.
func (l *Lease) read(ctx context.Context, key string) (record controlplane.Record, err error) {
	if store, ok := l.store.(AgeReader); ok {
		record, err = store.Read(ctx, key)
	} else {
		record.Data, err = l.store.Get(ctx, key)
	}
	if len(record.Data) > maxRecordSize || errors.Is(err, controlplane.ErrTooLarge) {
		return controlplane.Record{Age: record.Age}, nil
	}
	return record, err
}

// observe judges fences, in the order given. If a record that was listed has vanished,
// the error is errLookAgain.
func (l *Lease) observe(ctx context.Context, listed ledger, fences []int64) ([]verdict, error) {
	readings := make([]reading, len(fences))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fanOut)
	for i, n := range fences {
		group.Go(func() (err error) {
			readings[i], err = l.readFence(ctx, n, slices.Contains(listed.keys, l.folder.Key(layout.Heartbeat, n)))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	verdicts := make([]verdict, len(fences))
	for i, r := range readings {
		verdicts[i] = judge(r, l.sightings[r.number], l.options.TTL)
		l.sightings[r.number] = verdicts[i].seen
	}
	return verdicts, nil
}

// readFence reads the heartbeat even if the listing had none, since that is older.
func (l *Lease) readFence(ctx context.Context, n int64, beatListed bool) (reading, error) {
	r := reading{number: n, sent: time.Now()}
	var group errgroup.Group
	group.Go(func() (err error) {
		if r.fence, err = l.read(ctx, l.folder.Key(layout.Fence, n)); errors.Is(err, controlplane.ErrNotFound) {
			return errLookAgain
		}
		return err
	})
	group.Go(func() (err error) {
		if r.heartbeat, err = l.read(ctx, l.folder.Key(layout.Heartbeat, n)); !errors.Is(err, controlplane.ErrNotFound) {
			return err
		}
		if beatListed { // without it, a long-lived holder would look dead
			return errLookAgain
		}
		return nil
	})
	err := group.Wait()
	r.replied = time.Now()
	return r, err
}

// forget drops the sightings of fences that no longer matter.
func (l *Lease) forget(current ledger) {
	open := current.open()
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.sightings, func(n int64, _ sighting) bool { return !slices.Contains(open, n) })
}

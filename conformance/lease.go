package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/lease"
)

// leaseTTL leaves a slow service room, and brings a renewal within three seconds.
const leaseTTL = 9 * time.Second

// writerLease runs the real lease, with a handle for each process. It takes the datastore's
// one writer lease, so it runs only where nobody else has any record.
func (t *trial) writerLease(ctx context.Context) error {
	if !t.provider.Capabilities().DatastoreWideLease {
		return skip("the provider does not declare datastoreWideLease")
	}
	probed, err := t.requireEmptyRoot(ctx)
	if err != nil {
		return err
	}
	if !probed {
		t.own(t.root, layout.Probe)
	}
	t.own(t.root, layout.AgeCheck)
	holder, err := t.newLease(ctx)
	if err != nil {
		return err
	}
	rival, err := t.newLease(ctx)
	if err != nil {
		return err
	}

	var first, second int64
	return fixedBy("Mend the other cases first, and see that no sync touches or hides writer/",
		t.holding(holder, &first, func(hold *lease.Hold) []step {
			kept := explained("the holder lost the lease", hold.Check)
			return []step{t.refused(rival, hold), t.pullAndPush(layout.Writer), kept, t.refused(rival, hold), t.renewed(hold), kept, t.refused(rival, hold)}
		}),
		t.holding(rival, &second, func(hold *lease.Hold) []step { return []step{t.refused(holder, hold)} }),
		func(context.Context) error {
			if second <= first {
				return fmt.Errorf("fence %d was granted after fence %d", second, first)
			}
			return nil
		})(ctx)
}

func (t *trial) newLease(ctx context.Context) (*lease.Lease, error) {
	p, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	return lease.New(p, lease.Options{TTL: leaseTTL, Holder: t.name})
}

// holding takes a lease that is free, notes its fence, runs steps, and releases it.
func (t *trial) holding(l *lease.Lease, fence *int64, steps func(*lease.Hold) []step) step {
	return func(ctx context.Context) error {
		hold, err := l.TryAcquire(ctx)
		if err != nil {
			t.ownFolder(ctx, t.root, layout.Writer) // the root was empty, so it is ours
			return fmt.Errorf("a free lease was not granted: %w", err)
		}
		*fence = hold.Fence()
		t.ownFence(*fence)
		return errors.Join(inOrder(ctx, steps(hold)...), hold.Release(ctx))
	}
}

func (t *trial) ownFence(fence int64) {
	for _, kind := range []layout.LeaseRecord{layout.Fence, layout.Heartbeat, layout.Released} {
		t.own(t.root, layout.WriterLease.Key(kind, fence))
	}
}

func (t *trial) refused(rival *lease.Lease, holder *lease.Hold) step {
	return func(ctx context.Context) error {
		hold, err := rival.TryAcquire(ctx)
		if err == nil {
			t.ownFence(hold.Fence())
			return errors.Join(fmt.Errorf("a rival was granted fence %d while fence %d was held", hold.Fence(), holder.Fence()), hold.Release(ctx))
		}
		if !errors.Is(err, lease.ErrHeld) {
			return fmt.Errorf("a rival should have found the lease held: %w", err)
		}
		return nil
	}
}

// renewed waits until another handle sees a new heartbeat.
func (t *trial) renewed(hold *lease.Hold) step {
	return explained("the holder could not renew the lease", func(ctx context.Context) error {
		heartbeat := func() ([]byte, error) {
			data, err := t.root.Get(ctx, layout.WriterLease.Key(layout.Heartbeat, hold.Fence()))
			if errors.Is(err, controlplane.ErrNotFound) {
				return nil, nil
			}
			return data, err
		}
		before, err := heartbeat()
		for giveUp := time.Now().Add(leaseTTL); err == nil && time.Now().Before(giveUp); {
			var now []byte
			if now, err = heartbeat(); err != nil || !bytes.Equal(now, before) {
				return err
			}
			if err = context.Cause(hold.Context()); err == nil {
				err = pace.Sleep(ctx, leaseTTL/60)
			}
		}
		return errors.Join(errors.New("no new heartbeat was stored"), err)
	})
}

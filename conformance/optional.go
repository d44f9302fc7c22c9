package conformance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/ages"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/lease"
)

// The cases for a store's optional interfaces. The lease uses them in place of Put and Get.

func (t *trial) putOnce(ctx context.Context) error {
	if _, ok := t.root.WritableControlPlaneStore.(lease.OncePutter); !ok {
		return skip("the store is no lease.OncePutter")
	}
	other, err := t.newHandle(ctx)
	if err != nil {
		return err
	}
	key := t.key("record")
	return inOrder(ctx,
		t.root.putOnce(key, "first"), explained("PutOnce stored nothing, so a live holder would look dead", other.holds(key, "first")),
		t.root.putOnce(key, "second"), explained("PutOnce did not replace a record, so a live holder would look dead", other.holds(key, "second")))
}

// recordAge lets records grow old enough for an age to show even in whole seconds, and then
// writes them again.
func (t *trial) recordAge(ctx context.Context) error {
	reader, err := t.newHandle(ctx)
	if err != nil {
		return err
	}
	aged, ok := reader.WritableControlPlaneStore.(lease.AgeReader)
	if !ok {
		return skip("the store is no lease.AgeReader")
	}
	if _, err := aged.Read(ctx, t.name+"/never-written"); !errors.Is(err, controlplane.ErrNotFound) {
		return errors.Join(errors.New("a Read of a missing record should give ErrNotFound"), err)
	}

	rewrites := []write{{"Put", t.root.put}, {"a heartbeat", t.root.putOnce}, {"a delete and a create", func(key, data string) step {
		return func(ctx context.Context) error {
			return inOrder(ctx, t.root.remove(key), t.root.create(key, data, true))
		}
	}}}
	keys, start := make([]string, len(rewrites)), time.Now()
	for i := range keys {
		keys[i] = t.key(fmt.Sprint("record-", i))
		if err := t.root.create(keys[i], "first", true)(ctx); err != nil {
			return err
		}
	}
	const looks = 7
	for range looks {
		if err := explained("Age is overstated", reader.writtenAfter(keys[0], "first", start))(ctx); err != nil {
			return err
		}
		if err := pace.Sleep(ctx, (ages.Resolution+200*time.Millisecond)/looks); err != nil {
			return err
		}
	}
	for i, w := range rewrites {
		before := time.Now()
		if err := inOrder(ctx, w.store(keys[i], "again"), explained("Age is not reset by "+w.method, reader.writtenAfter(keys[i], "again", before))); err != nil {
			return err
		}
	}
	return nil
}

var errOverstatedAge = errors.New("a live holder of the lease could be taken over")

// writtenAfter checks a record's bytes and its age, if the store tells one.
func (s store) writtenAfter(key, want string, start time.Time) step {
	return func(ctx context.Context) error {
		reader, ok := s.WritableControlPlaneStore.(lease.AgeReader)
		if !ok {
			return nil
		}
		const skew = 500 * time.Millisecond // between a service's own machines
		record, err := reader.Read(ctx, key)
		switch most := time.Since(start); {
		case err != nil:
			return err
		case string(record.Data) != want:
			return errors.New("a Read gave other bytes than the record's")
		case record.Age > most+skew:
			return fmt.Errorf("a record written within %s has the Age %s, so %w", most.Round(time.Millisecond), record.Age, errOverstatedAge)
		}
		return nil
	}
}

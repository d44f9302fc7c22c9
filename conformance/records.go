package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/lease"
)

// The cases for the contract of controlplane.WritableControlPlaneStore.

func (t *trial) roundTrip(ctx context.Context) error {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	key := t.key("nested/record")
	return inOrder(ctx, t.root.put(key, string(everyByte)), t.root.holds(key, string(everyByte)), t.root.writtenAfter(key, time.Now()))
}

// writtenAfter checks a record's age, if the store tells one.
func (s store) writtenAfter(key string, start time.Time) step {
	return func(ctx context.Context) error {
		reader, ok := s.WritableControlPlaneStore.(lease.AgeReader)
		if !ok {
			return nil
		}
		const skew = 500 * time.Millisecond // between a service's own machines
		record, err := reader.Read(ctx, key)
		if most := time.Since(start); err == nil && record.Age > most+skew {
			return fmt.Errorf("a record written within %s has the Age %s: a live holder of the lease would be taken over", most, record.Age)
		}
		return err
	}
}

func (t *trial) overwrite(ctx context.Context) error {
	key := t.key("record")
	return inOrder(ctx, t.root.put(key, "first, and longer"), t.root.put(key, "second"), t.root.holds(key, "second"), t.root.lists(key, key))
}

func (t *trial) emptyRecord(ctx context.Context) error {
	key := t.key("record")
	return inOrder(ctx, t.root.put(key, ""), t.root.holds(key, ""), t.root.lists(key, key), t.root.create(key, "other", false))
}

func (t *trial) secondHandle(ctx context.Context) error {
	other, err := t.newHandle(ctx)
	if err != nil {
		return err
	}
	key := t.key("record")
	return inOrder(ctx,
		other.lacks(key), other.lists(key), // a cache would now be stale
		t.root.put(key, "first"), other.holds(key, "first"), other.lists(key, key),
		t.root.put(key, "second"), other.holds(key, "second"),
		t.root.remove(key), other.lacks(key), other.lists(key))
}

func (t *trial) listByPrefix(ctx context.Context) error {
	sibling, nested, second, first, dashed := t.key("ab/1"), t.key("a/sub/3"), t.key("a/2"), t.key("a/1"), t.key("a-b")
	for _, key := range []string{sibling, nested, second, first, dashed} {
		if err := t.root.put(key, key)(ctx); err != nil {
			return err
		}
	}
	return inOrder(ctx,
		t.root.lists(t.name+"/a/", first, second, nested),
		t.root.lists(t.name+"/a", dashed, first, second, nested, sibling),
		t.root.lists(t.name+"/b"))
}

func (t *trial) repeatedDelete(ctx context.Context) error {
	key, longer := t.key("record"), t.key("record-2")
	return inOrder(ctx,
		t.root.put(key, "gone"), t.root.put(longer, "stays"),
		t.root.remove(key), t.root.lacks(key), t.root.remove(key), t.root.lists(key, longer))
}

func (t *trial) createOnly(ctx context.Context) error {
	key := t.key("record")
	return inOrder(ctx,
		t.root.create(key, "first", true),
		t.root.create(key, "first", false), t.root.create(key, "second", false), t.root.holds(key, "first"),
		t.root.remove(key), t.root.create(key, "third", true), t.root.holds(key, "third"))
}

// createRace gives each racer a handle of its own, so that a lock inside a handle
// proves nothing. A broken store can survive one race by luck, so it is repeated,
// but only while that is quick: some services take many seconds to settle one.
func (t *trial) createRace(ctx context.Context) (err error) {
	const mostRounds, enough = 16, time.Second
	racers := make([]store, cmp.Or(t.harness.Racers, 8))
	for i := range racers {
		if racers[i], err = t.newHandle(ctx); err != nil {
			return err
		}
		if err := racers[i].lists(t.name + "/")(ctx); err != nil { // connect now, so that all start level
			return err
		}
	}
	start := time.Now()
	for round := range mostRounds {
		if err := t.race(ctx, racers, t.key(fmt.Sprint("round-", round))); err != nil || time.Since(start) > enough {
			return err
		}
	}
	return nil
}

func (t *trial) race(ctx context.Context, racers []store, key string) error {
	won, start := make([]bool, len(racers)), make(chan struct{})
	var group errgroup.Group
	for i, racer := range racers {
		group.Go(func() (err error) {
			<-start
			won[i], err = racer.PutIfAbsent(ctx, key, fmt.Append(nil, "racer ", i))
			return err
		})
	}
	close(start)
	if err := group.Wait(); err != nil {
		return fmt.Errorf("PutIfAbsent in a race: %w", err)
	}
	winner := slices.Index(won, true)
	if winners := slices.DeleteFunc(won, func(w bool) bool { return !w }); len(winners) != 1 {
		return fmt.Errorf("%d of %d racers were told that they created the record: PutIfAbsent must be one atomic step", len(winners), len(racers))
	}
	return explained("the record is not the winner's", t.root.holds(key, fmt.Sprint("racer ", winner)))(ctx)
}

func (t *trial) missingRecord(ctx context.Context) error {
	return inOrder(ctx, t.root.lacks(t.key("never-written")), t.root.lists(t.name+"/"))
}

func (t *trial) endedContext(ctx context.Context) error {
	present, absent := t.key("present"), t.key("absent")
	if err := t.root.put(present, "unchanged")(ctx); err != nil {
		return err
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for _, key := range []string{present, absent} {
		_, get := t.root.Get(ended, key)
		_, list := t.root.List(ended, key)
		_, create := t.root.PutIfAbsent(ended, key, nil)
		for _, call := range []struct {
			name string
			err  error
		}{
			{"Get", get}, {"List", list}, {"PutIfAbsent", create}, {"Put", t.root.Put(ended, key, nil)}, {"Delete", t.root.Delete(ended, key)},
		} {
			switch {
			case call.err == nil:
				return fmt.Errorf("%s succeeded although its context had ended", call.name)
			case errors.Is(call.err, controlplane.ErrNotFound):
				return fmt.Errorf("%s reports an ended context as ErrNotFound, so a held lease would look free", call.name)
			}
		}
	}
	return explained("a call with an ended context took effect", t.root.holds(present, "unchanged"), t.root.lacks(absent))(ctx)
}

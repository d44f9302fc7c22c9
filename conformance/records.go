package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
)

// The cases for the contract of controlplane.WritableControlPlaneStore.

func (t *trial) roundTrip(ctx context.Context) error {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	key := t.key("nested/record")
	return inOrder(ctx, t.root.put(key, string(everyByte)), t.root.holds(key, string(everyByte)), t.root.writtenAfter(key, string(everyByte), time.Now()))
}

func (t *trial) overwrite(ctx context.Context) error {
	key := t.key("record")
	return inOrder(ctx, t.root.put(key, "first, and longer"), t.root.put(key, "second"), t.root.holds(key, "second"),
		t.root.put(key, "latest"), t.root.holds(key, "latest"), t.root.lists(key, key))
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
		// And the other way round, where a handle may trust what it wrote itself.
		other.put(key, "third"), t.root.holds(key, "third"), t.root.put(key, "second"), other.holds(key, "second"),
		other.create(key, "fourth", false), t.root.remove(key), other.lacks(key), other.lists(key),
		other.create(key, "fifth", true), t.root.holds(key, "fifth"), t.root.remove(key), other.create(key, "sixth", true))
}

func (t *trial) repeatedDelete(ctx context.Context) error {
	key, longer := t.key("record"), t.key("record-2")
	return inOrder(ctx,
		t.root.put(key, "gone"), t.root.put(longer, "stays"),
		t.root.remove(key), t.root.lacks(key), t.root.remove(key), t.root.lists(key, longer),
		attempt(t.root.remove(t.name)), explained("a delete took the keys below its own", t.root.holds(longer, "stays")))
}

func (t *trial) createOnly(ctx context.Context) error {
	key := t.key("record")
	return inOrder(ctx,
		t.root.create(key, "first", true),
		t.root.create(key, "first", false), t.root.create(key, "second", false), t.root.holds(key, "first"),
		t.root.remove(key), t.root.create(key, "third", true), t.root.holds(key, "third"),
		t.root.put(key, "fourth"), t.root.holds(key, "fourth"), t.root.create(key, "fifth", false))
}

func (t *trial) largeRecord(ctx context.Context) error {
	data := make([]byte, 64<<10)
	_, _ = rand.Read(data) // it cannot fail
	var steps []step
	for _, w := range t.root.everyWrite() {
		key := t.key(w.method)
		steps = append(steps, w.store(key, string(data)), explained(w.method+" did not keep a record of 64 KiB", t.root.holds(key, string(data))))
	}
	return inOrder(ctx, steps...)
}

func (t *trial) ownCopies(ctx context.Context) error {
	const want = "as it was written"
	put := t.key("put")
	created := t.key("created")
	buffer := []byte(want)
	_, err := t.root.PutIfAbsent(ctx, created, buffer)
	if err := errors.Join(err, t.root.Put(ctx, put, buffer)); err != nil {
		return err
	}
	got, err := t.root.Get(ctx, put)
	if err != nil {
		return err
	}
	clear(buffer)
	clear(got)
	return explained("a record changed when its caller reused a slice", t.root.holds(put, want), t.root.holds(created, want))(ctx)
}

// unusualKeys uses pairs that a careless store would take for one key.
func (t *trial) unusualKeys(ctx context.Context) error {
	long := strings.Repeat("long-", 30)
	var keys []string
	for _, name := range []string{"a b", "a+b", "a%20b", "a/b", "a-b", "a_b", "a%2Fb", "it's", "é", "é.tmp", ".hidden", "Case", "case", long + "1", long + "2"} {
		keys = append(keys, t.key(name))
	}
	slices.Sort(keys)
	var creates, reads []step
	for _, key := range keys {
		creates = append(creates, t.root.create(key, key, true))
		reads = append(reads, t.root.holds(key, key))
	}
	return explained("keys that differ must stay apart", slices.Concat(creates, reads, []step{t.root.lists(t.name+"/", keys...)})...)(ctx)
}

func (t *trial) missingRecord(ctx context.Context) error {
	key := t.name + "/never/written"
	return inOrder(ctx, t.root.lacks(key), t.root.lists(t.name+"/"), explained("deleting a key that was never written failed", t.root.remove(key)))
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

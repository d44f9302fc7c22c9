package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/lease"
)

// step is one action or expectation. Its error says what differed.
type step func(context.Context) error

// inOrder runs steps until one fails.
func inOrder(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// explained puts what a failure means in front of it.
func explained(meaning string, steps ...step) step {
	return func(ctx context.Context) error {
		err := inOrder(ctx, steps...)
		if err == nil || errors.As(err, new(unsorted)) {
			return err
		}
		return fmt.Errorf("%s: %w", meaning, err)
	}
}

// attempt runs a step whose failure is not this case's concern.
func attempt(s step) step {
	return func(ctx context.Context) error {
		_ = s(ctx)
		return nil
	}
}

// fixedBy puts the remedy after a failure, unless the provider is not at fault.
func fixedBy(fix string, steps ...step) step {
	return func(ctx context.Context) error {
		err := inOrder(ctx, steps...)
		if err == nil || fix == "" || ctx.Err() != nil || errors.As(err, new(skip)) || errors.As(err, new(unsorted)) {
			return err
		}
		return withFix{err, fix}
	}
}

// withFix is a failure with its remedy.
type withFix struct {
	fault error
	fix   string
}

func (e withFix) Error() string { return e.fault.Error() + ". Fix: " + e.fix }
func (e withFix) Unwrap() error { return e.fault }

// faultOf describes a case's failure without any remedy.
func faultOf(ctx context.Context, err error) private.Fault {
	fault := private.Fault{IsInterruption: ctx.Err() != nil, IsOverstatedAge: errors.Is(err, errOverstatedAge)}
	for fixed := (withFix{}); errors.As(err, &fixed); {
		err = fixed.fault
	}
	fault.What = err.Error()
	return fault
}

// store makes steps out of a store's methods.
type store struct {
	controlplane.WritableControlPlaneStore
	place string // for messages
}

func (s store) put(key, data string) step {
	return explained("Put in "+s.place, func(ctx context.Context) error { return s.Put(ctx, key, []byte(data)) })
}

// write is one of the ways to store a record under a new key.
type write struct {
	method string
	store  func(key, data string) step
}

func (s store) everyWrite() []write {
	writes := []write{{"Put", s.put}, {"PutIfAbsent", func(key, data string) step { return s.create(key, data, true) }}}
	if _, ok := s.WritableControlPlaneStore.(lease.OncePutter); ok {
		writes = append(writes, write{"PutOnce", s.putOnce})
	}
	return writes
}

// putOnce writes as a heartbeat is written: by PutOnce, or by Put if the store has none.
func (s store) putOnce(key, data string) step {
	once, ok := s.WritableControlPlaneStore.(lease.OncePutter)
	if !ok {
		return s.put(key, data)
	}
	return explained("PutOnce in "+s.place, func(ctx context.Context) error { return once.PutOnce(ctx, key, []byte(data)) })
}

func (s store) remove(key string) step {
	return explained("Delete in "+s.place, func(ctx context.Context) error { return s.Delete(ctx, key) })
}

func (s store) create(key, data string, want bool) step {
	return explained("PutIfAbsent in "+s.place, func(ctx context.Context) error {
		created, err := s.PutIfAbsent(ctx, key, []byte(data))
		if err == nil && created != want {
			return fmt.Errorf("it reported %t for %q, and should have reported %t", created, key, want)
		}
		return err
	})
}

func (s store) holds(key, want string) step {
	return func(ctx context.Context) error {
		data, err := s.Get(ctx, key)
		switch {
		case err != nil:
			return fmt.Errorf("%s should hold %q: %w", s.place, key, err)
		case string(data) != want:
			return fmt.Errorf("%s holds other bytes under %q: %d of them, where %d were written", s.place, key, len(data), len(want))
		}
		return nil
	}
}

func (s store) lacks(key string) step {
	return func(ctx context.Context) error {
		data, err := s.Get(ctx, key)
		switch {
		case err == nil && len(data) == 0:
			return fmt.Errorf("%s holds %q, and should not: Get gave no bytes and no error, where a missing record must give ErrNotFound", s.place, key)
		case err == nil:
			return fmt.Errorf("%s holds %q, and should not", s.place, key)
		case !errors.Is(err, controlplane.ErrNotFound):
			return fmt.Errorf("the error for the missing %q in %s should match ErrNotFound: %w", key, s.place, err)
		}
		return nil
	}
}

func (s store) lists(prefix string, want ...string) step {
	call := fmt.Sprintf("List of %q in %s", prefix, s.place)
	return explained(call, func(ctx context.Context) error {
		keys, err := s.List(ctx, prefix)
		if err == nil && differOnlyInOrder(keys, want) {
			return errUnsorted(call)
		}
		if err == nil && !slices.Equal(keys, want) {
			return fmt.Errorf("it gave [%s], and should have given [%s]", text.Some(keys), text.Some(want))
		}
		return err
	})
}

// unsorted is the failure of a listing, which it names, that has the right keys in the wrong
// order. It has its own remedy, since the case that meets it is mostly about something else.
type unsorted string

func (u unsorted) Error() string {
	return string(u) + " gave the right keys out of order"
}

func errUnsorted(listing string) error {
	return withFix{unsorted(listing), "Sort the whole keys by their bytes, as slices.Sort does"}
}

func differOnlyInOrder(keys, want []string) bool {
	return !slices.Equal(keys, want) && slices.Equal(slices.Sorted(slices.Values(keys)), want)
}

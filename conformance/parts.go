package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// partedUpload is an upload that has all its parts, and is not yet completed.
type partedUpload struct {
	driver.Upload
	last []byte // for Complete
}

// upload sends one part or two. It sends one of them twice and, if the driver allows that, the
// second one first.
func (o bareObject) upload(ctx context.Context, data []byte, options driver.WriteOptions) (u partedUpload, err error) {
	parts := o.bucket.(driver.PartWriter)
	size := smallestPart(parts)
	err = patiently(ctx, func(ctx context.Context) (err error) {
		u.Upload, err = parts.BeginUpload(ctx, o.wholeKey, driver.UploadOptions{WriteOptions: options, Size: int64(len(data)), PartSize: size})
		return err
	})
	if err != nil {
		return partedUpload{}, err
	}
	first, second := data[:min(int64(len(data)), size)], data[min(int64(len(data)), size):]
	pieces, order := [][]byte{first, second}, []int{1, 0, 1}
	switch {
	case len(second) == 0 && u.InOrder():
		order = nil
		u.last = first
	case len(second) == 0:
		order = []int{0, 0}
	case u.InOrder():
		order = []int{0, 0}
		u.last = second
	}
	for _, index := range order {
		if err := patiently(ctx, func(ctx context.Context) error { return u.WritePart(ctx, index, section(pieces[index])) }); err != nil {
			return u, err
		}
	}
	return u, nil
}

// smallestPart is at least 8 bytes, so that a short word is one part.
func smallestPart(parts driver.PartWriter) int64 {
	unit := parts.PartUnit()
	return (8 + unit - 1) / unit * unit
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func (u partedUpload) complete(ctx context.Context) (attrs driver.Attrs, err error) {
	err = patiently(ctx, func(ctx context.Context) (err error) {
		attrs, err = u.Complete(ctx, section(u.last))
		return err
	})
	return attrs, err
}

// abort does nothing for an upload that was not begun, or that needs none.
func (o bareObject) abort(ctx context.Context, u partedUpload) error {
	if u.Upload == nil || u.ID() == "" {
		return nil
	}
	ctx, cancel := pace.Outlast(ctx, cleanUpLimit)
	defer cancel()
	err := patiently(ctx, func(ctx context.Context) error {
		return o.bucket.(driver.PartWriter).AbortUpload(ctx, o.wholeKey, u.ID())
	})
	if errors.Is(err, driver.ErrNotFound) {
		return nil
	}
	return err
}

func (o bareObject) parts(ctx context.Context) error {
	parts, ok := o.bucket.(driver.PartWriter)
	if !ok || parts.PartUnit() <= 0 {
		return skip("the driver is no PartWriter")
	}
	version, err := o.createInParts(ctx, smallestPart(parts)+7)
	if errors.Is(err, driver.ErrUnsupported) || errors.Is(err, driver.ErrAccessDenied) {
		return skip("uploads in parts are refused, so an object is sent whole, and holds 5 GiB at most: " + err.Error())
	}
	if err != nil {
		return err
	}
	if err := o.overtake(ctx, "swap", driver.Condition{Kind: driver.IfVersion, Version: version}); err != nil {
		return err
	}
	if err := o.objects.Delete(ctx, o.key); err != nil {
		return err
	}
	if err := o.overtake(ctx, "create", driver.Condition{Kind: driver.IfAbsent}); err != nil {
		return err
	}
	return o.swapAndAbort(ctx)
}

func (o bareObject) createInParts(ctx context.Context, size int64) (driver.Version, error) {
	data, metadata := make([]byte, size), map[string]string{"name": "A b"}
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	u, err := o.upload(ctx, data, driver.WriteOptions{Condition: driver.Condition{Kind: driver.IfAbsent}, Metadata: metadata})
	defer func() { _ = o.abort(ctx, u) }() // only a failure leaves anything to abort
	if err != nil {
		return "", err
	}
	if _, err := o.objects.Stat(ctx, o.key); !errors.Is(err, driver.ErrNotFound) {
		return "", errors.Join(errors.New("an object should not show before its upload is completed"), err)
	}
	stored, err := u.complete(ctx)
	if err != nil {
		return "", err
	}
	stat, err := o.objects.Stat(ctx, o.key)
	switch {
	case err != nil:
		return "", err
	case stat.Version != stored.Version:
		return "", errors.New("the version from Complete should be the one that Stat gives")
	case !maps.Equal(stat.Metadata, metadata):
		return "", fmt.Errorf("the metadata of an object in parts is %q and should be %q: without it, a lost reply cannot be settled", stat.Metadata, metadata)
	}
	return stored.Version, o.holds(ctx, data, "an object should hold its parts once each, in the order of their indexes")
}

// overtake lets a plain write land while an upload with a condition is under way.
func (o bareObject) overtake(ctx context.Context, kind string, condition driver.Condition) error {
	u, err := o.upload(ctx, []byte("slow"), driver.WriteOptions{Condition: condition})
	defer func() { _ = o.abort(ctx, u) }() // the credentials may not allow it
	if err != nil {
		return err
	}
	if _, err := o.objects.Put(ctx, o.key, body("quick"), nil); err != nil {
		return err
	}
	// S3 may answer a race by giving the upload up, which is as safe.
	if _, err := u.complete(ctx); !errors.Is(err, driver.ErrConflict) && !errors.Is(err, driver.ErrNotFound) {
		return errors.Join(fmt.Errorf("a %s in parts that was overtaken should give ErrConflict", kind), err)
	}
	return o.holds(ctx, []byte("quick"), "an upload that was refused should change nothing")
}

func (o bareObject) swapAndAbort(ctx context.Context) error {
	current, err := o.objects.Stat(ctx, o.key)
	if err != nil {
		return err
	}
	u, err := o.upload(ctx, []byte("swapped"), driver.WriteOptions{Condition: driver.Condition{Kind: driver.IfVersion, Version: current.Version}})
	if err == nil {
		_, err = u.complete(ctx)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("a swap in parts from the current version failed: %w", err), o.abort(ctx, u))
	}
	_ = o.abort(ctx, u) // what counts is that the object stays
	if err := o.holds(ctx, []byte("swapped"), "a completed swap should stay, even if its upload is aborted afterwards"); err != nil || u.ID() == "" {
		return err
	}

	u, err = o.upload(ctx, []byte("aborted"), driver.WriteOptions{})
	if err = errors.Join(err, o.abort(ctx, u)); errors.Is(err, driver.ErrAccessDenied) {
		return nil // a policy may leave that to a lifecycle rule
	} else if err != nil {
		return err
	}
	if _, err := u.complete(ctx); !errors.Is(err, driver.ErrNotFound) {
		return errors.Join(errors.New("completing an upload that was aborted should give ErrNotFound"), err)
	}
	return nil
}

func (o bareObject) holds(ctx context.Context, want []byte, otherwise string) error {
	stream, _, err := o.objects.Open(ctx, o.key)
	if err != nil {
		return fmt.Errorf("%s: %w", otherwise, err)
	}
	defer stream.Close()
	data, err := io.ReadAll(io.LimitReader(stream, int64(len(want))+1))
	if err == nil && !bytes.Equal(data, want) {
		return errors.New(otherwise)
	}
	return err
}

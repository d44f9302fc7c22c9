package remote

import (
	"context"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// Document is a shard or a legacy index as it was read. One that is missing is empty,
// and has no version.
type Document struct {
	index.Document
	Version controlplane.Version
}

// head is the top of a namespace's index: its meta, and its legacy index if that
// is the truth. An empty version means that the object is missing.
type head struct {
	meta        index.Meta
	metaVersion controlplane.Version
	legacy      Document
}

func (h head) kind() index.Kind {
	switch {
	case h.meta.Version == index.Sharded:
		return index.KindSharded
	case h.legacy.Version != "":
		return index.KindLegacy
	}
	return index.KindNone
}

// readHead takes one round trip if the index is of the expected kind.
func (b *Bucket) readHead(ctx context.Context, expect index.Kind) (h head, err error) {
	readMeta := func() (err error) {
		h.meta, h.metaVersion, err = b.readMeta(ctx)
		return err
	}
	var legacyErr error
	readLegacy := func() error {
		h.legacy, legacyErr = b.readDocument(ctx, layout.LegacyIndex)
		return nil // it matters only if the meta leaves it the truth
	}
	if expect == index.KindLegacy {
		err = parallel.Together(readMeta, readLegacy)
	} else if err = readMeta(); err == nil && h.kind() != index.KindSharded {
		err = readLegacy()
	}
	if err != nil || h.kind() == index.KindSharded {
		return h, err
	}
	return h, legacyErr
}

func (b *Bucket) readMeta(ctx context.Context) (index.Meta, controlplane.Version, error) {
	data, info, err := b.fetch(ctx, layout.Meta, index.MaxSize)
	if err != nil || info.Version == "" {
		return index.NewMeta(index.Advisory), "", err
	}
	meta, err := index.ParseMeta(data)
	return meta, info.Version, b.garbled(layout.Meta, err)
}

func (b *Bucket) readDocument(ctx context.Context, key string) (Document, error) {
	data, info, err := b.fetch(ctx, key, index.MaxSize)
	if err != nil || info.Version == "" {
		return Document{Document: index.NewDocument()}, err
	}
	parsed, err := index.ParseDocument(data)
	return Document{parsed, info.Version}, b.garbled(key, err)
}

// garbled reports the failure, if there is one, to parse a part of the index.
func (b *Bucket) garbled(key string, cause error) error {
	if cause == nil {
		return nil
	}
	if errors.Is(cause, controlplane.ErrUnsupported) { // a newer program wrote it
		return b.unusable(key, cause)
	}
	return b.damaged(key, fmt.Errorf("%w; put an earlier version of that object back, or delete it "+
		"with your service's own tool (in a directory, the .object file whose first line has its key)", cause))
}

func (b *Bucket) damaged(key string, cause error) error {
	return sentinel.Mark(sentinel.ErrNeedsRepair, fmt.Errorf("%w; run repair", b.unusable(key, cause)))
}

func (b *Bucket) unusable(key string, cause error) error {
	return fmt.Errorf("the index %q is unusable, and was left as it is: %w", b.url(key), cause)
}

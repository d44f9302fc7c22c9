package cachesync

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/marker"
)

type indexKind string

const (
	noIndex      indexKind = ""
	legacyIndex  indexKind = "legacy"
	shardedIndex indexKind = "sharded"
)

// head is the top of a namespace's index: its meta, and its legacy index if that
// is the truth. An empty version means that the object is missing.
type head struct {
	meta        index.Meta
	metaVersion controlplane.Version
	legacy      document
}

// document is a shard or a legacy index as it was read.
type document struct {
	index.Document
	version controlplane.Version
}

func (h head) kind() indexKind {
	switch {
	case h.meta.Version == index.Sharded:
		return shardedIndex
	case h.legacy.version != "":
		return legacyIndex
	}
	return noIndex
}

// openIndex reads the marker and the head in one round trip, together with the
// other jobs, and refuses a namespace that must not be synced.
func (r *run) openIndex(ctx context.Context, others ...func() error) (h head, err error) {
	err = together(append([]func() error{
		func() error { return r.checkFormat(ctx) },
		func() (err error) { h, err = r.readHead(ctx); return err },
	}, others...)...)
	if err != nil {
		return head{}, err
	}
	if was := r.state.Index; was != noIndex && h.kind() != was && h.kind() != shardedIndex {
		return head{}, fmt.Errorf("the index that this directory was synced with is missing from %s, which is not taken as deleting every file: restore it, or remove %s to start afresh",
			r.locate(""), stateFolder)
	}
	if h.meta.CommitSeq < r.state.CommitSeq {
		return head{}, fmt.Errorf("the index of %s has gone back from commit %d to %d, so it was started again or restored, which is not taken as deleting files: remove %s, then pull and push to merge the two",
			r.locate(""), r.state.CommitSeq, h.meta.CommitSeq, stateFolder)
	}
	if h.kind() == noIndex {
		return r.confirmEmpty(ctx, h)
	}
	return h, nil
}

func (r *run) checkFormat(ctx context.Context) error {
	m, _, err := marker.Read(ctx, r.datastore.Root())
	if err == nil && !m.AllowsSync() {
		return fmt.Errorf("%w: the datastore is in format %d, which has no file sync", controlplane.ErrUnsupported, m.Format)
	}
	return err
}

func (r *run) readHead(ctx context.Context) (h head, err error) {
	readMeta := func() (err error) {
		h.meta, h.metaVersion, err = r.readMeta(ctx)
		return err
	}
	var legacyErr error
	readLegacy := func() error {
		h.legacy, legacyErr = r.readDocument(ctx, layout.LegacyIndex)
		return nil // it matters only if the meta leaves it the truth
	}
	if r.state.Index == legacyIndex {
		err = together(readMeta, readLegacy)
	} else if err = readMeta(); err == nil && h.kind() != shardedIndex {
		err = readLegacy()
	}
	if err != nil || h.kind() == shardedIndex {
		return h, err
	}
	return h, legacyErr
}

func (r *run) readMeta(ctx context.Context) (index.Meta, controlplane.Version, error) {
	data, info, err := r.fetch(ctx, layout.Meta, index.MaxSize)
	if err != nil || info.Version == "" {
		return index.NewMeta(index.Advisory), "", err
	}
	meta, err := index.ParseMeta(data)
	return meta, info.Version, r.damaged(layout.Meta, err)
}

// readDocument returns an empty document, with no version, for a missing one.
func (r *run) readDocument(ctx context.Context, key string) (document, error) {
	data, info, err := r.fetch(ctx, key, index.MaxSize)
	if err != nil || info.Version == "" {
		return document{Document: index.NewDocument()}, err
	}
	parsed, err := index.ParseDocument(data)
	return document{parsed, info.Version}, r.damaged(key, err)
}

// readShards reads shards side by side. Those that the meta lists must exist.
func (r *run) readShards(ctx context.Context, names []string, listed map[string]bool) (map[string]document, error) {
	var mu sync.Mutex
	shards := make(map[string]document, len(names))
	err := each(ctx, r.config.Concurrency, names, func(ctx context.Context, name string) error {
		shard, err := r.readDocument(ctx, index.ShardKey(name))
		if err == nil && shard.version == "" && listed[name] {
			err = r.damaged(index.ShardKey(name), errors.New("it is listed in the meta, and missing"))
		}
		mu.Lock()
		defer mu.Unlock()
		shards[name] = shard
		return err
	})
	return shards, err
}

func (r *run) damaged(key string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("the index %q is unusable, and was left as it is: %w", r.locate(key), cause)
}

func (r *run) locate(key string) string { return r.datastore.Location() + "/" + r.base + key }

// fetch reads a whole object of the namespace. A missing one has no version.
func (r *run) fetch(ctx context.Context, key string, limit int64) ([]byte, controlplane.ObjectInfo, error) {
	for attempt := 1; ; attempt++ {
		body, info, err := r.objects.Open(ctx, r.base+key)
		if errors.Is(err, controlplane.ErrNotFound) {
			return nil, controlplane.ObjectInfo{}, nil
		}
		if err != nil {
			return nil, info, err
		}
		var data bytes.Buffer
		if info.Size <= limit {
			data.Grow(int(max(info.Size, 0)) + bytes.MinRead)
			_, err = data.ReadFrom(io.LimitReader(body, limit+1))
		}
		_ = body.Close()
		switch {
		case max(info.Size, int64(data.Len())) > limit:
			return nil, info, fmt.Errorf("%w: %q is over %d MiB", controlplane.ErrTooLarge, r.locate(key), limit>>20)
		case !wasReplaced(err) || attempt == rounds:
			return data.Bytes(), info, err
		}
	}
}

// rounds bounds each loop that starts over because an object changed under it.
const rounds = 5

// wasReplaced reports that an object changed while it was being read.
func wasReplaced(err error) bool {
	return errors.Is(err, controlplane.ErrConflict) || errors.Is(err, controlplane.ErrNotFound)
}

// write stores an object of the namespace if it is still at version v, or with an
// empty v still missing.
func (r *run) write(ctx context.Context, key string, body *io.SectionReader, metadata map[string]string, v controlplane.Version) (controlplane.Version, error) {
	if v == "" {
		return r.objects.Create(ctx, r.base+key, body, metadata)
	}
	return r.objects.PutIfVersion(ctx, r.base+key, body, metadata, v)
}

// writeBytes is write for a part of the index, or for the lock.
func (r *run) writeBytes(ctx context.Context, key string, data []byte, v controlplane.Version) (controlplane.Version, error) {
	if len(data) > index.MaxSize {
		return "", fmt.Errorf("%w: %q would be over %d MiB: spread its files over more top folders", controlplane.ErrTooLarge, r.locate(key), index.MaxSize>>20)
	}
	return r.write(ctx, key, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), nil, v)
}

// shardVersions lists the index's folder, by key.
func (r *run) shardVersions(ctx context.Context) (map[string]controlplane.Version, error) {
	listing, err := r.objects.List(ctx, r.base+layout.IndexFolder)
	versions := make(map[string]controlplane.Version, len(listing))
	for _, info := range listing {
		versions[info.Key[len(r.base):]] = info.Version
	}
	return versions, err
}

package remote

import (
	"context"
	"fmt"
	"iter"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// LastSeen is the index as the directory's last sync left it.
type LastSeen struct {
	Kind      index.Kind
	CommitSeq uint64
	IDs       []string
	// ConditionsHold says that the service was seen to refuse a conditional write.
	ConditionsHold bool
	// CaughtUp has the version of each shard that holds nothing more to pull.
	CaughtUp map[string]controlplane.Version
	// EmptiedShards is what [Index.EmptiedShards] returned.
	EmptiedShards int
	// Recollection is set for the pulls of a watch, which keep it up to date.
	Recollection *Recollection
}

// Index is a namespace's index, as far as one run has read it. It is not safe for
// concurrent use.
type Index struct {
	bucket *Bucket
	last   LastSeen
	head
	shards     map[string]Document // those that have been read
	listing    listing             // nil unless the index's folder has been listed
	isRecalled bool
	// isCrowded says that a pull lists only a part of the folder.
	isCrowded bool

	ids        []string
	idsChecked bool

	lostShards map[string]bool // see [Bucket.OpenDamaged]

	conditionsChecked, conditionsHold bool
}

// format is all that differs between a sharded index and a legacy one.
type format interface {
	// readNews returns the documents that may hold something that the last sync did not see.
	readNews(ctx context.Context) (News, error)
	// readFor reads all that entry and loaded need for a push of the targets.
	readFor(ctx context.Context, targets []Target) error
	entry(t Target) index.Entry
	// loaded returns the documents that have been read, and are part of the truth.
	loaded() []Document
	commit(ctx context.Context, updates []*Update, pushIDs []string) ([]ShardCommit, error)
}

// format returns the current one. A namespace with no index is like a sharded one with no shards.
func (x *Index) format() format {
	if x.kind() == index.KindLegacy {
		return legacy{x}
	}
	return sharded{x}
}

// Through has the index make its requests through another view of its bucket.
func (x *Index) Through(view *Bucket) { x.bucket = view }

// Kind says which index is the truth.
func (x *Index) Kind() index.Kind { return x.kind() }

// CommitSeq counts the commits to a sharded index.
func (x *Index) CommitSeq() uint64 { return x.meta.CommitSeq }

// open reads the marker and the head in one round trip, together with the other jobs.
// It refuses a namespace that must not be synced.
func (x *Index) open(ctx context.Context, others ...func() error) error {
	b := x.bucket
	err := parallel.Together(append([]func() error{
		func() error { return b.checkFormat(ctx) },
		func() (err error) { x.head, err = b.readHead(ctx, x.last.Kind); return err },
	}, others...)...)
	switch was := x.last.Kind; {
	case err != nil:
		return err
	case was != index.KindNone && x.kind() != was && x.kind() != index.KindSharded:
		return sentinel.Mark(sentinel.ErrNeedsRepair, fmt.Errorf("the index that this directory was synced with is missing from %s, which is not taken as deleting every file: restore it, run repair, or %s", b.url(""), howToMerge))
	case x.kind() == index.KindNone:
		return x.recallOr(func() error { return x.confirmEmpty(ctx) })
	}
	return x.checkNotBehind()
}

func (x *Index) checkNotBehind() error {
	if x.meta.CommitSeq >= x.last.CommitSeq {
		return nil
	}
	return errMismatch("the index of %s has gone back from commit %d to %d, so it was started again or restored, which is not taken as deleting files: %s",
		x.bucket.url(""), x.last.CommitSeq, x.meta.CommitSeq, howToMerge)
}

const howToMerge = "remove " + paths.State + " in every directory that syncs with it, then pull and push in each to merge them"

func (b *Bucket) newIndex(last LastSeen) *Index {
	return &Index{bucket: b, last: last, shards: map[string]Document{}, ids: last.IDs, conditionsHold: last.ConditionsHold, isCrowded: last.isCrowded()}
}

// News is the part of an index that a pull must compare with its bases.
type News struct {
	// Documents are by shard. A legacy index is one shard with no name.
	Documents map[string]Document
	// Unchanged are the listed shards that were not read, since they hold nothing new.
	Unchanged map[string]bool
}

// ReadNews opens the index for a pull, and reads all of it that may have changed. Before
// acting on that, call [Index.ConfirmIdentity].
func (b *Bucket) ReadNews(ctx context.Context, last LastSeen) (*Index, News, error) {
	x := b.newIndex(last)
	list := func() (err error) {
		x.listing, err = x.listForPull(ctx)
		return err
	}
	var err error
	switch {
	case last.Kind != index.KindSharded:
		err = x.open(ctx)
	case last.Recollection == nil:
		err = x.open(ctx, list)
	default:
		if err = x.open(ctx); err == nil {
			err = x.recallOr(list)
		}
	}
	if err == nil && x.listing != nil {
		err = x.matchIDs()
	}
	if err != nil {
		return nil, News{}, err
	}
	var news News
	err = parallel.Together(
		func() (err error) { news, err = x.format().readNews(ctx); return err },
		func() error {
			if last.Kind != index.KindNone || x.kind() != index.KindSharded {
				return nil
			}
			return x.ConfirmIdentity(ctx, false) // a first pull would have to next
		})
	if err == nil && last.Recollection != nil {
		last.Recollection.shards = x.shards
	}
	return x, news, err
}

// Target is a path that a push means to write.
type Target struct {
	Path, Shard string
	// MayAdd says that the push could put the path in the index, where it is not now.
	MayAdd bool
}

// OpenForPush opens the index for a push. In the same round trip it checks the index's
// identity, reads the targets' shards if it can tell which they are, and runs also.
// Call [Index.ReadFor] next.
func (b *Bucket) OpenForPush(ctx context.Context, last LastSeen, targets []Target, also func() error) (*Index, error) {
	x := b.newIndex(last)
	err := x.open(ctx, also,
		func() error { return x.lookForID(ctx) },
		func() error {
			if last.Kind != index.KindSharded {
				return nil
			}
			return sharded{x}.read(ctx, shardsFor(targets, func(name string) bool { return last.CaughtUp[name] != "" }), nil)
		})
	switch {
	case err != nil:
		return nil, err
	case x.kind() == index.KindNone:
		return x, b.refuseReservedName(ctx)
	case x.listing != nil:
		return x, x.matchIDs()
	}
	return x, nil
}

// ReadFor reads what a push of the targets still lacks.
func (x *Index) ReadFor(ctx context.Context, targets []Target) error {
	if x.kind() == index.KindNone {
		return nil
	}
	return x.format().readFor(ctx, targets)
}

// Entry returns what the index said of a target when it was last read.
func (x *Index) Entry(t Target) index.Entry { return x.format().entry(t) }

// Paths yields the indexed paths that have been read. After [Index.ReadFor], they include
// each one that could be a file where a target needs a folder, or the reverse.
func (x *Index) Paths() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, document := range x.format().loaded() {
			for path := range document.Entries {
				if len(path) <= layout.MaxKey && !yield(path) {
					return
				}
			}
		}
	}
}

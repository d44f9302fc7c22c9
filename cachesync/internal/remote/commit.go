package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// Update asks a commit to make one entry describe its object. If a peer has been at the
// path meanwhile, the commit looks again, and leaves here what it found.
type Update struct {
	Target
	// Entry is the one from before the object was written or looked at.
	Entry  index.Entry
	Object Object
	// Written says that this push wrote the object.
	Written bool
	// Deleted says that the user deleted the file, and that the push accepts that.
	Deleted bool
	// Executable is the bit to give the entry. With none, it keeps the one that it has.
	Executable index.Bit
	// MustAnnounce has the meta written even if the entry is right already. Peers skip a
	// pull while commitSeq stands, and whoever wrote the entry may have died before the meta.
	MustAnnounce bool
}

// ShardCommit is what a commit did to one shard.
type ShardCommit struct {
	Name string
	// Before is the version that the updates were applied to, and After the result's.
	Before, After controlplane.Version
}

// Commit makes the index describe the objects. pushIDs are the marks of this directory's
// unfinished pushes, the current one last. A legacy index reports no shards.
func (x *Index) Commit(ctx context.Context, updates []*Update, pushIDs []string) ([]ShardCommit, error) {
	return x.format().commit(ctx, updates, pushIDs)
}

// apply puts the updates into a document, and touches no other entry. If an entry
// is not the one seen before its object was written, a peer was there too, and only
// the object can tell who was last.
//
// With changedMeanwhile, the objects of missing entries are looked at too: during the
// uploads, a peer may have indexed and deleted one. Callers ask for that once, since it
// costs a request for each new file. What slips through later is an entry with no
// object, which a pull skips with a warning.
func (b *Bucket) apply(ctx context.Context, d index.Document, updates []*Update, changedMeanwhile bool) (changed bool, err error) {
	overtaken := slices.DeleteFunc(slices.Clone(updates), func(u *Update) bool {
		return d.Entries[u.Path] == u.Entry && (u.Entry.Exists() || !changedMeanwhile)
	})
	err = parallel.Each(ctx, b.config.Concurrency, overtaken, func(ctx context.Context, u *Update) error {
		object, err := b.Look(ctx, u.Path, d.Entries[u.Path], nil)
		if err == nil {
			u.Entry, u.Object, u.Written = d.Entries[u.Path], object, false
		}
		return err
	})
	if err != nil {
		return false, err
	}
	for _, u := range updates {
		switch {
		case u.Object.Garbled:
			continue // no entry may vouch for it
		case u.Object.RootDiffers && !u.Deleted:
			continue // nobody deleted it, so the entry stays
		case !u.Object.Exists() && u.Entry.Exists():
			delete(d.Entries, u.Path)
		case u.Object.Exists() && (u.Written || u.Object.SHA256 != u.Entry.SHA256):
			d.Entries[u.Path] = index.NewEntry(u.Path, u.Object.Size, u.Object.SHA256, time.Now()).WithExecutable(cmp.Or(u.Executable, u.Entry.Executable))
		case u.Object.Exists() && u.Entry.WithExecutable(u.Executable) != u.Entry:
			d.Entries[u.Path] = u.Entry.WithExecutable(u.Executable)
		default:
			continue
		}
		changed = true
	}
	return changed, nil
}

// untilUncontested repeats a read-change-write step until no peer gets in between.
// A write whose outcome is unknown is repeated once too, since every step is idempotent.
func untilUncontested(ctx context.Context, step func(again bool) error) error {
	const most = 100
	pauses := pace.Backoff{First: 10 * time.Millisecond, Most: time.Second}
	unknowns := 0
	for n := 0; ; n++ {
		err := step(n > 0)
		if errors.Is(err, controlplane.ErrOutcomeUnknown) && unknowns == 0 {
			unknowns++
		} else if !errors.Is(err, controlplane.ErrConflict) {
			return err
		}
		if n == most {
			return sentinel.Mark(sentinel.ErrBusy, fmt.Errorf("other writers kept changing the index: push again (%s)", err.Error()))
		}
		if err := pace.Sleep(ctx, pauses.Delay(n)); err != nil {
			return err
		}
	}
}

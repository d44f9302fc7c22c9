package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/private"
)

// An index's id is the name of an empty key in its folder. It tells the index from one that
// was started again under the same name, in which every synced file would look deleted.
// Racing pushes may each make one, so a directory remembers all that it has seen.

// errMismatch is the refusal of an index that the directory's state does not vouch for.
func errMismatch(format string, args ...any) error { // any: as for fmt
	return sentinel.Mark(sentinel.ErrStateMismatch, fmt.Errorf(format, args...))
}

// IDs returns the ids to remember.
func (x *Index) IDs() []string { return x.ids }

// lookForID asks for an id that the directory remembers, and failing that lists them all.
func (x *Index) lookForID(ctx context.Context) (err error) {
	if len(x.last.IDs) > 0 {
		info, err := x.bucket.stat(ctx, x.bucket.folder+index.IDKey(x.last.IDs[0]))
		if x.idsChecked = info.Version != ""; err != nil || x.idsChecked {
			return err
		}
	}
	x.listing, err = x.bucket.listIndexFolder(ctx)
	return err
}

// matchIDs refuses an index whose listing has none of the remembered ids.
func (x *Index) matchIDs() error {
	x.ids = nil
	for key := range x.listing {
		if id, ok := index.ParseIDKey(key); ok {
			x.ids = append(x.ids, id)
		}
	}
	slices.Sort(x.ids)
	x.idsChecked = true
	if len(x.last.IDs) == 0 || slices.ContainsFunc(x.last.IDs, func(id string) bool { return slices.Contains(x.ids, id) }) {
		return nil
	}
	return errMismatch("the index of %s is not the one that this directory was synced with: the namespace was started again, or this is another service; "+
		"that is not taken as deleting files: %s", x.bucket.url(""), howToMerge)
}

// ConfirmIdentity checks the index's id, unless opening it has. With firstFiles, the
// directory is about to get its first bases. It then looks again if it has found no id, since
// the listing may have been answered before the push that brought those files began.
func (x *Index) ConfirmIdentity(ctx context.Context, firstFiles bool) (err error) {
	if x.idsChecked && (len(x.ids) > 0 || !firstFiles) {
		return nil
	}
	if x.listing, err = x.bucket.listIndexFolder(ctx); err != nil {
		return err
	}
	return x.matchIDs()
}

// ensureID gives an index that has no id one. The index must exist: older programs take
// a key in its folder for a lost shard otherwise.
func (x *Index) ensureID(ctx context.Context) error {
	if len(x.ids) > 0 {
		return nil
	}
	id := rand.Text()
	_, err := x.bucket.writeBytes(ctx, index.IDKey(id), nil, "")
	if err == nil {
		x.ids = []string{id}
		return nil
	}
	trouble, err := x.bucket.Classify(ctx, err)
	if trouble == WholeSync {
		return err
	}
	x.bucket.config.Warn(index.IDKey(id), fmt.Errorf("the index could not be given an id, so a new one in its place may go unnoticed: %w", err))
	return nil
}

// ConditionsHold reports whether the service has been seen to refuse a conditional write.
func (x *Index) ConditionsHold() bool { return x.conditionsHold }

// checkConditions creates the index's id again, which the service must refuse, and warns if
// it does not. Any other failure leaves the question to the next push.
func (x *Index) checkConditions(ctx context.Context) {
	if x.conditionsHold || x.conditionsChecked || len(x.ids) == 0 {
		return
	}
	probing := x.bucket.With(func(t *private.Transfer) { t.IsProbe = true })
	_, err := probing.writeBytes(ctx, index.IDKey(x.ids[0]), nil, "")
	x.conditionsChecked, x.conditionsHold = true, errors.Is(err, controlplane.ErrConflict)
	if err == nil {
		x.bucket.config.Warn(".", errors.New("the endpoint ignores the conditions on writes, so conflicts cannot be seen, and of two pushes of one file the later wins: use a service that honours them"))
	}
}

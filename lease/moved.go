package lease

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/probe"
)

// passMoved looks for lease records that an old client moved into a namespace, and
// returns the number to continue above. ours is the fence just created, or 0.
//
// If a moved fence may be held, or ours would repeat one, it creates a placeholder
// above them all and gives errLookAgain. Nobody renews that, so every process,
// whether or not it looks here, waits for as long as the old holder could last.
func (l *Lease) passMoved(ctx context.Context, above, ours int64) (int64, error) {
	leases, err := l.findMoved(ctx)
	if errors.Is(err, controlplane.ErrAccessDenied) {
		l.log.WarnContext(ctx, "not allowed to look everywhere for a lease that an old client moved; going on", "error", err.Error())
	} else if err != nil {
		return 0, fmt.Errorf("look for a lease that an old client moved: %w", err)
	}

	found := assess(l.folder, leases, ours, l.options.TTL)
	above = max(above, ours, found.top)
	if found.wait == 0 {
		return above, nil
	}
	fence, err := nextFence(above)
	if err != nil {
		return 0, err
	}
	l.log.WarnContext(ctx, "an old client moved "+l.title+"; waiting its holder out", "namespace", found.namespace, "fence", fence)
	who := l.me
	who.Holder = "a holder whose records were moved to the namespace " + found.namespace
	placeholder := newFenceRecord(who, fence, uuid.NewString(), found.wait, l.wall())
	if _, err := probe.PutIfAbsent(ctx, l.store, l.folder.Key(layout.Fence, fence), encode(placeholder)); err != nil {
		return 0, err
	}
	return 0, errLookAgain
}

// findMoved finds nothing if the store cannot search. The optional interface is for the writer
// lease only.
func (l *Lease) findMoved(ctx context.Context) (leases []controlplane.MovedLease, err error) {
	if finder, ok := l.store.(MovedLeaseFinder); ok && l.folder == layout.WriterLease {
		return finder.FindMovedLeases(ctx)
	}
	found, err := private.FindMoved(ctx, l.store, string(l.folder), private.WithBytes)
	for _, records := range found {
		leases = append(leases, controlplane.MovedLease(records))
	}
	return leases, err
}

// assessment is what the moved leases mean for an acquire.
type assessment struct {
	top       int64         // the highest number in any of them
	wait      time.Duration // the longest TTL of the fences in the way; 0 if none is
	namespace string        // where that fence is
}

// assess is pure. The ages of moved records are those of the copies, and a holder
// may have renewed since, so none counts as expired.
func assess(folder layout.LeaseFolder, leases []controlplane.MovedLease, ours int64, ownTTL time.Duration) (a assessment) {
	for _, m := range leases {
		l := newLedger(folder, slices.Collect(maps.Keys(m.Records)))
		a.top = max(a.top, l.top)
		for _, n := range l.threats(ours) {
			if ttl := parseFence(m.Records[folder.Key(layout.Fence, n)], n).ttl(ownTTL); ttl > a.wait {
				a.wait, a.namespace = ttl, m.Namespace
			}
		}
	}
	return a
}

package cachesync

import (
	"cmp"
	"context"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
)

// transfers decides how much of a service's work is under way at once.
type transfers struct{ limit int }

// newTransfers takes the user's ceiling, or zero if there is none.
func newTransfers(ceiling int) *transfers { return &transfers{cmp.Or(ceiling, 32)} }

// attach returns the context for all the requests of one call.
func (t *transfers) attach(ctx context.Context) context.Context { return ctx }

// eachChange runs work on the changes side by side, until one fails.
func (e *executor) eachChange(ctx context.Context, changes []*change, work func(context.Context, *change) error) error {
	return parallel.Each(ctx, e.transfers.limit, changes, work)
}

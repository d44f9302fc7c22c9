package commitlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/private"
)

// requireStart fails if the log's beginning has been deleted, or carried off by an old client.
// Such a log would otherwise pass for a new one, or for a whole one.
func (l *Log) requireStart(ctx context.Context, found search) error {
	switch {
	case found.sawStart:
		return nil
	case found.last == 0:
		return l.refuseMoved(ctx)
	}
	// A listing can miss a slot that is created beside it, so the first is asked for by name.
	first, damaged, err := l.readHeaders(ctx, []int64{1})
	if err != nil || first[0].exists() || len(damaged) > 0 {
		return err
	}
	// The first slot stays for ever. So even beside a snapshot, which a writer that was replaced
	// may have stored since, its absence may mean a move.
	if err := l.refuseMoved(ctx); err != nil {
		return err
	}
	listed, err := l.listMarks(ctx)
	if err != nil || len(listed) > 0 {
		return err
	}
	return l.corruptSlot(1, "is missing, and no snapshot stands for it, so the log has lost its start")
}

func (l *Log) refuseMoved(ctx context.Context) error {
	found, err := private.FindMoved(ctx, l.store, l.keys.Path, private.KeysOnly)
	switch {
	case len(found) > 0:
		return failure.Permanent(fmt.Errorf("%w: an old client has moved it into the namespace %q: stop its writers, and run bucketplane migrate --back --namespace %[2]s; "+
			"but if that folder is a datastore of its own, give this log another name", ErrCorrupt, found[0].Namespace))
	case errors.Is(err, controlplane.ErrAccessDenied):
		l.logger.WarnContext(ctx, "not allowed to look everywhere for a log that an old client moved; going on", "error", err.Error())
	case err != nil:
		return fmt.Errorf("look for a log that an old client moved: %w", err)
	}
	return nil
}

package cachesync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
)

// pull reads all of the index that it needs before it touches a file.
func pull(ctx context.Context, s *session) error {
	in, err := findIncoming(ctx, s)
	if err != nil {
		return err
	}
	defer in.early.stop()
	return takeIncoming(ctx, s, in)
}

func takeIncoming(ctx context.Context, s *session, in *incoming) error {
	x, gone, arrivals := in.index, in.gone, in.arrivals
	if x.Kind() == index.KindNone {
		return nil
	}
	if err := checkIncomingDeletions(s, in); err != nil {
		return err
	}
	if err := beginReceiving(ctx, s, x, len(gone)+len(arrivals)); err != nil {
		return err
	}

	e := newExecutor(s, plan.Pull)
	e.early = in.early
	err := receive(ctx, e, gone, arrivals, nil)
	if s.config.NoTrash {
		e.warnOfMassDeletion("the trash is off")
	} else {
		e.warnOfMassDeletion("restore --from-trash brings them back")
	}
	if x.Kind() == index.KindSharded {
		noteCaughtUp(s.state, in.news, slices.Concat(gone, arrivals))
	}
	if err := errors.Join(err, s.save()); err != nil || s.options.DryRun { // what was done before a failure counts too
		return err
	}
	if err := s.tree.Trash.Expire(); err != nil {
		s.report.warn(paths.Trash, fmt.Errorf("what is old in it could not be removed: %w", err))
	}
	return nil
}

// beginReceiving makes sure that the index is the directory's own, before so many changes.
func beginReceiving(ctx context.Context, s *session, x *remote.Index, changes int) error {
	before := s.lastSeen()
	if changes > 0 || x.Kind() != before.Kind {
		if err := x.ConfirmIdentity(ctx, len(s.state.Files) == 0); err != nil {
			return err
		}
	}
	s.rememberIndex(x)
	if before.Kind != index.KindNone && slices.Equal(before.IDs, x.IDs()) {
		return nil
	}
	return s.save() // the pull log needs a state to belong to, which knows the index
}

// receive deletes first, so that a file can become a folder and the reverse. It records the
// outcomes in the state, even if it fails. A file that spare reports true of is left alone.
func receive(ctx context.Context, e *executor, gone, arrivals []*change, spare func(worktree.Local) bool) error {
	all := slices.Concat(gone, arrivals)
	for _, c := range all {
		c.heldBack = c.heldBack || e.unmounted.Covers(c.Path)
		c.progress = e.meter.expect(c.Entry.Size)
	}
	e.prepare = func(ctx context.Context, c *change) (err error) {
		if c.heldBack {
			return nil
		}
		c.base.Stamp = "" // if the file has changed behind its stamp, the next push must read it
		c.local, err = e.tree.Examine(ctx, c.Path)
		if errors.Is(err, worktree.ErrFolded) && !c.Entry.Exists() {
			return nil // the file that is there belongs to another path
		}
		c.heldBack = spare != nil && spare(c.local)
		return err
	}
	e.beforeReplacing = newOpenDatabases(e, all).check

	e.meter.begin()
	err := e.carryOutAll(ctx, gone)
	e.tree.RemoveEmptied()
	if err == nil {
		err = e.carryOutAll(ctx, arrivals)
	}
	e.tree.OutwaitDownloads()

	for _, c := range all {
		if c.Written {
			e.state.SetPulled(c.Path, c.base)
		} else {
			e.state.SetBase(c.Path, c.base)
		}
	}
	e.rememberMounts(pathsOf(slices.DeleteFunc(all, func(c *change) bool { return !c.base.Exists() })))
	return err
}

// noteCaughtUp spares the next pull the shards that have nothing left in them. A path whose
// base is not what its entry says is looked at again by every pull: its object can change
// back without the shard doing so.
func noteCaughtUp(s *state.State, news remote.News, changes []*change) {
	behind := shardsBehind(changes)
	for name := range s.Shards {
		if _, read := news.Documents[name]; behind[name] || (!read && !news.Unchanged[name]) {
			s.SetCaughtUp(name, "")
		}
	}
	for name, shard := range news.Documents {
		if !behind[name] {
			s.SetCaughtUp(name, shard.Version)
		}
	}
}

func shardsBehind(changes []*change) map[string]bool {
	behind := map[string]bool{}
	for _, c := range changes {
		if c.base.HasNewsIn(c.Entry) {
			behind[c.Shard] = true
		}
	}
	return behind
}

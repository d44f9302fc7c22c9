package cachesync

import (
	"context"
	"errors"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/migrate"
)

func push(ctx context.Context, s *session) error {
	o, err := findOutgoing(ctx, s)
	if err != nil {
		return err
	}
	failUnknownSelections(s, o.changes)
	return pushOutgoing(ctx, s, o)
}

// pushOutgoing keeps this order: check, migrate, journal, objects, shards, meta, state.
// Whatever step it stops at, the journal makes the next push go through the rest.
func pushOutgoing(ctx context.Context, s *session, o *outgoing) error {
	if err := checkOutgoingDeletions(s, o, nil); err != nil {
		return err
	}
	ctx = trackUploads(ctx, s)
	migrated := s.state.Migrated || s.config.Namespace == "" || s.onlyLooks
	if len(o.changes) == 0 && migrated {
		return s.save()
	}
	x, err := openIndexFor(ctx, s, o)
	if err == nil && !migrated {
		err = migrateRecords(ctx, s)
	}
	if err != nil {
		return err
	}
	if len(o.changes) == 0 {
		s.state.EndPush(nil)
		return s.save()
	}

	if err := beginPush(ctx, s, x, o.changes); err != nil {
		return err
	}
	if err := warnOfRootCopies(ctx, s, x, o.changes); err != nil {
		return err
	}
	guardDatabases(ctx, s, o, x)
	defer discardSnapshots(o.changes)
	e := newExecutor(s, plan.Push)
	defer e.warnOfMassDeletion("if that is a mistake, run restore --from-trash in a directory that pulls it, or keep one that has not")
	if err := send(ctx, e, x, o); err != nil {
		return err
	}
	return endPush(s, x, o.changes)
}

// openIndexFor reads what the changes need of the index, and drops those that are in another
// namespace's folder.
func openIndexFor(ctx context.Context, s *session, o *outgoing) (*remote.Index, error) {
	for _, c := range o.changes {
		c.MayAdd = c.local.Exists() && (!c.base.Exists() || c.unfinished || s.options.Force)
	}
	// A folder that this directory has synced was no namespace then, and none can be started over
	// its files. In case another program has adopted it, it is asked about again before a deletion.
	doubtful, _ := split(o.changes, func(c *change) bool { return c.isDeletion() || !s.state.HasFolder(paths.TopFolder(c.Path)) })
	var foreign paths.Set
	s.log.DebugContext(ctx, "sending changes", "paths", len(o.changes))
	x, err := s.bucket.OpenForPush(ctx, s.lastSeen(), targetsOf(o.changes), func() (err error) {
		foreign, err = s.bucket.ForeignFolders(ctx, pathsOf(doubtful))
		return err
	})
	if err != nil {
		return nil, err
	}
	var theirs []*change
	theirs, o.changes = split(o.changes, func(c *change) bool { return foreign[paths.TopFolder(c.Path)] })
	for _, c := range theirs {
		s.warnOfSkipping(c.Path, remote.ErrInNamespace)
	}
	o.stranded = append(o.stranded, theirs...)
	return x, x.ReadFor(ctx, targetsOf(o.changes))
}

func targetsOf(changes []*change) []remote.Target {
	targets := make([]remote.Target, len(changes))
	for i, c := range changes {
		targets[i] = c.Target
	}
	return targets
}

func migrateRecords(ctx context.Context, s *session) error {
	moved, err := migrate.RootToNamespace(ctx, s.datastore, s.config.Namespace, migrate.Options{DryRun: s.options.DryRun, Concurrency: s.transfers.ceiling})
	s.report.update(func(r *Result) { r.Migration = moved })
	if err == nil {
		s.state.SetMigrated()
	}
	return err
}

// beginPush stores what the push is about to write, and makes sure that there is an index.
func beginPush(ctx context.Context, s *session, x *remote.Index, changes []*change) error {
	if s.options.DryRun {
		return nil
	}
	journal := make(map[string]state.Intent, len(changes))
	for _, c := range changes {
		journal[c.Path] = state.Intent{Delete: c.intent.Delete || (c.isDeletion() && c.base.Exists())}
		s.tree.MarkUnflushed(c.Path)
	}
	s.state.BeginPush(journal)
	s.rememberMounts(pathsOf(changes))
	if err := s.save(); err != nil {
		return err
	}
	return x.Establish(ctx, targetsOf(changes))
}

var errRootCopy = errors.New("the root has a copy of it from before the upgrade, and swamp's next push into this namespace would put that back: delete the root's copy, unless something else reads it")

// warnOfRootCopies also notes each in its base, so that a pull will know swamp's move from an edit.
func warnOfRootCopies(ctx context.Context, s *session, x *remote.Index, changes []*change) error {
	if x.Kind() != index.KindLegacy {
		return nil
	}
	return parallel.Each(ctx, s.config.Concurrency, changes, func(ctx context.Context, c *change) error {
		atRoot, err := s.bucket.HasMovableRootCopy(ctx, c.Path)
		if err != nil {
			if trouble, err := s.bucket.Classify(ctx, err); trouble == remote.WholeSync {
				return err
			}
			return nil // these credentials may reach only the namespace
		}
		if c.base.AtRoot = atRoot; atRoot {
			s.report.warn(c.Path, errRootCopy)
		}
		return nil
	})
}

// endPush keeps in the journal only the paths whose objects could not be looked at.
func endPush(s *session, x *remote.Index, changes []*change) error {
	unfinished := map[string]state.Intent{}
	for _, c := range changes {
		if !c.objectKnown && (c.unfinished || c.lostRace) {
			unfinished[c.Path] = c.intent
		}
	}
	s.state.EndPush(unfinished)
	s.rememberIndex(x)
	if x.ConditionsHold() {
		s.state.SetConditionsHold()
	}
	return s.save()
}

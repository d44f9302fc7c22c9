package cachesync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// RestoreOptions say what to bring back. The zero value brings back the bucket's files
// that are missing here, and replaces none.
type RestoreOptions struct {
	// Paths, if any, are the files or folders to bring back, relative to the directory;
	// "." is all of it. They are replaced even if they have changed here.
	Paths []string
	// FromTrash takes the files from the trash and not from the bucket: for each path, it brings
	// back the version that a pull or a restore last deleted or replaced. It makes no request.
	// What comes back is a local change, which the next push sends.
	FromTrash bool
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
}

// Restore brings files back into the directory, and lists them in [Result].Copied. It
// deletes nothing, and never writes to the bucket. What it replaces goes to the trash.
//
// A path that names nothing to bring back is a failure that matches
// [controlplane.ErrNotFound]. One that leads out of the directory gives
// [controlplane.ErrInvalidKey], before anything is done.
func (s *Service) Restore(ctx context.Context, o RestoreOptions) (Result, error) {
	named, err := selectPaths(o.Paths)
	if err != nil {
		return Result{}, s.describeFailure(ctx, "restore", err)
	}
	work := named.restoreFromBucket
	if o.FromTrash {
		if _, err := s.disk.Lstat(s.config.Dir); err != nil { // a mistyped directory would be made, and its trash found empty
			return Result{}, fmt.Errorf("restore %s: there is no trash to restore from: %w", s.config.Dir, err)
		}
		work = named.restoreFromTrash
	}
	return s.oneWay(ctx, plan.Restore, task{options: Options{DryRun: o.DryRun}}, work)
}

// pick returns the selected ones among the paths that a source has, sorted. With no
// selection, those are the missing ones that are not ignored.
func (named selection) pick(s *session, available []string, source string) (picked []string) {
	slices.Sort(available)
	if len(named) == 0 {
		return slices.DeleteFunc(available, func(path string) bool { return s.tree.StampOf(path) != "" || s.rules.Ignores(path, false) })
	}
	matched := paths.Set{}
	for _, path := range available {
		isNamed := false
		for _, name := range named {
			if paths.IsAtOrBelow(path, name) {
				matched[name], isNamed = true, true
			}
		}
		if isNamed {
			picked = append(picked, path)
		}
	}
	for _, name := range named {
		if !matched[name] {
			s.report.fail(name, errNothingAt(source))
		}
	}
	return picked
}

// spares reports a file that has appeared since it was picked for being missing.
func (named selection) spares(local worktree.Local) bool { return len(named) == 0 && local.Exists() }

func (named selection) restoreFromBucket(ctx context.Context, s *session) error {
	last := s.lastSeen()
	last.CaughtUp = nil // so that every shard is read
	x, news, err := s.bucket.ReadNews(ctx, last, nil)
	if err != nil {
		return err
	}
	entries := entriesOf(news)
	arrivals, err := arrivalsFor(ctx, s, named.pick(s, slices.Collect(maps.Keys(entries)), "the index"), entries)
	if err != nil || x.Kind() == index.KindNone {
		return err
	}
	if err := beginReceiving(ctx, s, x, len(arrivals)); err != nil {
		return err
	}
	err = receive(ctx, newExecutor(s, plan.Restore), nil, arrivals, named.spares)
	for shard := range shardsBehind(arrivals) {
		s.state.SetCaughtUp(shard, "")
	}
	return errors.Join(err, s.save())
}

func (named selection) restoreFromTrash(ctx context.Context, s *session) error {
	kept, err := s.tree.Trash.Contents()
	if err != nil {
		return err
	}
	for _, path := range named.pick(s, slices.Collect(maps.Keys(kept)), "the trash") {
		if s.unmounted.Covers(path) || paths.NeverSynced(path) {
			continue
		}
		if err := named.bringBack(ctx, s, path, kept[path]); ctx.Err() != nil {
			break
		} else if err != nil {
			s.report.fail(path, err)
		}
	}
	return errors.Join(pace.Ended(ctx), s.save())
}

func (named selection) bringBack(ctx context.Context, s *session, path string, kept worktree.Kept) error {
	local, err := s.tree.Examine(ctx, path)
	if err != nil || named.spares(local) {
		return err
	}
	if other, err := s.tree.Obstacle(path, local, nil); err != nil {
		return err
	} else if other != "" {
		s.report.conflictBecause(path, errInTheWay(other))
		return nil
	}
	if local.IsDatabase && s.tree.IsLocked(path) {
		s.report.conflictBecause(path, errDatabaseInUse)
		return nil
	}
	if !s.options.DryRun {
		staged, err := s.tree.StageKept(ctx, path, local, kept)
		defer staged.Discard()
		if err != nil {
			return err
		}
		if _, err := s.tree.Replace(ctx, worktree.Replacement{Path: path, Was: local, With: staged, Keep: !s.config.NoTrash}); err != nil {
			return err
		}
	}
	s.report.copied(path, kept.Size)
	return nil
}

package cachesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// RepairOptions tune [Service.Repair].
type RepairOptions struct {
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
}

// RepairResult says what a repair did, or on a dry run would do. Paths are sorted.
type RepairResult struct {
	// Uploaded had lost their objects, or had them overwritten, and were put back.
	Uploaded []string
	// Indexed had objects that the index did not describe, and were given entries.
	Indexed []string
	// Rebuilt are the index's own keys that were missing, such as a shard's.
	Rebuilt []string
	// Warnings give no error.
	Warnings []Problem
	// Failures could not be mended from this directory.
	Failures []Problem
}

// Repair puts back the objects, entries and shards that the bucket has lost and this directory
// has, and gives an entry to each object that lacks one. It uploads a file only if that holds
// the very bytes that were lost, so it never reverts a peer's push. It deletes nothing and
// changes no local file. An object that it replaces goes to the directory's trash.
//
// What it cannot mend is a failure that matches [ErrNeedsRepair]: another directory may have it.
func (s *Service) Repair(ctx context.Context, o RepairOptions) (RepairResult, error) {
	ctx, end := telemetry.Span(ctx, "sync.repair")
	var rep report
	var result RepairResult
	err := s.inSession(ctx, task{options: Options{DryRun: o.DryRun}, needsDir: true}, &rep, func(ctx context.Context, s *session) error {
		return repair(ctx, s, &result)
	})
	done := rep.finish()
	result.Uploaded, result.Warnings, result.Failures = done.Copied, done.Warnings, done.Failures
	err = s.describeFailure(ctx, "repair", cmp.Or(err, errLeftOver(done)))
	end(err)
	return result, err
}

// repair keeps a push's order. If it is stopped, the next one finds the damage that is left.
func repair(ctx context.Context, s *session, result *RepairResult) error {
	found, err := survey(ctx, s)
	if err != nil {
		return err
	}
	var rebuilt []string
	for key, damage := range found.Damage {
		if errors.Is(damage, ErrNeedsRepair) { // it is garbled, and is never overwritten
			s.report.fail(key, damage)
		} else {
			rebuilt = append(rebuilt, key)
		}
	}
	if len(found.damaged)+len(rebuilt) == 0 {
		return nil
	}
	if err := beginRepair(s, found); err != nil {
		return err
	}

	e := newExecutor(s, plan.Push)
	if err := e.eachChange(ctx, found.damaged, func(ctx context.Context, c *change) error { return mend(ctx, e, found, c) }); err != nil {
		return err
	}
	mended, _ := split(found.damaged, func(c *change) bool { return !c.heldBack })
	if len(mended)+len(rebuilt) > 0 && !s.options.DryRun {
		if err := commitRepairs(ctx, s, found.index, mended); err != nil {
			return err
		}
	}
	indexed, _ := split(mended, func(c *change) bool { return !c.Written })
	result.Indexed, result.Rebuilt = slices.Collect(pathsOf(indexed)), slices.Sorted(slices.Values(rebuilt))
	s.state.EndPush(s.state.Journal)
	return s.save()
}

// beginRepair forgets the files whose entries and objects are both lost. Once their shard is
// back, a pull would otherwise delete those that could not be uploaded.
func beginRepair(s *session, found *surveyed) error {
	for _, c := range found.damaged {
		if plan.Diagnose(found.findings(c)) == plan.BothLost {
			s.state.Forget(c.Path)
		}
	}
	s.state.BeginPush(s.state.Journal) // for a mark of its own
	s.state.ForgetCaughtUp()
	return s.save()
}

// mend holds a path back if it leaves its damage as it is.
func mend(ctx context.Context, e *executor, found *surveyed, c *change) error {
	if !e.rules.Ignores(c.Path, false) {
		c.local, _ = e.tree.Examine(ctx, c.Path) // a file that cannot be read mends nothing
	}
	findings := found.findings(c)
	var err error
	switch plan.Mend(findings) {
	case plan.CannotMend:
		c.heldBack = true
		if damage := plan.Diagnose(findings); damage != plan.BothLost {
			e.report.fail(c.Path, errCannotMend(damage))
		} else if c.local.Exists() {
			e.report.warn(c.Path, errors.New("its synced version is lost; the next push sends the one that is here"))
		}
	case plan.IndexObject:
		if plan.Diagnose(findings) == plan.EntryBehind {
			e.report.warn(c.Path, errors.New("its object is taken for a newer edit; if it is an older version, pull, and then run restore --from-trash for this path"))
		}
	case plan.PutBack:
		if err = keepOverwritingObject(ctx, e, c); err == nil {
			err = e.upload(ctx, c)
		}
	}
	if err == nil {
		return nil
	}
	c.heldBack = true
	raced, err := e.handle(ctx, c, err)
	if raced {
		e.report.warn(c.Path, errors.New("its object changed during the repair, and was left alone"))
	}
	return err
}

func errCannotMend(damage plan.Damage) error {
	return sentinel.Mark(ErrNeedsRepair, fmt.Errorf("%w, and this directory lacks the bytes that the entry describes: "+
		"run repair in one that has them, or write the file here and push it with --force", explanations[damage]))
}

// keepOverwritingObject saves what a repair is about to replace, since it may be someone's work.
func keepOverwritingObject(ctx context.Context, e *executor, c *change) error {
	if !c.Object.Exists() || e.options.DryRun || e.config.NoTrash {
		return nil
	}
	var fromBucket error
	err := e.tree.Trash.KeepForeign(c.Path, func(kept *worktree.Staged) error {
		_, fromBucket = e.bucket.DownloadAsItIs(ctx, c.Path, remote.Destination{File: kept, Reset: kept.Reset})
		if kept.Err() != nil {
			fromBucket = nil
		}
		return cmp.Or(kept.Err(), fromBucket)
	})
	if err != nil {
		return cmp.Or(fromBucket, error(localError{err}))
	}
	e.report.warn(c.Path, errors.New("its object had been overwritten; what it held is in this directory's trash"))
	return nil
}

func commitRepairs(ctx context.Context, s *session, x *remote.Index, mended []*change) error {
	updates := make([]*remote.Update, len(mended))
	for i, c := range mended {
		c.Executable, c.MustAnnounce = c.bitToPush(), true
		updates[i] = &c.Update
	}
	if err := x.CommitRepairs(ctx, updates, s.state.PushIDs()); err != nil {
		return err
	}
	for _, c := range mended {
		s.tree.MarkUnflushed(c.Path)
		s.state.SetBase(c.Path, c.base)
	}
	s.rememberIndex(x)
	return nil
}

package cachesync

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/text"
)

var (
	errNoObject = sentinel.Mark(ErrNeedsRepair, errors.New("it has an index entry and no object, as after a push that did not finish; skipped. Unless such a push explains it, run repair in a directory that has the file"))
	errNoEntry  = sentinel.Mark(ErrNeedsRepair, errors.New("its index entry is gone but its object is not, as after a push that did not finish; kept. Unless such a push explains it, run repair"))
)

// executor carries out the steps that package plan decides on, in either direction. It
// changes files, objects and the changes that it is given, but not the state or the index.
type executor struct {
	*session
	goal plan.Goal
	// prepare, if set, completes a change before its first step.
	prepare func(context.Context, *change) error
	// beforeReplacing, if set, is the last say before a local file is written or deleted.
	beforeReplacing func(context.Context, *change) error
	// whenDone, if set, is given each change after its last step.
	whenDone func(*change)
	// early may have some of the files to download.
	early *earlyFetch

	synced int // how many files had a base at the start

	mu            sync.Mutex
	deleted       paths.Set
	deletedHashes []string
	copiedHashes  []string
}

func newExecutor(s *session, goal plan.Goal) *executor {
	return &executor{session: s, goal: goal, synced: s.state.CountSynced(), deleted: paths.Set{}}
}

// carryOutAll returns an error only to stop the whole sync. What concerns one path goes
// into the report.
func (e *executor) carryOutAll(ctx context.Context, changes []*change) error {
	var mu sync.Mutex
	var crowdedOut []*change
	if len(changes) >= e.tuning.batchFrom && !e.options.DryRun {
		e.tree.FlushInBatches()
	}
	err := e.eachChange(ctx, changes, func(ctx context.Context, c *change) error {
		err := e.carryOut(ctx, c)
		if _, full := errors.AsType[noRoom](err); full {
			mu.Lock()
			defer mu.Unlock()
			crowdedOut = append(crowdedOut, c)
			return nil
		}
		e.finish(c)
		return err
	})
	// One large download can fill the disk for all that run beside it. So each of those gets
	// a try alone, the smallest first, before the trash is asked to give way.
	slices.SortFunc(crowdedOut, func(a, b *change) int { return cmp.Compare(a.Entry.Size, b.Entry.Size) })
	for _, c := range crowdedOut {
		if err == nil {
			err = e.carryOutOnFullDisk(ctx, c)
			e.finish(c)
		}
	}
	return err
}

func (e *executor) finish(c *change) {
	c.progress.done()
	if e.whenDone != nil {
		e.whenDone(c)
	}
}

func (e *executor) carryOutOnFullDisk(ctx context.Context, c *change) error {
	for {
		err := e.carryOut(ctx, c)
		full, ok := errors.AsType[noRoom](err)
		switch {
		case !ok:
			return err
		case e.makeRoom(full.shortfall):
		case errors.Is(err, worktree.ErrNotKept):
			e.bypassTrash(c, err)
		default:
			e.report.fail(c.Path, full.error)
			return nil
		}
	}
}

// mostRaces bounds how often a path starts over because its object changed under it.
const mostRaces = 5

// carryOut takes steps until the path is dealt with.
func (e *executor) carryOut(ctx context.Context, c *change) error {
	if e.prepare != nil {
		if err := e.prepare(ctx, c); err != nil {
			_, err = e.handle(ctx, c, onDisk(err))
			return err
		}
	}
	for races := 0; ; {
		step := plan.Next(c.facts(e.goal, e.options.Force, e.state))
		err := e.take(ctx, c, step)
		if err == nil && step == plan.Look {
			continue
		}
		if err == nil {
			return nil
		}
		if raced, err := e.handle(ctx, c, err); !raced {
			return err
		}
		c.lostRace, c.objectKnown = true, false
		if races++; races == mostRaces {
			e.report.conflict(c.Path, ConflictBothEdited)
			return nil
		}
	}
}

func (e *executor) take(ctx context.Context, c *change, step plan.Step) error {
	switch step {
	case plan.Look:
		return e.look(ctx, c)
	case plan.Agree:
		return e.agree(c)
	case plan.Upload:
		return e.upload(ctx, c)
	case plan.DeleteObject, plan.DeleteEntry:
		return e.deleteInBucket(ctx, c, step)
	case plan.Download:
		return e.download(ctx, c)
	case plan.DeleteFile:
		return e.deleteFile(ctx, c)
	case plan.Skip:
		return e.carryBitAlone(c)
	case plan.Conflict:
		e.report.conflict(c.Path, c.conflictKind(c.local.Exists()))
	case plan.SkipNoObject:
		e.report.warn(c.Path, errNoObject)
	case plan.SkipNoEntry:
		e.report.warn(c.Path, errNoEntry)
	}
	return nil
}

func (e *executor) look(ctx context.Context, c *change) error {
	object, err := e.bucket.Look(ctx, c.Path, c.Entry)
	if err != nil {
		return err
	}
	c.Object, c.objectKnown = object, true
	if e.goal == plan.Push && c.objectIsOurs(e.state) { // the journal is about to end, so the base must take this over
		c.base = c.baseFor(e.goal, object, "")
	}
	return nil
}

func (e *executor) agree(c *change) error {
	if err := e.carryBitAlone(c); err != nil {
		return err
	}
	if c.local.Exists() && c.local.SHA256 != c.base.SHA256 && !e.options.DryRun {
		e.tree.MarkUnflushed(c.Path)
		if err := e.tree.FlushFile(c.Path); err != nil {
			return onDisk(err)
		}
	}
	if !c.objectKnown && c.Object.SHA256 != c.local.SHA256 { // the entry has vouched for it
		c.Object = remote.Object{SHA256: c.local.SHA256}
	}
	c.base = c.baseFor(e.goal, c.Object, c.local.Stamp)
	return nil
}

func (e *executor) noteCopied(path, sha256 string, size int64) {
	e.report.copied(path, size)
	e.logChange("copied", path)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.copiedHashes = append(e.copiedHashes, sha256)
}

func (e *executor) noteDeleted(path, sha256 string) {
	e.report.deleted(path)
	e.logChange("deleted", path)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.deleted[path], e.deletedHashes = true, append(e.deletedHashes, sha256)
}

func (e *executor) logChange(what, path string) {
	if !e.options.DryRun {
		e.log.Info(what, "by", string(e.goal), "path", text.Printable(path))
	}
}

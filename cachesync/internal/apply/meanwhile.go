package apply

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
)

// A transfer may take hours. So that a watch's small edits need not wait for that, other pushes can
// run beside it, one at a time, on paths that it does not touch. Such a push joins the journal and
// the mark of the call, and leaves the pull log and the notes of uploads alone.

// meanwhileEvery is how often a transfer gives way.
const meanwhileEvery = 500 * time.Millisecond

// Meanwhile may apply one push with the applier that it is given, if that has no busy path. It
// reports whether that may have changed the bucket.
type Meanwhile func(ctx context.Context, beside *Applier, isBusy func(path string) bool) (mayHaveWritten bool)

// beginMeanwhile calls [Applier.Meanwhile] from time to time, until end is called. Until then, the
// state may be used only with the run's lock.
func (r *run) beginMeanwhile(ctx context.Context) (end func()) {
	if r.Meanwhile == nil || r.lacksTemp {
		return func() {}
	}
	r.mayHaveEmptied = r.foldersLeftWithoutFiles()
	ended := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-ended:
				return
			case <-time.After(meanwhileEvery):
				r.giveWay(ctx)
			}
		}
	})
	return func() {
		close(ended)
		running.Wait()
	}
}

// foldersLeftWithoutFiles returns those from which the run deletes every synced file.
func (r *run) foldersLeftWithoutFiles() paths.Set {
	deleted := paths.Set{}
	for _, j := range r.jobs {
		if j.Action == plan.DeleteFile {
			deleted[j.Path] = true
		}
	}
	folders := paths.FoldersOf(maps.Keys(deleted))
	for path := range r.State.Files.Paths() {
		if len(folders) == 0 {
			break
		}
		for folder := range paths.Parents(path) {
			if !deleted[path] {
				delete(folders, folder)
			}
		}
	}
	return folders
}

func (r *run) lockState() (unlock func()) {
	r.stateLock <- struct{}{}
	return func() { <-r.stateLock }
}

func (r *run) giveWay(ctx context.Context) {
	unlock := r.lockState()
	defer unlock()
	if r.plan.Goal == plan.Push {
		r.rememberIndex(r.seen.Index) // a first push has only just made it
	}

	directory := *r.Directory
	directory.Tree = r.Tree.Afresh()
	directory.isBesideATransfer = true
	defer func() { directory.Tree.Batches.Close() }()
	beside := *r.Applier
	beside.Directory = &directory
	beside.Meter = &Meter{}
	beside.Meanwhile = nil
	if r.Meanwhile(ctx, &beside, r.isBusy) {
		r.gaveWay = true
	}
}

// isBusy reports whether the run may still change a path's file, object or base, or may have removed it.
func (r *run) isBusy(path string) bool {
	_, isUnfinished := r.State.Journal[path]
	j := r.byPath[path]
	return isUnfinished || (j != nil && !j.isFinished) || r.mayHaveEmptied[path]
}

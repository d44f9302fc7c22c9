package observe

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/internal/index"
)

// The bounds of fetching early.
const (
	largestEarlyFile = 256 << 10
	mostEarlyBytes   = 32 << 20
	earlyFetchers    = 32
)

// earlyFetch downloads small new files while a pull is still reading the index. It keeps them
// in memory, so the directory is not touched until all of the index has proved sound.
type earlyFetch struct {
	*Observer
	request plan.Request
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	queue    []*earlyFile
	started  map[string]*earlyFile
	fetchers int
	bytes    int64
}

type earlyFile struct {
	path  string
	entry index.Entry
	done  chan struct{}

	object remote.Object // it does not exist unless the download succeeded
	data   bytes.Buffer
}

func newEarlyFetch(ctx context.Context, o *Observer, r plan.Request) *earlyFetch {
	f := &earlyFetch{Observer: o, request: r, started: map[string]*earlyFile{}}
	f.ctx, f.cancel = context.WithCancel(ctx)
	return f
}

// offer queues those of a shard's files that the pull is all but sure to download.
func (f *earlyFetch) offer(shard remote.Document) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for path, entry := range shard.Entries {
		if !f.DryRun && f.State.Files.IsEmpty() && f.bytes < mostEarlyBytes && entry.Size <= largestEarlyFile && f.isPlainlyNew(path) {
			f.bytes += max(entry.Size, 4<<10) // the least that a file costs
			f.queue = append(f.queue, &earlyFile{path: path, entry: entry, done: make(chan struct{})})
		}
	}
	for f.fetchers < min(earlyFetchers, f.Concurrency, len(f.queue)) {
		f.fetchers++
		f.running.Go(f.fetch)
	}
}

func (f *earlyFetch) isPlainlyNew(path string) bool {
	top := paths.TopFolder(path)
	mayBeForeign := f.Namespace == "" && top != "" && !f.State.Files.HasFolder(top)
	isLeftOut := f.request.Conflicted[path] || (len(f.request.Selected) > 0 && !f.request.Selected.Covers(path))
	return !f.State.Files.Of(path).Exists() && !mayBeForeign && !isLeftOut && f.Bucket.CheckPath(path) == nil &&
		!paths.NeverSynced(path) && paths.Name(path) != ignore.File && !f.Rules.InForce.Ignores(path, false)
}

func (f *earlyFetch) fetch() {
	for file := f.next(); file != nil; file = f.next() {
		if f.Tree.StampOf(file.path) == "" {
			object, err := f.Bucket.ForFile(file.entry.Size).Download(f.ctx, file.path, file.entry, file.destination())
			if err == nil { // otherwise the pull tries again, and reports what happens
				file.object = object
			}
		}
		close(file.done)
	}
}

func (f *earlyFetch) next() (file *earlyFile) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queue) == 0 {
		f.fetchers--
		return nil
	}
	file, f.queue = f.queue[0], f.queue[1:]
	f.started[file.path] = file
	return file
}

func (file *earlyFile) destination() remote.Destination {
	return remote.Destination{InOrder: file, Reset: func() error { file.data.Reset(); return nil }}
}

// Write refuses an object that is larger than its entry said.
func (file *earlyFile) Write(p []byte) (int, error) {
	if int64(file.data.Len()+len(p)) > file.entry.Size {
		return 0, io.ErrShortWrite
	}
	return file.data.Write(p)
}

// startNoMore leaves the rest to the pull, which has read the index by now.
func (f *earlyFetch) startNoMore() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue = nil
}

// TakeEarly returns a file if it was fetched early, as that entry describes it, and otherwise nil.
func (o *Observation) TakeEarly(path string, entry index.Entry) *plan.Fetched {
	f := o.early
	if f == nil {
		return nil
	}
	f.mu.Lock()
	file := f.started[path]
	delete(f.started, path)
	f.mu.Unlock()
	if file == nil || file.entry != entry {
		return nil
	}
	if <-file.done; !file.object.Exists() {
		return nil
	}
	return &plan.Fetched{Object: file.object, Data: file.data.Bytes()}
}

// Close returns when no download is left running.
func (o *Observation) Close() {
	if o.early != nil {
		o.early.cancel()
		o.early.running.Wait()
	}
}

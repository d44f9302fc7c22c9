package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/ages"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/self"
	"github.com/bucketplane/bucketplane/internal/text"
)

// syncLock is swamp's lock. swamp overwrites a legacy index unconditionally while it
// holds the lock, so nobody else may write one without it.
type syncLock struct {
	*Bucket
	pushIDs []string // of this directory's unfinished pushes; the last is the lock's nonce
}

func (l syncLock) nonce() string { return l.pushIDs[len(l.pushIDs)-1] }

type lockRecord struct {
	Holder     string `json:"holder"`
	Hostname   string `json:"hostname"`
	PID        int    `json:"pid"`
	AcquiredAt string `json:"acquiredAt"`
	TTLMillis  int64  `json:"ttlMs"`
	Nonce      string `json:"nonce"`
}

// outlivedBy reports whether its holder has been quiet for too long.
func (r lockRecord) outlivedBy(quiet time.Duration) bool { return quiet.Milliseconds() > r.TTLMillis }

var errLockLost = sentinel.Mark(sentinel.ErrBusy, errors.New("another writer took the sync lock: push again"))

// while runs work under the lock, and ends its context if the lock is lost.
func (l syncLock) while(ctx context.Context, work func(context.Context) error) error {
	if err := l.take(ctx); err != nil {
		if errors.Is(err, controlplane.ErrOutcomeUnknown) {
			l.release(ctx)
		}
		return err
	}
	defer l.release(ctx)

	held, end := context.WithCancelCause(ctx)
	unqueued := syncLock{l.With(func(t *private.Transfer) { t.Gate = nil }), l.pushIDs} // a renewal must not wait behind the transfers
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer end(nil)
	renewing.Go(func() {
		for pace.Sleep(held, l.config.LockTTL/3) == nil {
			lock, info, err := unqueued.readRecord(held)
			if err == nil && lock.Nonce != l.nonce() {
				end(errLockLost)
			} else if err == nil {
				_ = unqueued.writeRecord(held, info.Version) // the next round tries again, or sees the loss
			}
		}
	})
	err := work(held)
	if err != nil && errors.Is(context.Cause(held), errLockLost) {
		return sentinel.Mark(sentinel.ErrBusy, err)
	}
	return err
}

func (l syncLock) take(ctx context.Context) error {
	pauses := pace.Backoff{First: 50 * time.Millisecond, Most: time.Second}
	giveUp := time.Now().Add(5 * time.Minute)
	var watched controlplane.ObjectInfo
	var since time.Time
	var excess time.Duration // how much the bucket's ages overstate, as last checked
	for n := 0; ; n++ {
		if err := l.writeRecord(ctx, ""); !errors.Is(err, controlplane.ErrConflict) {
			return err
		}
		lock, info, err := l.readRecord(ctx)
		if err != nil {
			return err
		}
		// A live holder may rewrite the same bytes, which on S3 keeps the version. Its
		// age then falls, unless the replies' clock is so far behind that every age is zero.
		if info.Version != watched.Version || info.Age < watched.Age {
			since = time.Now()
		}
		watched = info
		// Our own nonce is that of a push that died, since the directory is locked.
		stale := slices.Contains(l.pushIDs, lock.Nonce) || lock.outlivedBy(time.Since(since))
		if !stale && lock.outlivedBy(info.Age-excess) {
			root := l.config.Datastore.Root()
			if excess, err = ages.Excess(ctx, root, root); err != nil {
				excess = info.Age // so the lock is watched instead
			}
			stale = lock.outlivedBy(info.Age - excess)
		}
		switch {
		case time.Now().After(giveUp):
			return sentinel.Mark(sentinel.ErrBusy, fmt.Errorf("%w: %q is still held by %.100q: push again later", controlplane.ErrConflict, l.url(layout.SyncLock), lock.Holder))
		case stale && info.Version != "":
			if err := l.objects.DeleteIfVersion(ctx, l.folder+layout.SyncLock, info.Version); err != nil && !errors.Is(err, controlplane.ErrConflict) {
				return err
			}
			n = 0
		case n%10 == 0:
			l.config.Log.InfoContext(ctx, "waiting for the sync lock", "holder", text.Excerpt(lock.Holder))
		}
		if err := pace.Sleep(ctx, pauses.Delay(n)); err != nil {
			return err
		}
	}
}

// release goes on briefly after ctx has ended. A lock that stays behind expires.
func (l syncLock) release(ctx context.Context) {
	ctx, cancel := pace.Outlast(ctx, time.Second)
	defer cancel()
	lock, info, err := l.readRecord(ctx)
	if err == nil && lock.Nonce == l.nonce() {
		err = l.objects.DeleteIfVersion(ctx, l.folder+layout.SyncLock, info.Version)
	}
	if err != nil {
		l.config.Warn(layout.SyncLock, fmt.Errorf("it could not be released, and will expire: %w", err))
	}
}

// readRecord gives a missing or garbled lock our own TTL and no nonce.
func (l syncLock) readRecord(ctx context.Context) (lockRecord, controlplane.ObjectInfo, error) {
	data, info, err := l.fetch(ctx, layout.SyncLock, 1<<20)
	var lock lockRecord
	if json.Unmarshal(data, &lock) != nil || lock.TTLMillis <= 0 {
		lock = lockRecord{TTLMillis: l.config.LockTTL.Milliseconds()}
	}
	return lock, info, err
}

func (l syncLock) writeRecord(ctx context.Context, v controlplane.Version) error {
	me := self.Identify()
	data, err := json.Marshal(lockRecord{me.Holder, me.Hostname, me.PID, layout.Timestamp(time.Now()), l.config.LockTTL.Milliseconds(), l.nonce()})
	if err == nil {
		_, err = l.writeBytes(ctx, layout.SyncLock, data, v)
	}
	return err
}

package cachesync

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/ages"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/self"
)

// The sync lock is swamp's. It overwrites a legacy index unconditionally while it
// holds the lock, so nobody else may write one without it.

type lockRecord struct {
	Holder     string `json:"holder"`
	Hostname   string `json:"hostname"`
	PID        int    `json:"pid"`
	AcquiredAt string `json:"acquiredAt"`
	TTLMillis  int64  `json:"ttlMs"`
	Nonce      string `json:"nonce"`
}

// outlivedBy reports whether its holder has been quiet for too long.
func (l lockRecord) outlivedBy(quiet time.Duration) bool { return quiet.Milliseconds() > l.TTLMillis }

var errLockLost = errors.New("another writer took the sync lock: push again")

// withLock runs work under the sync lock, and ends its context if the lock is lost.
func (r *run) withLock(ctx context.Context, work func(context.Context) error) error {
	if err := r.takeLock(ctx); err != nil {
		if errors.Is(err, controlplane.ErrOutcomeUnknown) {
			r.dropLock(ctx)
		}
		return err
	}
	defer r.dropLock(ctx)

	held, end := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer end(nil)
	renewing.Go(func() {
		for pace.Sleep(held, r.lockTTL/3) == nil {
			lock, info, err := r.readLock(held)
			if err == nil && lock.Nonce != r.state.PushID {
				end(errLockLost)
			} else if err == nil {
				_ = r.writeLock(held, info.Version) // the next round tries again, or sees the loss
			}
		}
	})
	return work(held)
}

func (r *run) takeLock(ctx context.Context) error {
	pauses := pace.Backoff{First: 50 * time.Millisecond, Most: time.Second}
	giveUp := time.Now().Add(5 * time.Minute)
	var watched controlplane.ObjectInfo
	var since time.Time
	var excess time.Duration // how much the bucket's ages overstate, as last checked
	for n := 0; ; n++ {
		if err := r.writeLock(ctx, ""); !errors.Is(err, controlplane.ErrConflict) {
			return err
		}
		lock, info, err := r.readLock(ctx)
		if err != nil {
			return err
		}
		// A live holder may rewrite the same bytes, which on S3 keeps the version. Its
		// age then falls, whatever the bucket's clocks say.
		if info.Version != watched.Version || info.Age < watched.Age {
			since = time.Now()
		}
		watched = info
		// Our own nonce is that of a push that died, since the directory is locked.
		stale := lock.Nonce == r.state.PushID || lock.outlivedBy(time.Since(since))
		if !stale && lock.outlivedBy(info.Age-excess) {
			root := r.datastore.Root()
			if excess, err = ages.Excess(ctx, root, root); err != nil {
				excess = info.Age // so the lock is watched instead
			}
			stale = lock.outlivedBy(info.Age - excess)
		}
		switch {
		case time.Now().After(giveUp):
			return fmt.Errorf("%w: %q is still held by %.100q: push again later", controlplane.ErrConflict, r.locate(layout.SyncLock), lock.Holder)
		case stale && info.Version != "":
			if err := r.objects.DeleteIfVersion(ctx, r.base+layout.SyncLock, info.Version); err != nil && !errors.Is(err, controlplane.ErrConflict) {
				return err
			}
			n = 0
		}
		if err := pace.Sleep(ctx, pauses.Delay(n)); err != nil {
			return err
		}
	}
}

// dropLock goes on briefly after ctx has ended. A lock that stays behind expires.
func (r *run) dropLock(ctx context.Context) {
	ctx, cancel := pace.Outlast(ctx, time.Second)
	defer cancel()
	lock, info, err := r.readLock(ctx)
	if err == nil && lock.Nonce == r.state.PushID {
		err = r.objects.DeleteIfVersion(ctx, r.base+layout.SyncLock, info.Version)
	}
	if err != nil {
		r.warn(layout.SyncLock, fmt.Errorf("it could not be released, and will expire: %w", err))
	}
}

// readLock gives a missing or garbled lock our own TTL and no nonce.
func (r *run) readLock(ctx context.Context) (lockRecord, controlplane.ObjectInfo, error) {
	data, info, err := r.fetch(ctx, layout.SyncLock, 1<<20)
	var lock lockRecord
	if json.Unmarshal(data, &lock) != nil || lock.TTLMillis <= 0 {
		lock = lockRecord{TTLMillis: r.lockTTL.Milliseconds()}
	}
	return lock, info, err
}

func (r *run) writeLock(ctx context.Context, v controlplane.Version) error {
	me := self.Identify()
	data, err := json.Marshal(lockRecord{me.Holder, me.Hostname, me.PID, layout.Timestamp(time.Now()), r.lockTTL.Milliseconds(), r.state.PushID})
	if err == nil {
		_, err = r.writeBytes(ctx, layout.SyncLock, data, v)
	}
	return err
}

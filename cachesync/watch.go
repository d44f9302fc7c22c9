package cachesync

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/session"
	"github.com/bucketplane/bucketplane/cachesync/internal/watch"
)

// WatchOptions tune [Service.Watch]. The zero value is a good default.
type WatchOptions struct {
	// SyncOptions apply to each sync. DryRun must not be set.
	SyncOptions
	// Poll is how often the bucket is asked for changes; 5 s by default.
	Poll time.Duration
	// OnSync, if set, is called after each sync, and the watch waits for it. It may call the
	// service's other methods. The error is that of [Service.Sync], so it tells whether all is well
	// now. The result lists a conflict, a warning or a failure only when that first appears.
	OnSync func(SyncResult, error)
}

// Watch syncs at once, then soon after each local change and at every poll, until ctx ends. The
// directory is locked only during a sync, so other processes can settle conflicts or restore files.
//
// If the first sync fails in a way that only other settings can mend, such as a missing bucket or
// denied access, Watch returns that error. Every other error goes to OnSync, and the next
// sync tries again. When ctx ends, it returns an error that matches ctx's.
func (s *Service) Watch(ctx context.Context, o WatchOptions) error {
	if o.Poll < 0 || o.DryRun {
		return errors.New("cachesync: WatchOptions.Poll must not be negative, and a watch cannot be a dry run")
	}
	return watch.Run(ctx, s.runner, watch.Options{
		Limit: o.task().Limit, Poll: cmp.Or(o.Poll, 5*time.Second), OpenNotifications: s.openNotifications,
		OnSync: func(done session.Outcomes, err error) {
			if o.OnSync != nil {
				o.OnSync(syncResultOf(done), err)
			}
		},
	})
}

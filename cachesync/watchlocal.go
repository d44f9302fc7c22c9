package cachesync

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// localChanges is a watch's view of the directory between syncs. Only deliver may be called
// from another goroutine.
type localChanges struct {
	source  notify.Source // nil once there are no notifications to be had
	failure error         // why not, until the user has been told
	pending notify.Pending

	arrived chan struct{}
	mu      sync.Mutex
	inbox   []notify.Event
}

func watchLocalChanges(dir string, open func(string, func(notify.Event)) (notify.Source, error)) *localChanges {
	l := &localChanges{arrived: make(chan struct{}, 1)}
	l.source, l.failure = open(dir, l.deliver)
	return l
}

func (l *localChanges) deliver(e notify.Event) {
	const most = 100_000 // during one sync; a full scan is cheaper than more
	if paths.NeverSynced(e.Path) {
		return
	}
	l.mu.Lock()
	if l.inbox = append(l.inbox, e); len(l.inbox) > most {
		l.inbox = []notify.Event{{Path: "."}}
	}
	l.mu.Unlock()
	select {
	case l.arrived <- struct{}{}:
	default:
	}
}

// wait returns when a sync is due, and tells whether that is the poll's.
func (l *localChanges) wait(ctx context.Context, poll time.Time, isIgnored, isSynced func(path string) bool) (isPoll bool, err error) {
	for {
		l.mu.Lock()
		events := l.inbox
		l.inbox = nil
		l.mu.Unlock()
		now := time.Now()
		for _, e := range events {
			if !isIgnored(e.Path) {
				l.pending.Add(e, isSynced(e.Path), now)
			}
		}

		at := poll
		if due, ok := l.pending.Due(); ok && due.Before(poll) {
			at = due
		}
		pause := max(at.Sub(now), l.pending.NotBefore().Sub(now))
		if pause <= 0 {
			return !now.Before(poll), pace.Ended(ctx)
		}
		select {
		case <-ctx.Done():
			return false, pace.Ended(ctx)
		case <-l.arrived:
		case <-time.After(pause):
		}
	}
}

func (l *localChanges) take(all bool) paths.Set { return l.pending.Take(all, time.Now()) }

// enter watches a folder that a scan is about to list, so that no change falls between the two.
// If the system refuses, all watches are given up, since other programs need some too.
func (l *localChanges) enter(folder string) {
	if l.source == nil {
		return
	}
	if l.failure = l.source.Watch(folder); l.failure != nil {
		l.close()
	}
}

func (l *localChanges) isBlind() bool { return l.source == nil }

func (l *localChanges) warnIfBlind(s *session) {
	if l.failure != nil {
		s.report.warn(".", fmt.Errorf("the system cannot watch the directory, so it is scanned at each poll; on Linux, raise fs.inotify.max_user_watches: %w", l.failure))
		l.failure = nil
	}
}

func (l *localChanges) close() {
	if l.source != nil {
		l.source.Close()
		l.source = nil
	}
}

package replica

import (
	"context"
	"time"

	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// lag measures how far behind a node is, without a request. It compares the leader's clock with
// this host's, so nothing but a metric may rest on it.
type lag struct {
	started  time.Time     // of the node, which was not behind before that
	applying time.Time     // when the entry that is being applied was sent, if there is one
	worst    time.Duration // the longest that an entry has taken to be applied, since the last report

	behindSince time.Time // when the node began to start, to restore or to fail, unless it has caught up since
	trouble     error     // why reading the log last failed, unless it has caught up since
}

func (l *lag) start(now time.Time) {
	l.started = now
	l.behindSince = now
}

func (l *lag) beginApplying(sentAt int64) {
	if sentAt > 0 {
		l.applying = time.UnixMilli(max(sentAt, l.started.UnixMilli()))
	}
}

func (l *lag) endApplying(now time.Time) {
	if !l.applying.IsZero() {
		l.worst = max(l.worst, now.Sub(l.applying))
	}
	l.applying = time.Time{}
}

func (l *lag) noteBehind(now time.Time) {
	if l.behindSince.IsZero() {
		l.behindSince = now
	}
}

func (l *lag) noteTrouble(now time.Time, err error) {
	l.noteBehind(now)
	l.trouble = err
}

func (l *lag) noteCaughtUp() {
	l.behindSince = time.Time{}
	l.trouble = nil
}

// take returns the most that the node has been behind since the last call.
func (l *lag) take(now time.Time) time.Duration {
	behind := l.worst
	l.worst = 0
	for _, since := range []time.Time{l.applying, l.behindSince} {
		if !since.IsZero() {
			behind = max(behind, now.Sub(since))
		}
	}
	return behind
}

const reportEvery = 5 * time.Second

// report keeps the node's gauges up to date, until ctx ends.
func (n *Node) report(ctx context.Context) {
	for {
		n.mu.Lock()
		applied := n.applied
		behind := n.lag.take(time.Now())
		n.mu.Unlock()
		telemetry.ReplicaStands(ctx, applied, behind)
		if pace.Sleep(ctx, reportEvery) != nil {
			return
		}
	}
}

package watch

import (
	"fmt"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
)

// notifications holds what the system has told since it was last drained. Only deliver may be
// called from another goroutine.
type notifications struct {
	source  notify.Source // nil once there are no notifications to be had
	failure error         // why not, until the user has been told

	arrived chan struct{}
	mu      sync.Mutex
	inbox   []notify.Event
}

func listen(dir string, open func(string, func(notify.Event)) (notify.Source, error)) *notifications {
	n := &notifications{arrived: make(chan struct{}, 1)}
	n.source, n.failure = open(dir, n.deliver)
	return n
}

func (n *notifications) deliver(e notify.Event) {
	const most = 100_000 // during one sync; a full scan is cheaper than more
	if paths.NeverSynced(e.Path) {
		return
	}
	n.mu.Lock()
	if n.inbox = append(n.inbox, e); len(n.inbox) > most {
		n.inbox = []notify.Event{{Path: "."}}
	}
	n.mu.Unlock()
	select {
	case n.arrived <- struct{}{}:
	default:
	}
}

func (n *notifications) drain() []notify.Event {
	n.mu.Lock()
	defer n.mu.Unlock()
	events := n.inbox
	n.inbox = nil
	return events
}

// Enter watches a folder that a scan is about to list, so that no change falls between the two.
// If the system refuses, all watches are given up, since other programs need some too.
func (n *notifications) Enter(folder string) {
	if n.source == nil {
		return
	}
	if n.failure = n.source.Watch(folder); n.failure != nil {
		n.close()
	}
}

func (n *notifications) isBlind() bool { return n.source == nil }

// takeFailure explains, once, why there are no notifications.
func (n *notifications) takeFailure() error {
	cause := n.failure
	if cause == nil {
		return nil
	}
	n.failure = nil
	return fmt.Errorf("the system cannot watch the directory, so it is scanned at each poll: %w", cause)
}

func (n *notifications) close() {
	if n.source != nil {
		n.source.Close()
		n.source = nil
	}
}

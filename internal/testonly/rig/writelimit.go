package rig

import (
	"sync"
	"time"
)

// WriteLimit lets each key take one write or delete a second, as GCS and R2 do. One whose
// condition then fails has had its turn too. The zero value is ready for use.
type WriteLimit struct {
	mu   sync.Mutex
	last map[string]time.Time
}

// Admits reports whether a call may go on, or is to be throttled.
func (l *WriteLimit) Admits(call Call) bool {
	if !call.Mutates() {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.last[call.Key]) < time.Second {
		return false
	}
	if l.last == nil {
		l.last = map[string]time.Time{}
	}
	l.last[call.Key] = time.Now()
	return true
}

package lease

import "time"

// ShiftWallClock moves this handle's wall clock by whatever offset returns.
func (l *Lease) ShiftWallClock(offset func() time.Duration) {
	l.wall = func() time.Time { return time.Now().Round(0).Add(offset()) }
}

// PoseAs sets the host and process that this handle's records name.
func (l *Lease) PoseAs(hostname string, pid int) { l.me.Hostname, l.me.PID = hostname, pid }

// Sightings returns how many fences this handle remembers.
func (l *Lease) Sightings() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.sightings)
}

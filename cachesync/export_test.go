package cachesync

import "time"

// SetLockTTL shortens the wait for a sync lock that this service leaves behind.
func (s *Service) SetLockTTL(ttl time.Duration) { s.lockTTL = ttl }

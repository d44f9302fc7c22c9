package cachesync

import (
	"time"

	"github.com/bucketplane/bucketplane/internal/disk"
)

// SetLockTTL shortens the wait for a sync lock that this service leaves behind.
func (s *Service) SetLockTTL(ttl time.Duration) { s.lockTTL = ttl }

// SetDisk puts another file system in place of the machine's.
func (s *Service) SetDisk(d disk.FS) { s.disk = d }

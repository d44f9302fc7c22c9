package cachesync

import (
	"log/slog"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// SetLockTTL shortens the wait for a sync lock that this service leaves behind.
func (s *Service) SetLockTTL(ttl time.Duration) { s.runner.LockTTL = ttl }

// SetDisk puts another file system in place of the machine's.
func (s *Service) SetDisk(d disk.FS) { s.runner.Disk = d }

// SetStagePause has a push commit in stages that are so short.
func (s *Service) SetStagePause(pause time.Duration) { s.runner.StagePause = pause }

// FlushInBatches has even one file flushed as many are.
func (s *Service) FlushInBatches() { s.runner.BatchFrom = 1 }

// SetNotifications puts another source in place of the system's.
func (s *Service) SetNotifications(open func(dir string, deliver func(notify.Event)) (notify.Source, error)) {
	s.openNotifications = open
}

// SetRepairPause sets how long a repair waits for a push that may be under way.
func (s *Service) SetRepairPause(pause time.Duration) { s.runner.RepairPause = pause }

// SetMostRecentBases has the state write a new table once more than so many bases have changed.
func (s *Service) SetMostRecentBases(most int) { s.runner.MostRecentBases = most }

// SetLogger puts another logger in place of the configured one.
func (s *Service) SetLogger(log *slog.Logger) { s.runner.Log = log }

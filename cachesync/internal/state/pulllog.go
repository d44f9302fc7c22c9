package state

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// A pull saves the state once, at its end. If it is killed first, what it did to the
// directory would pass for the user's edits, and be pushed. So it announces each change in
// a log before making it. The next run takes a line as done if the file matches it.

// LogLine is one change that a pull was about to make.
type LogLine struct {
	Path string `json:"path"`
	Base Base   `json:"file"` // with no hash, a deletion
}

// Announce adds a line to the pull log. It is safe for concurrent use. Only a deletion is
// flushed: if a power cut loses the line of a download, the worst that follows is a
// needless conflict, or a deleted file that comes back.
func (s *Store) Announce(line LogLine, batches *disk.Batches) error {
	if err := s.addLine(line); err != nil || line.Base.Exists() {
		return err
	}
	return batches.Flush(s.log.Sync)
}

func (s *Store) addLine(line LogLine) error {
	s.logging.Lock()
	defer s.logging.Unlock()
	if s.log == nil {
		if err := s.openLog(); err != nil {
			return err
		}
	}
	data, err := json.Marshal(line)
	if err != nil {
		return err
	}
	n, err := s.log.WriteAt(append(data, '\n'), s.logSize)
	if err != nil { // on a full disk, half a line would hide all later ones
		return errors.Join(err, s.log.Truncate(s.logSize))
	}
	s.logSize += int64(n)
	return nil
}

// openLog goes on after the last sound line of an earlier log, which stays for as long as the
// disk is too full for the state to take it in.
func (s *Store) openLog() error {
	log, err := s.root.OpenFile(paths.PullLog, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	s.log = log
	s.logExists = true
	return errors.Join(log.Truncate(s.logSize), disk.Flush(s.root, paths.StateFolder))
}

// ReadLog returns what a pull that was killed had announced.
func (s *Store) ReadLog() (lines []LogLine, found bool, err error) {
	f, err := disk.Open(s.root, paths.PullLog)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	s.logExists = true
	lines, s.logSize = parseLog(f)
	return lines, true, nil
}

// parseLog stops at the first line that is not sound, such as one that a kill cut short. It
// also returns how many bytes the sound ones take.
func parseLog(log io.Reader) (lines []LogLine, size int64) {
	for decoder := json.NewDecoder(io.LimitReader(log, maxSize)); ; {
		var line LogLine
		if decoder.Decode(&line) != nil || !paths.IsInside(line.Path) || (line.Base.Exists() && !content.IsSHA256(line.Base.SHA256)) {
			return lines, size
		}
		lines = append(lines, line)
		size = decoder.InputOffset()
	}
}

func (s *Store) closeLog() {
	if s.log != nil {
		_ = s.log.Close() // the next run reads what there is
		s.log = nil
	}
}

func (s *Store) dropLog() error {
	if !s.logExists {
		return nil
	}
	s.closeLog()
	s.logExists = false
	s.logSize = 0
	return disk.RemoveAll(s.root, paths.PullLog)
}

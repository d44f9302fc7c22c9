package state

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"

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
		log, err := disk.Create(s.root, paths.PullLog, 0o666)
		if err != nil {
			return err
		}
		s.log, s.logSize, s.logExists = log, 0, true
		if err := disk.Flush(s.root, paths.StateFolder); err != nil {
			return err
		}
	}
	data, err := json.Marshal(line)
	if err != nil {
		return err
	}
	n, err := s.log.Write(append(data, '\n'))
	if err != nil { // on a full disk, half a line would hide all later ones
		_, seekErr := s.log.Seek(s.logSize, io.SeekStart)
		return errors.Join(err, seekErr, s.log.Truncate(s.logSize))
	}
	s.logSize += int64(n)
	return nil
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
	return parseLog(f), true, nil
}

// parseLog stops at the first line that is not sound, such as one that a kill cut short.
func parseLog(log io.Reader) (lines []LogLine) {
	for decoder := json.NewDecoder(io.LimitReader(log, maxSize)); ; {
		var line LogLine
		if decoder.Decode(&line) != nil || !paths.IsInside(line.Path) || (line.Base.Exists() && !content.IsSHA256(line.Base.SHA256)) {
			return lines
		}
		lines = append(lines, line)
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
	return disk.RemoveAll(s.root, paths.PullLog)
}

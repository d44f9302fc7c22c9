package cachesync

import "sync"

// Progress says how much of a pull or push is done. It never goes back.
type Progress struct {
	// Files of TotalFiles have been dealt with.
	Files, TotalFiles int
	// Bytes of TotalBytes have been dealt with. Within a file, that is an estimate.
	Bytes, TotalBytes int64
}

// gauge reports a run's progress from many goroutines.
type gauge struct {
	mu     sync.Mutex
	now    Progress
	report func(Progress) // may be nil
}

func (g *gauge) begin(files int, bytes int64) {
	g.now = Progress{TotalFiles: files, TotalBytes: bytes}
	if files > 0 {
		g.advance(0, 0)
	}
}

func (g *gauge) advance(files int, bytes int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now.Files += files
	g.now.Bytes += bytes
	if g.report != nil {
		g.report(g.now)
	}
}

// share is one file's part of the progress. Retries cannot make it count for more.
type share struct {
	gauge *gauge
	left  int64
}

// moved counts bytes on their way. The last of them wait for done.
func (s *share) moved(bytes int) {
	if int64(bytes) < s.left {
		s.left -= int64(bytes)
		s.gauge.advance(0, int64(bytes))
	}
}

// Write counts p as moved.
func (s *share) Write(p []byte) (int, error) {
	s.moved(len(p))
	return len(p), nil
}

func (s *share) done() { s.gauge.advance(1, s.left) }

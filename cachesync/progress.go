package cachesync

import "sync"

// Progress says how much of a pull or push is done. It never goes back.
type Progress struct {
	// Files of TotalFiles have been dealt with.
	Files, TotalFiles int
	// Bytes of TotalBytes have been dealt with. Within a file, that is an estimate.
	Bytes, TotalBytes int64
}

// meter reports a session's progress from many goroutines.
type meter struct {
	mu     sync.Mutex
	now    Progress
	report func(Progress) // may be nil
}

// expect adds a file to the totals, before the transfers begin.
func (m *meter) expect(size int64) fileProgress {
	m.now.TotalFiles++
	m.now.TotalBytes += size
	return fileProgress{m, size}
}

func (m *meter) begin() {
	if m.now.TotalFiles > 0 {
		m.advance(0, 0)
	}
}

func (m *meter) advance(files int, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Files += files
	m.now.Bytes += bytes
	if m.report != nil {
		m.report(m.now)
	}
}

// fileProgress is one file's part of the progress. Retries cannot make it count for more.
type fileProgress struct {
	meter *meter
	left  int64
}

// moved counts bytes on their way. The last of them wait for done.
func (f *fileProgress) moved(bytes int) {
	if int64(bytes) < f.left {
		f.left -= int64(bytes)
		f.meter.advance(0, int64(bytes))
	}
}

// Write counts p as moved.
func (f *fileProgress) Write(p []byte) (int, error) {
	f.moved(len(p))
	return len(p), nil
}

func (f *fileProgress) done() { f.meter.advance(1, f.left) }

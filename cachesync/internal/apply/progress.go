package apply

import "sync"

// Progress has the fields that package cachesync describes.
type Progress struct {
	Files, TotalFiles int
	Bytes, TotalBytes int64
}

// Meter reports a call's progress from many goroutines.
type Meter struct {
	mu  sync.Mutex
	now Progress
	// Report may be nil.
	Report func(Progress)
}

// expect adds a file to the totals, before the transfers begin.
func (m *Meter) expect(size int64) fileProgress {
	m.now.TotalFiles++
	m.now.TotalBytes += size
	return fileProgress{m, size}
}

func (m *Meter) begin() {
	if m.now.TotalFiles > 0 {
		m.advance(0, 0)
	}
}

func (m *Meter) advance(files int, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Files += files
	m.now.Bytes += bytes
	if m.Report != nil {
		m.Report(m.now)
	}
}

// fileProgress is one file's part of the progress. Retries cannot make it count for more.
type fileProgress struct {
	meter *Meter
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

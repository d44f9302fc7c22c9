package main

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/bucketplane/bucketplane/cachesync"
)

func canDraw() bool { return isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" }

// progressBar draws a sync's progress on stderr, from the first report of work.
type progressBar struct{ bar *progressbar.ProgressBar }

func (b *progressBar) show(p cachesync.Progress) {
	if p.TotalFiles == 0 {
		return
	}
	// Each file counts as a byte more, so that empty ones and deletions move it too.
	// The last byte never comes, since a full bar could not grow again.
	done, total := p.Bytes+int64(p.Files), p.TotalBytes+int64(p.TotalFiles)+1
	description := fmt.Sprintf("%d/%d files, %s/%s", p.Files, p.TotalFiles, size(p.Bytes), size(p.TotalBytes))
	if b.bar == nil {
		b.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetDescription(description),
			progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetRenderBlankState(true),
		)
	}
	if total != b.bar.GetMax64() {
		b.bar.ChangeMax64(total)
	}
	b.bar.Describe(description)
	_ = b.bar.Set64(min(done, total-1)) // a bar that cannot be drawn fails no sync
}

func (b *progressBar) erase() {
	if b.bar != nil {
		_ = b.bar.Clear() // as in show
	}
}

// size spells a number of bytes for people.
func size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, units := float64(bytes)/1024, "KMGTPE"
	for ; value >= 1024; value /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", value, units[0])
}

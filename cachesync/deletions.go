package cachesync

import (
	"fmt"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
)

// DeleteLimit bounds how many files one call may delete, on either side. A call that would
// delete more gives [ErrTooManyDeletions], and changes nothing. A file whose bytes appear
// under another name was moved, and does not count. The zero value selects the default that
// each MaxDelete field describes.
type DeleteLimit struct{ limit plan.Limit }

// DeleteAtMost allows up to that number of files to be deleted.
func DeleteAtMost(files int) DeleteLimit {
	return DeleteLimit{plan.Limit{Measure: plan.Files, Most: files}}
}

// DeleteAtMostPercent allows that share of the synced files to be deleted. 100 allows anything.
func DeleteAtMostPercent(percent int) DeleteLimit {
	return DeleteLimit{plan.Limit{Measure: plan.Percent, Most: percent}}
}

// String describes the limit, for a log.
func (l DeleteLimit) String() string {
	switch l.limit.Measure {
	case plan.Files:
		return fmt.Sprint(l.limit.Most, " files")
	case plan.Percent:
		return fmt.Sprint(l.limit.Most, "%")
	}
	return "the default"
}

package cachesync

import (
	"fmt"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
)

// DeleteLimit bounds how many files one call may delete, on either side. A call that would
// delete more gives [ErrTooManyDeletions], and changes nothing. A file whose bytes appear
// under another name was moved, and does not count. The zero value selects the default that
// each MaxDelete field describes.
type DeleteLimit struct{ limit plan.Limit }

// DeleteAtMost allows up to that number of files to be deleted.
func DeleteAtMost(files int) DeleteLimit {
	return DeleteLimit{plan.Limit{Unit: plan.Files, Most: files}}
}

// DeleteAtMostPercent allows that share of the synced files to be deleted. 100 allows anything.
func DeleteAtMostPercent(percent int) DeleteLimit {
	return DeleteLimit{plan.Limit{Unit: plan.Percent, Most: percent}}
}

// String describes the limit, for a log.
func (l DeleteLimit) String() string {
	switch l.limit.Unit {
	case plan.Files:
		return fmt.Sprint(l.limit.Most, " files")
	case plan.Percent:
		return fmt.Sprint(l.limit.Most, "%")
	}
	return "the default"
}

var massDeletion = DeleteLimit{plan.Limit{Unit: plan.MassDeletion}}

// checkIncomingDeletions refuses a pull that would delete too many of the directory's files.
func checkIncomingDeletions(s *session, in *incoming) error {
	var deleted, copied []string
	for _, c := range in.gone {
		if s.hasDeleteLimit() && !c.heldBack && s.tree.StampOf(c.Path) != "" {
			deleted = append(deleted, c.base.SHA256)
		}
	}
	for _, c := range in.arrivals {
		copied = append(copied, c.Entry.SHA256)
	}
	return s.checkDeletions(deleted, copied, "have been deleted in the bucket, and would be deleted here",
		"To accept that, run the same command with --max-delete 100%. The files then go to the trash, and restore --from-trash undoes the deletion")
}

// checkOutgoingDeletions refuses a push that would delete too many of the bucket's files. It
// does not count those that are gone there already, or that an unfinished push set out to delete.
func checkOutgoingDeletions(s *session, o *outgoing, goneThere []*change) error {
	gone := paths.Set{}
	for _, c := range goneThere {
		gone[c.Path] = true
	}
	var deleted, copied []string
	for _, c := range o.changes {
		if c.local.Exists() {
			copied = append(copied, c.local.SHA256)
		} else if c.isDeletion() && c.base.Exists() && !c.intent.Delete && !gone[c.Path] {
			deleted = append(deleted, c.base.SHA256)
		}
	}
	return s.checkDeletions(deleted, copied, "are missing here, and would be deleted in the bucket",
		"To bring them back, run restore. To delete them, run the same command with --max-delete 100%")
}

func (s *session) hasDeleteLimit() bool { return s.options.MaxDelete != DeleteLimit{} }

func (s *session) checkDeletions(deleted, copied []string, what, advice string) error {
	lost, synced := plan.Lost(deleted, copied), s.state.CountSynced()
	if !s.options.MaxDelete.limit.IsExceeded(lost, synced) {
		return nil
	}
	if s.onlyLooks {
		s.report.warn(".", fmt.Errorf("%w for a sync: %d of %d files %s. %s", ErrTooManyDeletions, lost, synced, what, advice))
		return nil
	}
	return fmt.Errorf("%w: %d of %d files %s; none was. %s", ErrTooManyDeletions, lost, synced, what, advice)
}

// warnOfMassDeletion says so if most of the files were deleted, and how to undo that.
func (e *executor) warnOfMassDeletion(undo string) {
	if lost := plan.Lost(e.deletedHashes, e.copiedHashes); massDeletion.limit.IsExceeded(lost, e.synced) && !e.onlyLooks {
		e.report.warn(".", fmt.Errorf("this %s deletes %d of %d files; %s", e.goal, lost, e.synced, undo))
	}
}

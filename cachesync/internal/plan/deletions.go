package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
)

// Limit bounds how many files a sync may take away on one side.
type Limit struct {
	Measure Measure
	Most    int
}

// Measure says what a limit counts.
type Measure int

// The measures.
const (
	Unlimited Measure = iota
	Files
	Percent
	MassDeletion // more than half of 20 or more files, whatever Most says
)

// IsExceeded reports whether losing so many of the synced files is over the limit.
func (l Limit) IsExceeded(lost, synced int) bool {
	switch l.Measure {
	case Files:
		return lost > max(l.Most, 0)
	case Percent:
		return 100*lost > min(max(l.Most, 0), 100)*synced
	case MassDeletion:
		return synced >= 20 && 2*lost > synced
	}
	return false
}

// tally is what it takes to tell a loss from a move.
type tally struct {
	synced int
	// earlierCopies are the hashes of the synced files that came as copies, and stay.
	earlierCopies []string
}

// lost returns the paths of the deleted files that were not moved. copied are hashes. Each of
// them lets one deleted file with those bytes count as moved.
func (t tally) lost(deleted []*Step, copied []string) (lost []string) {
	copies := map[string]int{}
	for _, hash := range slices.Concat(copied, t.earlierCopies) {
		copies[hash]++
	}
	for _, s := range deleted {
		copies[s.SyncedAs]--
		if copies[s.SyncedAs] < 0 {
			lost = append(lost, s.Path)
		}
	}
	return lost
}

// holdDeletionUnderWay waits for a deletion to end, so that the limit sees all of it. Other changes
// go on. So does a sidecar's deletion if its database has changed, since the two belong together.
func holdDeletionUnderWay(d *draft) {
	if !d.DeletionUnderWay {
		return
	}
	var missing []*Step
	byHash := map[string][]*Step{}
	for s := range d.free() {
		if !s.Local.Exists() {
			missing = append(missing, s)
		} else if s.Local.Size > 0 {
			byHash[s.Local.SHA256] = append(byHash[s.Local.SHA256], s)
		}
	}
	for _, s := range missing {
		if main := d.step(paths.DatabaseOf(s.Path)); !d.isInDatabase(s) || main == nil || main.Held {
			s.HoldBack()
			s.isPutOff = true
			d.noteCopies(byHash[s.Base.SHA256]) // it may have been moved there
			delete(byHash, s.Base.SHA256)
		}
	}
}

// limitIncomingDeletions refuses a pull that would delete too many of the directory's files.
func limitIncomingDeletions(d *draft) {
	var deleted []*Step
	var copied []string
	for s := range d.free() {
		if s.Entry.Exists() {
			copied = append(copied, s.Entry.SHA256)
		} else if s.Found != "" {
			deleted = append(deleted, s)
		}
	}
	d.limit(deleted, copied, "have been deleted in the bucket, and would be deleted here",
		"To accept that, run the same command with --max-delete 100%. The files then go to the trash, and restore --from-trash undoes the deletion")
}

// limitOutgoingDeletions refuses a push that would delete too many of the bucket's files. It
// does not count those that are gone there already, or that an unfinished push set out to delete.
func limitOutgoingDeletions(d *draft) {
	var deleted []*Step
	var copied []string
	for s := range d.free() {
		if s.Local.Exists() {
			copied = append(copied, s.Local.SHA256)
		} else if s.Base.Exists() && !s.Intent.Delete && !d.PlannedToPull[s.Path] {
			deleted = append(deleted, s)
		}
	}
	d.limit(deleted, copied, "are missing here, and would be deleted in the bucket",
		"To bring them back, run restore. To delete them, run the same command with --max-delete 100%")
}

// MayRefusePush is a quick test, which needs no file read. If it is false, the limit allows the push.
func MayRefusePush(s *Snapshot) bool {
	missing := 0
	for _, c := range s.Changes {
		if c.Found == "" {
			missing++
		}
	}
	return s.Limit.IsExceeded(missing, s.Synced)
}

func (d *draft) limit(deleted []*Step, copied []string, what, advice string) {
	if len(deleted) == 0 {
		return
	}
	d.plan.tally.earlierCopies = d.earlierCopies()
	lost := d.plan.tally.lost(deleted, copied)
	if !d.Limit.IsExceeded(len(lost), d.Synced) {
		return
	}
	if folder := folderOfMost(lost); folder != "" {
		advice += fmt.Sprintf(". Most of them are in %q: if that need not be synced, list it in .bucketplaneignore", folder)
	}
	if d.ForStatus {
		d.tell(".", Warning, fmt.Errorf("%w for a sync: %d of %d files %s. %s", sentinel.ErrTooManyDeletions, len(lost), d.Synced, what, advice))
		return
	}
	d.plan.Refusal = fmt.Errorf("%w: %d of %d files %s; none was. %s", sentinel.ErrTooManyDeletions, len(lost), d.Synced, what, advice)
}

// moveLasts is how many seconds may lie between the two ends of a move.
const moveLasts = 60 * 60

// earlierCopies returns the hashes of the files that have lately come as copies, and stay. A push
// sends both ends of a move, unless a watch has put its deletions off.
func (d *draft) earlierCopies() (hashes []string) {
	if d.Goal == Push && !d.ForWatch {
		return nil
	}
	for path, base := range d.Bases.All() {
		if base.CopiedAt != 0 && d.Now-base.CopiedAt < moveLasts && !base.Ignored && d.step(path) == nil {
			hashes = append(hashes, base.SHA256)
		}
	}
	slices.Sort(hashes)
	return hashes
}

// folderOfMost returns the innermost folder that has over three quarters of the files, if any
// has. It does not go into a hidden one, such as .git, whose parts are of no use alone.
func folderOfMost(files []string) (innermost string) {
	counts := map[string]int{}
	for _, file := range files {
		for folder := range paths.Parents(file) {
			counts[folder]++
			if strings.HasPrefix(paths.Name(folder), ".") {
				break
			}
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(counts)) {
		if 4*counts[folder] > 3*len(files) {
			innermost = folder
		}
	}
	return innermost
}

// WarnOfMassDeletion says so if the steps that were carried out have deleted most of the files,
// and how to undo that.
func (p *Plan) WarnOfMassDeletion(done []*Step) []Hold {
	var deleted []*Step
	var copied []string
	for _, s := range done {
		switch {
		case s.Deletes():
			deleted = append(deleted, s)
		case s.Action == Upload:
			copied = append(copied, s.Local.SHA256)
		case s.Action == Download:
			copied = append(copied, s.Entry.SHA256)
		}
	}
	lost := len(p.tally.lost(deleted, copied))
	if p.ForStatus || !(Limit{Measure: MassDeletion}).IsExceeded(lost, p.tally.synced) {
		return nil
	}
	undo := "restore --from-trash brings them back"
	if p.Goal == Push {
		undo = "if that is a mistake, run restore --from-trash in a directory that pulls it, or keep one that has not"
	} else if p.NoTrash {
		undo = "the trash is off"
	}
	return []Hold{{".", Warning, fmt.Errorf("this %s deletes %d of %d files; %s", p.Goal, lost, p.tally.synced, undo)}}
}

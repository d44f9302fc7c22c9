// Package plan makes the sync's decisions. It does no I/O, reads no clock, and changes nothing
// that it is given.
//
// [Make] turns a [Snapshot] into a [Plan], by going through the rules of the snapshot's goal in
// order. A rule can hold a path back, and no later rule can let it go again, so that one feature
// cannot undo another. Some facts cost a request or the reading of a file. A snapshot starts
// without those, and a rule that needs one ends the planning with a [Question]. The caller adds
// the answer to the snapshot, and makes the plan again.
package plan

import (
	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
)

// rules has the rules of each goal, in order. Those before a question spare it the paths that
// they hold back. A database is held together twice: what is in the way of a file depends on what
// is held back, and can itself hold back a file of a database.
var rules = map[Goal][]func(*draft){
	Pull: {
		noteNewNamespace, notePassedOver, distrustRebuiltShards, distrustMovedRootCopies, dropWhatHasNoNews, dropIgnored,
		dropOtherNamespaces, holdUnusableEntries, holdLeftOut, failUnknownSelections, holdVanishedIgnoreFiles, limitIncomingDeletions,
		holdResting, askForFiles, holdUnreadableFiles, distrustStamps,
		askForObjects, decideEach,
		guardIgnoredFiles, holdDatabasesInUse, holdDatabasesTogether,
		holdFoldedArrivals, holdWhatFilesBlock, holdDatabasesTogether,
		findLocalSources, addGitFolders, orderIncoming,
	},
	Push: {
		notePassedOver, noteScanProblems, holdIgnored, holdUnusableNames, holdLeftOut, failUnknownSelections,
		holdVanishedIgnoreFiles, holdWhatLostRulesMayIgnore, holdWhatSubfoldersIgnore,
		askForFiles, holdUnreadableFiles, dropUntouched, holdFoldedNames, holdDeletionUnderWay, limitOutgoingDeletions,
		holdResting, askForEntries, dropOtherNamespaces, holdWhatTheBucketIgnores, holdDivergedDatabases, warnOfRootCopies,
		askForObjects, decideEach,
		holdDatabasesTogether, holdWhatEntriesBlock, holdDatabasesTogether, orderOutgoing, tieMoves, dropHeld,
	},
	Restore: {
		pickWhatToRestore, dropOtherNamespaces, holdUnusableEntries, holdLeftOut,
		askForFiles, holdUnreadableFiles, holdWhatHasAppeared, distrustStamps,
		askForObjects, decideEach,
		guardIgnoredFiles, holdDatabasesInUse, holdDatabasesTogether,
		holdFoldedArrivals, holdWhatFilesBlock, holdDatabasesTogether, addGitFolders, orderIncoming,
	},
	RestoreFromTrash: {
		pickWhatToRestore, holdLeftOut,
		askForFiles, holdUnreadableFiles, holdWhatHasAppeared, takeLatestFromTrash,
		guardIgnoredFiles, keepDatabasesOfOneMoment, holdDatabasesTogether,
		holdFoldedArrivals, holdWhatFilesBlock, holdDatabasesTogether, addGitFolders, orderIncoming,
	},
	Verify: {askForEveryObject, dropSound, listDamage},
	Repair: {askForEveryObject, dropSound, holdFreshDamage, askForFiles, mendEach, rebuildIndex, dropHeld},
}

// Make returns the plan for a snapshot. A plan that has a question or a refusal has no steps.
func Make(s *Snapshot) Plan {
	d := newDraft(s)
	for _, rule := range rules[s.Goal] {
		rule(d)
		if d.plan.Question.Topic != "" {
			return Plan{Question: d.plan.Question}
		}
		if d.plan.Refusal != nil {
			return Plan{Refusal: d.plan.Refusal, Holds: d.plan.Holds}
		}
	}
	return d.finish()
}

// Plan is all that one direction of a call will do, and all that it will leave undone.
type Plan struct {
	Request
	// Question, if it has a topic, must be answered before there can be a plan.
	Question Question
	// Refusal, if set, is why nothing may be done.
	Refusal error

	// Corrections are made to the state before the first step.
	Corrections Corrections
	// Migrate asks for the move of root records, before the first step.
	Migrate bool
	// Units hold the steps, in the order of their paths.
	Units []Unit
	// Moves tie deletions to uploads.
	Moves []Move
	// Folders are to be made once the files are in place.
	Folders []string
	// Rebuild has the index's own keys that a repair puts back.
	Rebuild []string
	// Holds say what is left undone, and why.
	Holds []Hold
	// NewRules, if set, are the ignore rules that will hold after the steps.
	NewRules *ignore.Rules

	keepsBit bool
	tally    tally
	// cheapHolds is how many of the Holds were made before any file had to be read, or any request made.
	cheapHolds int
}

// Question asks for facts that a snapshot lacks.
type Question struct {
	Topic Topic
	// Paths are those of the changes that it is about.
	Paths []string
}

// Topic is what a question is about.
type Topic string

// The topics, with the facts that answer each.
const (
	AboutFiles   Topic = "files"         // Change.Local, and Snapshot.Databases
	AboutEntries Topic = "entries"       // Change.Entry, and Snapshot.Index
	AboutObjects Topic = "objects"       // Change.Object
	AboutRules   Topic = "rules"         // Rules.Incoming
	AboutLater   Topic = "a while later" // a new survey, with this one as Survey.Earlier
)

// Step is what to do with one path. Its change is what it was judged on, and it must be carried
// out only if the side that it writes to is still as that says.
type Step struct {
	*Change
	Action Action
	// Held says that the local side must be neither sent nor replaced. A push still brings the
	// entry in line with the object, if it knows that.
	Held bool
	// CarriesBit says that the executable bit is carried over, though the bytes are not.
	CarriesBit bool
	// After are files in the way, whose deletions must have succeeded.
	After []string
	// Judged, if set, is the download as a rule has read it. No other bytes may be installed.
	Judged *Fetched
	// Source, if set, is a synced file that had the bytes to be downloaded at the last sync.
	Source string
	// IsSource says that the file which this step replaces or deletes is another step's Source.
	IsSource bool
	// From is the version that comes back from the trash.
	From worktree.Kept
	// SyncedAs is the hash that the base had when the call began.
	SyncedAs string
	// CopiedAt goes into the new base.
	CopiedAt int64

	phase  Phase
	heldAs HoldKind // empty unless the user is told
	// isStranded says that the file is held back for a reason that may last for ever.
	isStranded bool
	// isPutOff says that the deletion is held back only until no more files go missing.
	isPutOff bool
}

// Copies reports whether the step puts a file's bytes on the other side.
func (s Step) Copies() bool {
	return s.Action == Upload || s.Action == Download || s.Action == BringBack || s.Action == PutBack
}

// Deletes reports whether the step takes a file from either side.
func (s Step) Deletes() bool {
	return s.Action == DeleteObject || s.Action == DeleteEntry || s.Action == DeleteFile
}

// Size returns how many bytes the step expects to move.
func (s Step) Size() int64 {
	switch s.Action {
	case Upload, PutBack:
		return s.Local.Size
	case Download:
		if s.ObjectKnown {
			return s.Object.Size
		}
		return s.Entry.Size
	case BringBack:
		return s.From.Size
	}
	return 0
}

// Unit is one step, or the steps of one database. Those are all made ready first. Then they
// are carried out in order, and none follows one that has failed.
type Unit struct {
	Phase Phase
	Steps []*Step
	// Stamps, for a database, describe each file that it could have, as it was judged.
	Stamps map[string]string
}

// Phase orders the units. Those of one phase may run side by side.
type Phase int

// The phases.
const (
	Transfer    Phase = iota
	ClearTheWay       // before the transfers, so that a file can become a folder and the reverse
	Delete            // after the transfers
	DeleteMoved       // after the transfers are in the index
)

// Move is deleted files, and the uploads in which they may live on. If one of those is not in
// the bucket in the end, none of the deletions may be carried out.
type Move struct{ From, To []string }

// Hold tells the user of something that is left undone.
type Hold struct {
	// Path is "." for the whole directory.
	Path string
	Kind HoldKind
	// Why is nil for a conflict that its kind explains.
	Why error
}

// HoldKind says how the user is told. The conflicts are spelt as the API spells them.
type HoldKind string

// The kinds of hold.
const (
	Skipped HoldKind = "skipped" // on purpose, so only a status lists it
	Warning HoldKind = "warning"
	Failure HoldKind = "failure"
	Damaged HoldKind = "damaged" // found by [Verify]

	BothEdited               HoldKind = "both-edited"
	LocalEditedRemoteDeleted HoldKind = "local-edited-remote-deleted"
	LocalDeletedRemoteEdited HoldKind = "local-deleted-remote-edited"
	Blocked                  HoldKind = "blocked" // a conflict that force may not settle
)

// IsConflict reports whether the kind is one of the last four.
func (k HoldKind) IsConflict() bool {
	return k == BothEdited || k == LocalEditedRemoteDeleted || k == LocalDeletedRemoteEdited || k == Blocked
}

// Corrections are changes of the state that need no step. A dry run makes them too, in memory.
type Corrections struct {
	// Pulled is what a killed pull had done.
	Pulled []state.LogLine
	// Bases replace those of their paths, and then the paths in Forget lose theirs.
	Bases  map[string]state.Base
	Forget []string
	// RereadIndex has the next pull read every shard.
	RereadIndex bool
	// DisownPushes makes the work of unfinished pushes pass for a peer's.
	DisownPushes bool
	// Rebuilds, IgnoreRules, Directory and Mounts replace what the state has, if they are set.
	Rebuilds    map[string]string
	IgnoreRules *string
	Directory   string
	Mounts      map[string]string
}

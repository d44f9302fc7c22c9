package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
)

// An ignored file may be a secret, and an upload cannot be taken back. So besides the rules in
// force, any that the user may be counting on hold back a path that was never synced.
//
// An ignored path keeps its base, so that when it is no longer ignored, an edit that either
// side has made meanwhile is carried over, or is a conflict.

const (
	putItBack   = "put it back, or put an empty one in its place"
	keptByWatch = "it has vanished, so the watch keeps its rules, and does not delete it in the bucket: " + putItBack
)

// Adoption is what it takes to bring the state in line with the rules.
type Adoption struct {
	Rules Rules
	// Previous identifies the rules that the bases go by.
	Previous string
	Bases    Bases
	// Missing are those of the ignored bases that have no file.
	Missing  paths.Set
	ForWatch bool
}

// Adopt returns a plan with no steps, after which the bases go by the rules in force.
func Adopt(a Adoption) (p Plan) {
	warn := func(why string) { p.Holds = []Hold{{ignore.File, Warning, errors.New(why)}} }
	switch {
	case a.Rules.AreLost: // the bases go on telling what was ignored
		warn("it vanished before the watch began, so nothing that it may have ignored is sent: " + putItBack)
		return p
	case a.Rules.Vanished && a.ForWatch:
		warn(keptByWatch)
	case a.Rules.Vanished:
		warn("it has vanished, so what it ignored is now synced")
	}
	inForce := a.Rules.InForce
	if inForce.ID == a.Previous {
		return p
	}
	p.Corrections.IgnoreRules = &inForce.ID
	p.Corrections.RereadIndex = true // a shard may have news of a path that is no longer ignored
	for path, base := range a.Bases.All() {
		if ignored := inForce.Ignores(path, false); ignored != base.Ignored {
			base.Ignored = ignored
			p.Corrections.setBase(path, base)
		}
		if !base.Ignored && a.Missing[path] { // to remove an ignored file is no deletion
			p.Corrections.Forget = append(p.Corrections.Forget, path)
		}
	}
	slices.Sort(p.Corrections.Forget)
	return p
}

// isIgnored also knows the names that an older program has synced, and that are reserved now.
func (d *draft) isIgnored(s *Step) bool {
	return paths.NeverSynced(s.Path) || d.Rules.InForce.Ignores(s.Path, false) || (d.Rules.AreLost && s.Base.Ignored)
}

// dropIgnored has to ask only about synced paths, since no other ignored one is observed.
func dropIgnored(d *draft) {
	d.drop(func(s *Step) bool { return d.Bases.Of(s.Path).Exists() && d.isIgnored(s) })
}

// holdIgnored has to ask only about paths that the scan did not meet, the journal's, and those
// that were ignored before.
func holdIgnored(d *draft) {
	for s := range d.free() {
		if (s.Found == "" || s.Unfinished || s.Base.Ignored) && d.isIgnored(s) {
			s.HoldBack()
		}
	}
}

// holdVanishedIgnoreFiles keeps a watch from taking an ignore file for deleted, as a git checkout
// would otherwise make it do. It then stays synced, and the bucket's version goes on counting.
// That of a subfolder is deleted only together with its folder.
func holdVanishedIgnoreFiles(d *draft) {
	for s := range d.free() {
		hasVanished := d.ForWatch && s.Found == "" && (d.Goal == Push || !s.Entry.Exists())
		if hasVanished && s.Path == ignore.File {
			s.HoldBack() // the adoption of the rules has told the user
		} else if hasVanished && s.FolderRemains {
			d.hold(s, Warning, errors.New(keptByWatch))
		}
	}
}

func holdWhatLostRulesMayIgnore(d *draft) {
	if d.Rules.AreLost {
		d.holdNewFiles(".", FolderRules{Err: errors.New("it has vanished")}, ignore.File, ": "+putItBack)
	}
}

// isFirstSent reports a file that a push would be the first to send. The directory's ignore file
// itself does not count.
func (s *Step) isFirstSent() bool {
	return !s.Held && s.Found != "" && !s.Base.Exists() && s.Path != ignore.File
}

// holdWhatSubfoldersIgnore goes by each folder's file alone, so that none un-ignores anything.
func holdWhatSubfoldersIgnore(d *draft) {
	for _, folder := range slices.Sorted(maps.Keys(d.Rules.InFolders)) {
		d.holdNewFiles(folder, d.Rules.InFolders[folder], fmt.Sprintf("%q", path.Join(folder, ignore.File)), "")
	}
}

// holdWhatTheBucketIgnores is for a directory that has not taken the bucket's rules: it could not
// fetch them, has others, or has not pulled since they changed.
func holdWhatTheBucketIgnores(d *draft) {
	entry := d.Rules.Entry
	isTaken := d.Bases.Of(ignore.File).AgreesWith(entry) || (entry.SHA256 != "" && entry.SHA256 == d.Rules.FileSHA256)
	if d.ForWatch && d.Rules.Vanished { // it may have changed since the watch last read it
		isTaken = false
	}
	if !entry.Exists() || isTaken || d.Rules.InForce.ListsItself {
		return
	}
	fetched := d.Rules.Incoming[ignore.File]
	if fetched == nil {
		if slices.ContainsFunc(d.steps, (*Step).isFirstSent) {
			d.plan.Question = Question{AboutRules, []string{ignore.File}}
		}
		return
	}
	rules := FolderRules{fetched.Rules, cmp.Or(fetched.Err, fetched.Invalid)}
	if rules.Err == nil && !fetched.Object.Exists() {
		rules.Err = errors.New("it has an index entry and no object")
	}
	d.holdNewFiles(".", rules, "the bucket's "+ignore.File, ": this directory has not taken that file yet, so pull it, or settle its conflict")
}

// holdNewFiles holds back the files in a folder that were never synced, if its rules ignore them or
// are not known. An ignored folder is named once for all that is in it.
func (d *draft) holdNewFiles(folder string, rules FolderRules, source, advice string) {
	prefix := strings.TrimPrefix(folder+"/", "./")
	named := paths.Set{}
	first, _ := slices.BinarySearchFunc(d.steps, prefix, comparePath)
	for _, s := range d.steps[first:] {
		inner, isInFolder := strings.CutPrefix(s.Path, prefix)
		switch {
		case !isInFolder:
			return
		case !s.isFirstSent():
		case rules.Err != nil:
			d.hold(s, Failure, fmt.Errorf("it is held back, since %s cannot be read, and may ignore it (%s)%s", source, rules.Err.Error(), advice))
			s.isStranded = true
		case rules.Ignores(inner, false):
			s.HoldBack()
			outermost, _ := rules.Explain(inner, false)
			if !named[outermost] {
				named[outermost] = true
				d.tellOfIgnored(prefix+outermost, fmt.Errorf("it is held back, since %s ignores it%s", source, advice))
			}
		}
	}
}

// tellOfIgnored fails a path that the user has asked for by name.
func (d *draft) tellOfIgnored(ignored string, why error) {
	if slices.ContainsFunc(d.Selected, func(name string) bool { return paths.IsAtOrBelow(name, ignored) }) {
		d.tell(ignored, Failure, why)
	} else {
		d.warnOfSkipping(ignored, why)
	}
}

// guardIgnoredFiles holds back a change of an ignore file that would let a push send a file which
// is ignored now. Otherwise a peer's slip, or a restore of everything, would upload this
// directory's secrets.
func guardIgnoredFiles(d *draft) {
	changesRules := func(s *Step) bool { return s.hasEffect() && !d.Force && paths.Name(s.Path) == ignore.File }
	if d.ask(AboutRules, func(s *Step) bool { return changesRules(s) && d.Rules.Incoming[s.Path] == nil }) {
		return
	}
	for s := range d.free() {
		if changesRules(s) {
			d.judgeRules(s, d.Rules.Incoming[s.Path])
		}
	}
}

func (d *draft) judgeRules(s *Step, fetched *Fetched) {
	var doubt error
	if fetched.Exposes != "" {
		doubt = fmt.Errorf("it would no longer ignore %q, which would then be uploaded", fetched.Exposes)
	} else if s.Path == ignore.File { // a subfolder's that is invalid stops no sync, and exposes nothing
		doubt = fetched.Invalid
	}
	switch {
	case fetched.Err != nil:
		d.hold(s, Failure, fetched.Err)
	case s.Action == Download && !fetched.Object.Exists():
		d.hold(s, Warning, ErrNoObject)
	case doubt != nil && d.Goal == Pull:
		d.hold(s, Blocked, fmt.Errorf("the bucket's version is not taken, since %w; force a pull of this path to take it all the same", doubt))
	case doubt != nil && !slices.Contains(d.Selected, s.Path):
		d.hold(s, Blocked, fmt.Errorf("it is not restored, since %w; name this path to restore it all the same", doubt))
	case doubt != nil:
		d.tell(s.Path, Warning, fmt.Errorf("it is restored, although %w", doubt))
	}
	if s.Held {
		return
	}
	s.Judged = fetched
	if s.Path == ignore.File {
		d.plan.NewRules = &fetched.Rules
	}
}

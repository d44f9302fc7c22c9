package plan

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
)

// example is one line of the specification.
type example struct {
	says string
	// given has a row for each path, with commas between: the path, and then its base, its local
	// file and the bucket's side. A letter stands for bytes, and "-" for nothing. A capital is
	// executable. "a/b" is an entry whose object differs. Words after that are keys of traits.
	given string
	with  []func(*Snapshot)
	// want has the units and then the holds, with commas between. See describe.
	want string
}

func with(changes ...func(*Snapshot)) []func(*Snapshot) { return changes }

func forced(s *Snapshot)   { s.Force = true }
func watched(s *Snapshot)  { s.ForWatch = true }
func inStatus(s *Snapshot) { s.ForStatus = true }

func selecting(names ...string) func(*Snapshot) { return func(s *Snapshot) { s.Selected = names } }
func atMost(files int) func(*Snapshot)          { return func(s *Snapshot) { s.Limit = Limit{Files, files} } }

func parse(text string) ignore.Rules {
	rules, err := ignore.Parse([]byte(text), nil)
	if err != nil {
		panic(err)
	}
	return rules
}

func ignoring(text string) func(*Snapshot) {
	return func(s *Snapshot) { s.Rules.InForce = parse(text) }
}

const now = 1e9

var errTrouble = errors.New("trouble")

// traits are what else can be true of a path.
var traits = map[string]func(*Change){
	"unfinished":  func(c *Change) { c.Unfinished = true },
	"deleting":    func(c *Change) { c.Unfinished, c.Intent.Delete = true, true },
	"ours":        func(c *Change) { c.Unfinished, c.ObjectIsOurs = true, true },
	"copy":        func(c *Change) { c.Base.CopiedAt = now - 10 },
	"old-copy":    func(c *Change) { c.Base.CopiedAt = now - moveLasts },
	"was-ignored": func(c *Change) { c.Base.Ignored = true },
	"in-folder":   func(c *Change) { c.FolderRemains = true },
	"unusable":    func(c *Change) { c.Unusable = errTrouble },
	"unreadable":  func(c *Change) { c.Local, c.LocalErr = worktree.Local{}, errTrouble },
	"changing":    func(c *Change) { c.Local, c.LocalErr = worktree.Local{}, content.ErrChanged },
	"vanished":    func(c *Change) { c.Local, c.LocalErr = worktree.Local{}, fs.ErrNotExist },
	"folded":      func(c *Change) { c.LocalErr = worktree.ErrFolded },
	"empty":       func(c *Change) { c.Local.Size, c.Entry.Size = 0, 0 },
	"refused":     func(c *Change) { c.ObjectErr = errTrouble },
	"garbled":     func(c *Change) { c.Object.Garbled = true },
	"foreign":     func(c *Change) { c.Object.SelfHashed = false },
	"lost-shard":  func(c *Change) { c.ShardIsLost = true },
	"root-copy":   func(c *Change) { c.HasRootCopy = true },
	"run-1":       func(c *Change) { c.Kept = append(c.Kept, worktree.Kept{Path: c.Path, Run: "1"}) },
	"run-2":       func(c *Change) { c.Kept = append(c.Kept, worktree.Kept{Path: c.Path, Run: "2"}) },
	"same-inode":  func(c *Change) { c.Base.Stamp = c.Found },
	"no-stamp":    func(c *Change) { c.Base.Stamp = "" },
	"no-bit":      func(c *Change) { c.Entry.Executable = index.NoBit },
	"no-hash":     func(c *Change) { c.Entry.SHA256 = "" },
	"at-root":     func(c *Change) { c.Base.AtRoot = true },
	"locked":      func(*Change) {},
}

// world is the truth, of which a plan is told only what it asks.
type world struct {
	snapshot Snapshot
	truth    map[string]*Change
	locked   bool
	rules    map[string]*Fetched
	asked    []string
}

func readRow(row string) *Change {
	fields := strings.Fields(row)
	hash := func(side string) string { return strings.ToLower(strings.Trim(side, "-")) }
	isCapital := func(side string) bool { return side != strings.ToLower(side) }
	entry, object, differs := strings.Cut(fields[3], "/")
	if !differs {
		object = entry
	}
	c := &Change{Path: fields[0], Shard: index.ShardOf(fields[0])}
	if hash(fields[1]) != "" {
		c.Base = state.Base{SHA256: hash(fields[1]), Version: "v", Stamp: "old", Executable: isCapital(fields[1])}
	}
	if hash(fields[2]) != "" {
		c.Found = "new"
		c.Local = worktree.Local{Content: content.Content{SHA256: hash(fields[2]), Size: 1}, Stamp: "new", Executable: isCapital(fields[2])}
	}
	if hash(entry) != "" {
		c.Entry = index.NewEntry(c.Path, 1, hash(entry), time.Time{}).WithExecutable(index.BitOf(isCapital(entry)))
	}
	if hash(object) != "" {
		c.Object = remote.Object{SHA256: hash(object), Size: 1, Version: "v", SelfHashed: true}
	}
	for _, trait := range fields[4:] {
		traits[trait](c)
	}
	return c
}

// baseMap is [Bases].
type baseMap map[string]state.Base

func (m baseMap) Of(path string) state.Base          { return m[path] }
func (m baseMap) All() iter.Seq2[string, state.Base] { return maps.All(m) }
func (m baseMap) HasFolder(folder string) bool       { return paths.FoldersOf(maps.Keys(m))[folder] }

// newWorld observes the rows as package observe would.
func newWorld(goal Goal, e example) *world {
	w := &world{truth: map[string]*Change{}, locked: strings.Contains(e.given, " locked")}
	s := &w.snapshot
	bases := baseMap{}
	*s = Snapshot{Request: Request{Goal: goal}, Now: now, Bases: bases, Databases: map[string]Database{}, KeepsBit: true}
	s.Index.Kind = index.KindSharded
	for row := range strings.SplitSeq(e.given, ",") {
		c := readRow(row)
		w.truth[c.Path] = c
		if c.Base.Exists() {
			bases[c.Path] = c.Base
		}
	}
	s.Synced = len(bases)
	for _, path := range slices.Sorted(maps.Keys(w.truth)) {
		c := w.truth[path]
		for other, file := range w.truth {
			if file.Found != "" && other != path && (paths.IsAtOrBelow(other, path) || paths.IsAtOrBelow(path, other)) && goal != Push {
				c.Local.InTheWay = append(c.Local.InTheWay, other)
			}
		}
		isChange := map[Goal]bool{
			Pull: c.Base.HasNewsIn(c.Entry), Restore: c.Entry.Exists(), RestoreFromTrash: c.Kept != nil, Verify: true, Repair: true,
			Push: c.Unfinished || c.LocalErr != nil || c.Local.SHA256 != c.Base.SHA256 || c.Local.Executable != c.Base.Executable,
		}
		if !isChange[goal] {
			continue
		}
		seen := &Change{
			Path: path, Shard: c.Shard, Base: c.Base, Found: c.Found, Unusable: c.Unusable, Unfinished: c.Unfinished, Intent: c.Intent,
			Kept: c.Kept, FolderRemains: c.FolderRemains, ShardIsLost: c.ShardIsLost, Object: remote.Object{SHA256: c.Base.SHA256, Version: c.Base.Version},
		}
		if goal != Push {
			seen.Entry = c.Entry
		}
		s.Changes = append(s.Changes, seen)
		w.findDatabase(path)
	}
	if rules := w.truth[ignore.File]; rules != nil {
		s.Rules.Entry = rules.Entry
		s.Rules.FileSHA256 = rules.Local.SHA256
	}
	for _, change := range e.with {
		change(s)
	}
	w.rules, s.Rules.Incoming = s.Rules.Incoming, nil
	return w
}

// findDatabase takes each file that ends in .db for one.
func (w *world) findDatabase(path string) {
	name := paths.DatabaseOf(path)
	if main := w.truth[name]; !strings.HasSuffix(name, ".db") || main == nil {
		return
	}
	database := Database{Locked: w.locked}
	for _, file := range paths.DatabaseFiles(name) {
		database.Files = append(database.Files, cmp.Or(w.truth[file], &Change{Path: file}))
	}
	w.snapshot.Databases[name] = database
}

func (w *world) answer(q Question) {
	s := &w.snapshot
	w.asked = append(w.asked, strings.Join(append([]string{string(q.Topic)}, q.Paths...), " "))
	for _, path := range q.Paths {
		c, truth := s.Change(path), w.truth[path]
		switch q.Topic {
		case AboutFiles:
			c.Local, c.LocalErr, c.LocalKnown = truth.Local, truth.LocalErr, true
		case AboutEntries:
			c.Entry, c.HasRootCopy = truth.Entry, truth.HasRootCopy
		case AboutObjects:
			if c.ObjectErr = truth.ObjectErr; c.ObjectErr == nil {
				c.Object, c.ObjectIsOurs, c.ObjectKnown = truth.Object, truth.ObjectIsOurs, true
			}
		}
	}
	switch q.Topic {
	case AboutEntries:
		s.Index.Known = true
		for path, c := range w.truth {
			if c.Entry.Exists() {
				s.Index.Paths = append(s.Index.Paths, path)
			}
		}
	case AboutRules:
		s.Rules.Incoming = w.rules
	case AboutLater:
		earlier := *s
		s.Survey.Earlier = &earlier
	}
}

// plan also checks that planning changes nothing, and gives the same each time.
func (w *world) plan(t *testing.T) Plan {
	for range 10 {
		var before []Change
		for _, c := range w.snapshot.Changes {
			before = append(before, *c)
		}
		p := Make(&w.snapshot)
		require.Equal(t, p, Make(&w.snapshot))
		for i, c := range w.snapshot.Changes {
			require.Equal(t, before[i], *c)
		}
		if p.Question.Topic == "" {
			return p
		}
		require.Empty(t, p.Units)
		w.answer(p.Question)
	}
	t.Fatal("it keeps asking:", w.asked)
	return Plan{}
}

// describe lists a plan. A unit is its steps, joined by "then", and its phase unless that is
// Transfer. A step that does nothing is left out. A hold is its kind and its path.
func describe(p Plan) string {
	if p.Refusal != nil {
		return "refuse"
	}
	var parts []string
	for _, unit := range p.Units {
		var steps []string
		for _, s := range unit.Steps {
			if text := describeStep(p.Goal, s); text != "" {
				steps = append(steps, text)
			}
		}
		if len(steps) > 0 {
			parts = append(parts, strings.Join(steps, " then ")+map[Phase]string{ClearTheWay: " first", Delete: " last", DeleteMoved: " once committed"}[unit.Phase])
		}
	}
	for _, move := range p.Moves {
		parts = append(parts, fmt.Sprint("move ", move.From, " to ", move.To))
	}
	list := func(label string, names []string) {
		for _, name := range names {
			parts = append(parts, label+" "+name)
		}
	}
	list("make", p.Folders)
	list("rebuild", p.Rebuild)
	list("forget", p.Corrections.Forget)
	for _, hold := range p.Holds {
		parts = append(parts, string(hold.Kind)+" "+hold.Path)
	}
	return strings.Join(parts, ", ")
}

func describeStep(goal Goal, s *Step) string {
	text := string(s.Action) + " " + s.Path
	switch {
	case s.CarriesBit:
		return "carry the bit of " + s.Path
	case s.Action == Skip && goal == Push && s.Unfinished && s.ObjectKnown:
		return "mend the entry of " + s.Path
	case s.Action == Skip:
		return ""
	case s.Deletes():
		text = "delete " + s.Path
	case s.Action == BringBack:
		text += " from run " + s.From.Run
	}
	if len(s.After) > 0 {
		text += fmt.Sprint(" after ", s.After)
	}
	if s.CopiedAt == now {
		text += " as a copy"
	}
	if s.Judged != nil {
		text += " as judged"
	}
	return text
}

func check(t *testing.T, goal Goal, examples []example) {
	for _, e := range examples {
		t.Run(e.says, func(t *testing.T) { require.Equal(t, e.want, describe(newWorld(goal, e).plan(t))) })
	}
}

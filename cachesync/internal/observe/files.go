package observe

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// readFiles hashes the files of some changes, and finds the databases that they belong to.
func (o *Observation) readFiles(ctx context.Context, changes []*plan.Change) error {
	s := &o.Snapshot
	err := parallel.Each(ctx, runtime.GOMAXPROCS(0), changes, func(ctx context.Context, c *plan.Change) error {
		o.readFile(ctx, c)
		return pace.Ended(ctx)
	})
	if err != nil {
		return err
	}
	for _, c := range changes {
		bitDiffers := c.Local.Executable != c.Base.Executable || c.Local.Executable != c.Entry.Executable.Or(c.Local.Executable)
		if c.Local.Exists() && bitDiffers {
			s.KeepsBit = o.Tree.KeepsExecutableBit()
		}
		if s.Goal != plan.Repair && (s.Goal != plan.Push || !s.Index.Known) { // a push asks again only about files that it cannot send
			o.findDatabase(ctx, c)
		}
	}
	return pace.Ended(ctx)
}

func (o *Observation) readFile(ctx context.Context, c *plan.Change) {
	c.LocalKnown = true
	switch goal := o.Snapshot.Goal; {
	case goal == plan.Repair && o.Rules.InForce.Ignores(c.Path, false): // it must not be uploaded
	case goal != plan.Push:
		c.Local, c.LocalErr = o.Tree.Examine(ctx, c.Path)
	case c.Found != "":
		c.Local, c.LocalErr = o.Tree.Read(ctx, c.Path)
	}
}

// stampOf goes by the scan, if there was one.
func (o *Observation) stampOf(path string) string {
	if o.stamps != nil {
		return o.stamps[path]
	}
	return o.Tree.StampOf(path)
}

// findDatabase adds the database that a change belongs to, if it belongs to one.
func (o *Observation) findDatabase(ctx context.Context, c *plan.Change) {
	name := paths.DatabaseOf(c.Path)
	if _, known := o.Snapshot.Databases[name]; !known && o.isDatabase(name) {
		o.addDatabase(ctx, name)
	}
}

func (o *Observation) addDatabase(ctx context.Context, name string) {
	s := &o.Snapshot
	var database plan.Database
	for _, path := range paths.DatabaseFiles(name) {
		file := o.newChange(path)
		if changed := s.Change(path); changed != nil {
			*file = *changed
		}
		file.Found = o.stampOf(path)
		if file.Found != "" && s.Goal != plan.Push {
			database.Locked = database.Locked || o.Tree.IsLocked(path)
			if !file.LocalKnown {
				o.readFile(ctx, file)
			}
		}
		database.Files = append(database.Files, file)
	}
	s.Databases[name] = database
}

// isDatabase goes by a file's header or, if it has sidecars, by [worktree.Tree.MayBeDatabase].
// One that is missing counts if it was synced or may be about to come, which a push cannot tell yet.
func (o *Observation) isDatabase(name string) bool {
	main := cmp.Or(o.Snapshot.Change(name), o.newChange(name))
	if main.Local.IsDatabase {
		return true
	}
	source := name
	if (main.LocalKnown && main.LocalErr == nil && !main.Local.Exists()) || o.stampOf(name) == "" {
		if len(main.Kept) > 0 {
			source = main.Kept[len(main.Kept)-1].Name()
		} else if o.Snapshot.Goal == plan.Push || (!main.Base.Exists() && !main.Entry.Exists()) {
			return false
		}
	}
	isThere := func(path string) bool { return o.Snapshot.Change(path) != nil || o.stampOf(path) != "" }
	return slices.ContainsFunc(paths.DatabaseFiles(name)[1:], isThere) && o.Tree.MayBeDatabase(source)
}

// findMissingDatabase is findDatabase for a push that has read the entries. It adds a database
// whose main file is not here.
func (o *Observation) findMissingDatabase(ctx context.Context, c *plan.Change) {
	name := paths.DatabaseOf(c.Path)
	isKnown := func(path string) bool {
		return o.State.Files.Of(path).Exists() || o.stampOf(path) != "" || o.entryOf(o.newChange(path)).Exists()
	}
	if o.stampOf(name) == "" && isKnown(name) && slices.ContainsFunc(paths.DatabaseFiles(name)[1:], isKnown) && o.Tree.MayBeDatabase(name) {
		o.addDatabase(ctx, name)
	}
}

// readTrash makes a change of each path that the trash holds.
func (o *Observation) readTrash(ctx context.Context) error {
	contents, err := o.Tree.Trash.Contents()
	byPath := map[string]*plan.Change{}
	for _, kept := range contents {
		if byPath[kept.Path] == nil {
			byPath[kept.Path] = o.add(kept.Path)
		}
		byPath[kept.Path].Kept = append(byPath[kept.Path].Kept, kept)
	}
	sortByPath(o.Snapshot.Changes)
	o.lookForRestore(ctx)
	return err
}

// lookForRestore finds what a restore picks its paths by: which named ones are databases or, if
// none is named, which files are here.
func (o *Observation) lookForRestore(ctx context.Context) {
	s := &o.Snapshot
	for _, name := range s.Selected {
		if c := s.Change(name); c != nil && c.Unusable == nil {
			o.findDatabase(ctx, c)
		}
	}
	for _, c := range s.Changes {
		if len(s.Selected) == 0 && c.Unusable == nil {
			c.Found = o.Tree.StampOf(c.Path)
		}
	}
}

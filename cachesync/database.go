package cachesync

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// An SQLite database and its sidecars make sense only together. One of them from another
// moment, or from another machine, corrupts it.

var (
	errDatabaseChanging = errors.New("its database changed while it was being synced, so none of the database's files was sent: push a backup of it, such as sqlite3's .backup makes")
	errDatabaseInUse    = errors.New("its database is open here, or has changes in another of its files: close the program that uses it, and pull again")
	errDatabaseDiverged = errors.New("another file of its database has changed in the bucket")
)

// openDatabases keeps a pull away from the files of a database that is in use.
type openDatabases struct {
	*executor
	incoming map[string]*change

	mu    sync.Mutex
	inUse map[string]bool // decided once for each database, before any of its files is replaced
}

func newOpenDatabases(e *executor, changes []*change) *openDatabases {
	d := &openDatabases{executor: e, incoming: make(map[string]*change, len(changes)), inUse: map[string]bool{}}
	for _, c := range changes {
		d.incoming[c.Path] = c
	}
	return d
}

func (d *openDatabases) check(ctx context.Context, c *change) error {
	database := paths.DatabaseOf(c.Path)
	if c.Path == database && !c.local.Exists() {
		return nil // SQLite discards a sidecar that it finds with no database
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, decided := d.inUse[database]; !decided {
		d.inUse[database] = d.isInUse(ctx, database, c)
	}
	if d.inUse[database] {
		return blocked{errDatabaseInUse}
	}
	return nil
}

func (d *openDatabases) isInUse(ctx context.Context, database string, asking *change) bool {
	present := slices.DeleteFunc(paths.DatabaseFiles(database), func(path string) bool { return d.tree.StampOf(path) == "" })
	if !slices.Contains(present, database) || (len(present) == 1 && asking.Path == database) {
		return asking.local.IsDatabase && d.tree.IsLocked(database)
	}
	return d.tree.MayBeDatabase(database) && slices.ContainsFunc(present, func(path string) bool {
		if d.tree.IsLocked(path) {
			return true
		}
		local, err := d.tree.Examine(ctx, path)
		c := d.incoming[path]
		givenUp := c != nil && (d.options.Force || d.goal == plan.Restore || c.Entry.SHA256 == local.SHA256)
		return err != nil || (local.SHA256 != d.state.Files[path].SHA256 && !givenUp)
	})
}

// guardDatabases lets a push send a database's files only as they were at one moment, and
// only over the bucket's files that they were made from. It holds back the others.
func guardDatabases(ctx context.Context, s *session, o *outgoing, x *remote.Index) {
	byDatabase := map[string][]*change{}
	for _, c := range o.changes {
		if database := paths.DatabaseOf(c.Path); !c.heldBack && o.stamps[database] != "" {
			byDatabase[database] = append(byDatabase[database], c)
		}
	}
	for database, changes := range byDatabase {
		alone := len(changes) == 1 && changes[0].Path == database && !o.hasSidecar(database)
		if (alone && !changes[0].local.IsDatabase) || (!alone && !s.tree.MayBeDatabase(database)) {
			continue
		}
		diverged := !s.options.Force && hasDiverged(s, x, database, changes)
		var err error
		if !diverged {
			err = snapshot(ctx, s, o, database, changes)
		}
		for _, c := range changes {
			c.isInDatabase = true
			if c.heldBack = diverged || err != nil; diverged {
				s.report.conflictBecause(c.Path, errDatabaseDiverged)
			} else if err != nil {
				s.report.fail(c.Path, err)
			}
		}
	}
}

// hasDiverged reports whether the index has news of one of a database's files, while the
// push would send another.
func hasDiverged(s *session, x *remote.Index, database string, changes []*change) bool {
	return slices.ContainsFunc(paths.DatabaseFiles(database), func(path string) bool {
		c := newChange(s.state, path)
		entry := x.Entry(c.Target)
		i := slices.IndexFunc(changes, func(c *change) bool { return c.Path == path })
		return !c.unfinished && !c.base.AgreesWith(entry) && (i < 0 || (len(changes) > 1 && changes[i].local.SHA256 != entry.SHA256))
	})
}

// snapshot copies the files to send, if they are several, and then checks that none of the
// database's files has changed since the scan.
func snapshot(ctx context.Context, s *session, o *outgoing, database string, changes []*change) (err error) {
	for _, c := range changes {
		if len(changes) > 1 && c.local.Exists() && !s.options.DryRun {
			if c.snapshot, err = s.tree.Snapshot(ctx, c.Path, c.local.Content); disk.IsFull(err) {
				return err
			} else if err != nil {
				return errDatabaseChanging
			}
		}
	}
	for _, path := range paths.DatabaseFiles(database) {
		if o.hidden[path] || s.tree.StampOf(path) != o.stamps[path] {
			return errDatabaseChanging
		}
	}
	return nil
}

func discardSnapshots(changes []*change) {
	for _, c := range changes {
		if c.snapshot != nil {
			c.snapshot.Discard()
		}
	}
}

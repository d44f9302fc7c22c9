package connection

import (
	"errors"
	"io"
	"io/fs"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/state"
)

// databaseName is the only file that a connection's file system has.
const databaseName = "database"

// fileSystem is what one connection's SQLite takes for the disk.
type fileSystem struct {
	database *databaseFile
	newDisk  pages.NewDisk
}

func (f fileSystem) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	switch {
	case flags&vfs.OPEN_MAIN_DB == 0 || name == "":
		return &temporaryFile{privateFile: f.database.privateFile, newDisk: f.newDisk}, flags, nil
	case name == databaseName:
		return f.database, flags, nil
	}
	return nil, flags, fs.ErrNotExist
}

// A journal lives only as long as it is open, so there is never one to find or to delete.
func (fileSystem) Access(string, vfs.AccessFlag) (bool, error) { return false, nil }
func (fileSystem) Delete(string, bool) error                   { return nil }
func (fileSystem) FullPathname(name string) (string, error)    { return name, nil }

// privateFile is what a connection's files have in common. Only that connection has them, and no
// crash can leave them behind, so most of the methods have nothing to do.
type privateFile struct {
	// failure is where the cause of the last failure is kept. SQLite reports only "disk I/O error".
	failure *error
}

// noted passes an error on, and keeps it unless it is nil or the end of the file.
func (f privateFile) noted(err error) error {
	if err != nil && !errors.Is(err, io.EOF) {
		*f.failure = err
	}
	return err
}

func (privateFile) Sync(vfs.SyncFlag) error          { return nil }
func (privateFile) CheckReservedLock() (bool, error) { return false, nil }
func (privateFile) SectorSize() int                  { return 512 }

func (privateFile) DeviceCharacteristics() vfs.DeviceCharacteristic {
	return vfs.IOCAP_SAFE_APPEND | vfs.IOCAP_SEQUENTIAL | vfs.IOCAP_POWERSAFE_OVERWRITE
}

// databaseFile shows SQLite one state of the database, which the session chooses beforehand. It
// never waits, and makes no request.
type databaseFile struct {
	privateFile

	view     state.State    // its File is nil between statements
	draft    *pages.Version // view with the writes of a transaction that SQLite has not committed
	writable bool           // the session has the turn to write
	locked   bool           // SQLite is in the middle of reading view
	// outdated says that view may be behind, and that a transaction would keep it once it was read.
	outdated bool

	cached *state.ID // the state that SQLite's cache of pages is of, or nil if it must not be used
}

var errNoView = errors.New("the database was read outside a statement")

func (f *databaseFile) current() *pages.Version {
	if f.draft != nil {
		return f.draft
	}
	return f.view.File
}

// The stretch of the header by which SQLite tells whether its cache of pages is still good.
const changeCounterOffset, changeCounterLength = 24, 16

func (f *databaseFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.view.File == nil {
		return 0, errNoView
	}
	if offset != changeCounterOffset || len(p) != changeCounterLength || (f.cached != nil && *f.cached == f.view.ID) {
		n, err := f.current().ReadAt(p, offset)
		return n, f.noted(err)
	}
	// SQLite's own counter repeats after a transaction that was discarded. A false one makes it
	// drop its cache whenever the state is another.
	f.cached = new(f.view.ID)
	unlike := state.NewID()
	return copy(p, unlike[:]), nil
}

func (f *databaseFile) Size() (int64, error) {
	if f.view.File == nil {
		return 0, errNoView
	}
	return f.current().Size(), nil
}

func (f *databaseFile) forWriting() *pages.Version {
	if f.draft == nil {
		f.draft = f.view.File.Copy()
	}
	return f.draft
}

func (f *databaseFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.forWriting().WriteAt(p, offset)
	return n, f.noted(err)
}

func (f *databaseFile) Truncate(size int64) error { return f.noted(f.forWriting().Truncate(size)) }

// CommitPhaseTwo makes the draft a state of its own, which the session then commits.
func (f *databaseFile) CommitPhaseTwo() error {
	if f.draft != nil {
		f.view.Release()
		f.view = state.State{ID: state.NewID(), File: f.draft}
		f.draft = nil
		f.cached = new(f.view.ID)
	}
	return nil
}

func (f *databaseFile) Lock(level vfs.LockLevel) error {
	if f.outdated || (level > vfs.LOCK_SHARED && !f.writable) {
		return sqlite3.READONLY
	}
	f.locked = true
	return nil
}

func (f *databaseFile) Unlock(level vfs.LockLevel) error {
	f.dropDraft()
	f.locked = level > vfs.LOCK_NONE
	return nil
}

// dropDraft ends a transaction that SQLite has rolled back, or has failed to.
func (f *databaseFile) dropDraft() {
	if f.draft != nil {
		f.draft.Release()
		f.draft = nil
		f.cached = nil
	}
}

// Close leaves the view to the session.
func (f *databaseFile) Close() error { return f.Unlock(vfs.LOCK_NONE) }

// Pragma keeps two settings as they are. With an exclusive lock SQLite would not notice another
// state, and with no journal it would commit half of a statement that has failed.
func (f *databaseFile) Pragma(name, _ string) (string, error) {
	switch name {
	case "journal_mode":
		return "delete", nil
	case "locking_mode":
		return "normal", nil
	}
	return "", sqlite3.NOTFOUND
}

package connection

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/ncruces/go-sqlite3"
	sqlite "github.com/ncruces/go-sqlite3/driver"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/state"
)

// session is one connection's SQLite, and the state that it is shown. database/sql uses a
// connection from one goroutine at a time, so it has no lock.
type session struct {
	Connector
	inner          sqlite.Conn
	file           *databaseFile
	fileSystemName string

	writing  *state.Transaction // nil unless it has the turn
	openRows int
	// unsettled says that SQLite has been shown a state that may be discarded, or has been.
	unsettled bool
	// discarded is why the state that open rows are reading was not committed.
	discarded error

	lastShown    state.ID
	schemaCookie uint32 // SQLite's counter of changes to the schema, in that state
	schemaEpoch  int64  // rises whenever the statements that were prepared before must not be used

	compiling *compilation // nil unless a statement is being prepared
	cause     error        // of the last failure of a file, or refusal of the authorizer
	broken    error        // why SQLite can no longer be called
}

// readFunc is the node's Read or its ReadStale.
type readFunc func(context.Context, func() error) error

// holdsView reports whether a transaction or a query is using the state, which must then stay.
func (s *session) holdsView() bool { return s.writing != nil || s.file.locked || s.openRows > 0 }

// viewCommitted shows SQLite the committed state, unless it is using another.
func (s *session) viewCommitted(ctx context.Context, read readFunc) error {
	if s.holdsView() {
		return s.checkView()
	}
	var committed state.State
	err := read(ctx, func() error {
		committed = s.Machine.Committed()
		return nil
	})
	if err != nil {
		return err
	}
	return s.show(committed)
}

// checkView fails if the state that is in use must not be read any further.
func (s *session) checkView() error {
	if !s.Node.Status().Ready {
		return s.Node.ReadStale(context.Background(), func() error { return nil }) // which says why it has stopped
	}
	return s.discarded
}

// schemaCookieOffset is where that counter is in the file's header.
const schemaCookieOffset = 40

// show takes over a state, and makes it the one that SQLite reads.
func (s *session) show(view state.State) error {
	s.file.view.Release()
	s.file.view = view
	s.discarded = nil
	if view.ID == s.lastShown && !s.unsettled {
		return nil
	}
	var stored [4]byte
	if _, err := view.File.ReadAt(stored[:], schemaCookieOffset); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	cookie := binary.BigEndian.Uint32(stored[:])
	// The counter repeats after a transaction that was discarded, so then it proves nothing.
	if s.inner != nil && (s.unsettled || cookie != s.schemaCookie) {
		s.schemaEpoch++
		if err := s.inner.Raw().Exec("PRAGMA writable_schema=RESET"); err != nil {
			return err
		}
	}
	s.unsettled = false
	s.schemaCookie = cookie
	s.lastShown = view.ID
	return nil
}

// releaseView lets go of a state that is not in use, so that an idle connection keeps no old pages.
func (s *session) releaseView() {
	if !s.holdsView() {
		s.file.view.Release()
		s.file.view.File = nil
	}
}

var errOutdated = fmt.Errorf("%w: %w: the database has changed since this connection began to read: begin the transaction with BeginTx, or BEGIN IMMEDIATE",
	controlplane.ErrConflict, sqlite3.BUSY_SNAPSHOT)

// beginWriting takes the turn, and shows SQLite the newest state, which may still be on its way.
func (s *session) beginWriting(ctx context.Context) error {
	if s.writing != nil {
		return s.checkView()
	}
	if s.ReadOnly {
		return &replica.NotLeaderError{Address: s.Node.Status().LeaderAddress}
	}
	t, err := s.Pipeline.Begin(ctx)
	switch {
	case errors.Is(err, state.ErrBusy):
		return fmt.Errorf("%w: %w", sqlite3.BUSY, err)
	case err != nil:
		return err
	case !s.holdsView():
		err = s.show(t.Base.Copy())
	case s.file.view.ID != t.Base.ID:
		err = errOutdated
	}
	if err != nil {
		t.Abandon()
		return err
	}
	s.writing = t
	s.file.writable = true
	s.unsettled = true
	return nil
}

// stopWriting returns the transaction, for the caller to end.
func (s *session) stopWriting() *state.Transaction {
	t := s.writing
	s.writing = nil
	s.file.writable = false
	s.file.dropDraft()
	return t
}

var errRolledBack = fmt.Errorf("%w: rows are still open from a transaction that was rolled back: close them", sqlite3.ABORT_ROLLBACK)

// settle ends the turn if SQLite's transaction has ended. It returns nil once the state that this
// ran on, and its own changes, are committed. Only a rollback claims nothing, and need not wait.
func (s *session) settle(ctx context.Context, rolledBack bool) error {
	if s.writing == nil || !s.inner.Raw().GetAutocommit() {
		return nil
	}
	t := s.stopWriting()
	var err error
	switch {
	case s.file.view.ID != t.Base.ID:
		err = t.Commit(ctx, s.file.view.Copy())
	case rolledBack:
		if s.holdsView() && !t.BeganOnCommitted() {
			s.discarded = errRolledBack
		}
		t.Abandon()
		return nil
	default:
		err = t.Confirm(ctx)
	}
	s.unsettled = err != nil
	if s.holdsView() {
		s.discarded = err
	}
	return err
}

// run carries out one statement. step is all of its work in SQLite.
func (s *session) run(ctx context.Context, kind statementKind, step func() error) error {
	defer s.releaseView()
	err := s.guard(ctx, func() error {
		if err := s.prepareView(ctx, kind); err != nil {
			return err
		}
		return step()
	})
	if s.broken != nil {
		return err
	}
	// A statement's own failure may rest on a state that was never true, so this one comes first.
	if uncommitted := s.settle(ctx, kind == claimsNothing); uncommitted != nil {
		return uncommitted
	}
	return err
}

func (s *session) prepareView(ctx context.Context, kind statementKind) error {
	switch {
	case kind == claimsNothing:
		return nil
	case s.Stale || kind == controlsTransaction:
		return s.viewCommitted(ctx, s.Node.ReadStale)
	case kind == writes:
		return s.beginWriting(ctx)
	}
	return s.viewCommitted(ctx, s.Node.Read)
}

// guard calls SQLite, and makes its failures clear. SQLite panics when it runs out of memory, which
// costs this connection and its transaction, and nothing else.
func (s *session) guard(ctx context.Context, call func() error) (err error) {
	if s.broken != nil {
		return fmt.Errorf("%w: %s", driver.ErrBadConn, s.broken.Error())
	}
	defer func() {
		panicked := recover()
		if panicked == nil {
			return
		}
		s.broken = fmt.Errorf("%w: a statement needed more than a connection's 256 MB, and its transaction was rolled back", sqlite3.NOMEM)
		s.abandon()
		if fmt.Sprint(panicked) != sqlite3.NOMEM.Error() {
			s.broken = errors.New("a statement has panicked")
			panic(panicked)
		}
		err = s.broken
	}()
	s.cause = nil
	err = call()
	switch {
	case err == nil || errors.Is(err, io.EOF):
	case s.cause != nil && !errors.Is(err, s.cause):
		err = fmt.Errorf("%w: %w", err, s.cause)
	case ctx.Err() != nil && errors.Is(err, sqlite3.INTERRUPT):
		err = fmt.Errorf("%w: %w", err, ctx.Err())
	}
	return err
}

// abandon drops whatever the connection has not committed.
func (s *session) abandon() {
	if t := s.stopWriting(); t != nil {
		t.Abandon()
	}
	s.file.locked = false
	s.openRows = 0
	s.releaseView()
}

func (s *session) close() (err error) {
	if s.inner != nil {
		err = s.inner.Close()
	}
	s.abandon()
	vfs.Unregister(s.fileSystemName)
	return err
}

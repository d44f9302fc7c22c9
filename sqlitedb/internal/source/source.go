// Package source makes a checked copy of an ordinary SQLite file, for an import.
package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"
	"github.com/ncruces/go-sqlite3/ext/rtree"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
)

// RegisterModules gives a connection the kinds of virtual table that a database may have.
func RegisterModules(conn *sqlite3.Conn) error {
	return errors.Join(fts5.Register(conn), rtree.Register(conn))
}

// File is the copy. Closing it removes it.
type File struct {
	*os.File
	Size int64
}

// Close removes the copy.
func (f *File) Close() error { return errors.Join(f.File.Close(), os.Remove(f.Name())) }

// Copy copies a database into dir through SQLite's backup, so that it is of one moment and has
// what the -wal file holds. The copy needs no such file, and has the given schema version.
func Copy(ctx context.Context, path, dir string, schemaVersion uint32) (*File, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() == 0:
		return nil, errors.New("the file is empty, and so is no database")
	case info.Size() > pages.MaxSize:
		return nil, fmt.Errorf("%w: a database holds just under 64 GiB", controlplane.ErrTooLarge)
	}
	created, err := os.CreateTemp(dir, "bucketplane-import-*")
	if err != nil {
		return nil, pages.ScratchError(err)
	}
	file := &File{File: created}
	if err := file.fill(ctx, path, schemaVersion); err != nil {
		return nil, errors.Join(explain(ctx, err), file.Close())
	}
	return file, nil
}

func explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, sqlite3.NOTADB):
		return fmt.Errorf("it is no SQLite database, or is encrypted: %w", err)
	case errors.Is(err, sqlite3.CORRUPT):
		return fmt.Errorf("the file is damaged: %w", err)
	case errors.Is(err, sqlite3.FULL) || errors.Is(err, sqlite3.IOERR_WRITE):
		return pages.ScratchError(err)
	}
	return err
}

// Two stretches of a database's header.
const (
	journalKindOffset   = 18 // two bytes, each 1 for a rollback journal and 2 for a -wal file
	schemaVersionOffset = 40
)

func (f *File) fill(ctx context.Context, path string, schemaVersion uint32) error {
	if err := withDatabase(ctx, path, func(from *sqlite3.Conn) error { return backUp(from, f.Name()) }); err != nil {
		return err
	}
	_, journalErr := f.WriteAt([]byte{1, 1}, journalKindOffset)
	_, schemaErr := f.WriteAt(binary.BigEndian.AppendUint32(nil, schemaVersion), schemaVersionOffset)
	info, statErr := f.Stat()
	if err := errors.Join(journalErr, schemaErr, statErr); err != nil {
		return pages.ScratchError(err)
	}
	f.Size = info.Size()
	return withDatabase(ctx, f.Name(), func(copied *sqlite3.Conn) error {
		if err := checkIntegrity(copied); err != nil {
			return err
		}
		return checkUsable(copied)
	})
}

// withDatabase opens a file for reading. Its name is never taken for a URI.
func withDatabase(ctx context.Context, path string, use func(*sqlite3.Conn) error) error {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	conn, err := sqlite3.OpenFlags(absolute, sqlite3.OPEN_READONLY)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.SetInterrupt(ctx)
	if err := errors.Join(RegisterModules(conn), conn.Exec("PRAGMA busy_timeout=60000")); err != nil {
		return err
	}
	return use(conn)
}

func backUp(from *sqlite3.Conn, to string) error {
	// Inside a transaction, the backup does not start again whenever someone writes.
	if err := from.Exec("BEGIN; SELECT count(*) FROM sqlite_schema"); err != nil {
		return err
	}
	absolute, err := filepath.Abs(to)
	if err != nil {
		return err
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/"), RawQuery: "_pragma=journal_mode(off)&_pragma=synchronous(off)"}
	backup, err := from.BackupInit("main", address.String())
	if err != nil {
		return err
	}
	for done := false; !done && err == nil; {
		done, err = backup.Step(4096) // between steps it notices the end of the context
	}
	if closed := backup.Close(); err == nil {
		return closed
	}
	return err
}

func checkIntegrity(conn *sqlite3.Conn) error {
	verdict, err := firstText(conn, "PRAGMA integrity_check(1)")
	if err == nil && verdict != "ok" {
		return fmt.Errorf("%w: %s", sqlite3.CORRUPT, text.Excerpt(verdict))
	}
	return err
}

// checkUsable refuses a file that would be imported, and then fail in use.
func checkUsable(conn *sqlite3.Conn) error {
	// Asking for a virtual table's columns loads its module.
	_, err := firstText(conn, "SELECT count(*) FROM sqlite_schema AS s, pragma_table_info(s.name) WHERE s.type = 'table' AND s.rootpage = 0")
	if err != nil {
		return fmt.Errorf("it has a virtual table of another kind than FTS5 and R*Tree: %w", err)
	}
	// A connection that has read the database in one encoding cannot change to another.
	encoding, err := firstText(conn, "PRAGMA encoding")
	if err == nil && encoding != "UTF-8" {
		return fmt.Errorf("its text is in %s, and must be in UTF-8: load a dump of it instead", encoding)
	}
	return err
}

func firstText(conn *sqlite3.Conn, query string) (string, error) {
	statement, _, err := conn.Prepare(query)
	if err != nil {
		return "", err
	}
	defer statement.Close()
	if !statement.Step() {
		return "", statement.Err()
	}
	return statement.ColumnText(0), nil
}

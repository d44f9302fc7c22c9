package connection

import (
	"context"
	"database/sql/driver"
	"errors"
	"strings"
	"unicode"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/sql3util"
)

// statementKind says which state a statement needs.
type statementKind int

const (
	reads               statementKind = iota // the latest that is committed
	writes                                   // the turn to write
	controlsTransaction                      // none of its own: a deferred BEGIN, a COMMIT or a savepoint
	claimsNothing                            // none at all: a ROLLBACK, or the end of a query
)

// innerStatement is what SQLite's own driver prepares.
type innerStatement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
	driver.NamedValueChecker
	ReadOnly() bool
	Columns(dest ...any) error // any: a value of any of SQLite's five types
}

// compilation is a statement that is ready to run on one schema.
type compilation struct {
	inner            innerStatement
	kind             statementKind
	control          string // BEGIN, COMMIT or ROLLBACK, if it is one of those
	dropsForeignKeys bool   // it asks SQLite not to enforce them
	schemaEpoch      int64
}

var errOtherFile = errors.New("a replicated database has no other files, so ATTACH and VACUUM INTO are refused: use Export")

// authorize is told of each thing that a statement does, as that is compiled.
func (s *session) authorize(action sqlite3.AuthorizerActionCode, first, second, _, _ string) sqlite3.AuthorizerReturnCode {
	switch {
	case action == sqlite3.AUTH_ATTACH:
		// VACUUM attaches a temporary database with no name while it runs. In a statement that is
		// being prepared, no name means an expression, which could name any file.
		if first != ":memory:" && (first != "" || s.compiling != nil) {
			s.cause = errOtherFile
			return sqlite3.AUTH_DENY
		}
	case s.compiling == nil:
	case action == sqlite3.AUTH_TRANSACTION:
		s.compiling.kind = controlsTransaction
		s.compiling.control = first
	case action == sqlite3.AUTH_SAVEPOINT:
		s.compiling.kind = controlsTransaction
	case action == sqlite3.AUTH_PRAGMA && strings.EqualFold(first, "optimize"):
		s.compiling.kind = writes // which SQLite finds out only as it runs
	case action == sqlite3.AUTH_PRAGMA && strings.EqualFold(first, "foreign_keys"):
		enforced, _ := sql3util.ParseBool(second)
		s.compiling.dropsForeignKeys = second != "" && !enforced
	}
	return sqlite3.AUTH_OK
}

// compile prepares one statement on the state that is shown.
func (s *session) compile(ctx context.Context, text string) (*compilation, error) {
	c := &compilation{schemaEpoch: s.schemaEpoch}
	s.compiling = c
	defer func() { s.compiling = nil }()
	inner, err := s.inner.PrepareContext(ctx, text)
	if err != nil {
		return nil, err
	}
	c.inner = inner.(innerStatement)
	switch {
	case !c.inner.ReadOnly():
		c.kind = writes
	case c.control == "ROLLBACK":
		c.kind = claimsNothing
	}
	return c, nil
}

// onSchema runs work that needs only the schema, on this host's copy. If that fails, as for a
// table that is not there, the copy may only be behind, so it runs again on the latest state.
func (s *session) onSchema(ctx context.Context, work func() error) error {
	defer s.releaseView()
	return s.guard(ctx, func() error {
		if s.holdsView() {
			return work()
		}
		if err := s.viewCommitted(ctx, s.Node.ReadStale); err != nil {
			return err
		}
		// To prepare a statement can take reading the file, which in a transaction fixes its state.
		s.file.outdated = !s.Stale && !s.inner.Raw().GetAutocommit()
		err := work()
		s.file.outdated = false
		if err == nil || s.Stale || ctx.Err() != nil {
			return err
		}
		if err := s.viewCommitted(ctx, s.Node.Read); err != nil {
			return err
		}
		return work()
	})
}

// firstStatement splits a script. The statement is empty if only comments are left.
func (s *session) firstStatement(ctx context.Context, script string) (statement, rest string, err error) {
	if trimmed := strings.Trim(script, blank); trimmed == "" || isPlainlyOneStatement(trimmed) {
		return trimmed, "", nil
	}
	err = s.onSchema(ctx, func() error {
		// SQLite copies all the text that it is given, so it gets ever longer prefixes of a long
		// script. What it leaves of one shows that it has seen the statement's true end.
		for length := 256; ; length *= 4 {
			offered := script[:prefixLength(script, length)]
			prepared, tail, err := s.inner.Raw().Prepare(offered)
			_ = prepared.Close() // it has not run, so it cannot have failed
			if len(offered) < len(script) && (err != nil || tail == "") {
				continue
			}
			if prepared != nil {
				statement = offered[:len(offered)-len(tail)]
				rest = script[len(statement):]
			}
			return err
		}
	})
	return statement, rest, err
}

// isPlainlyOneStatement spares most statements a second compilation.
func isPlainlyOneStatement(trimmed string) bool {
	first := rune(trimmed[0])
	return first <= unicode.MaxASCII && unicode.IsLetter(first) && !strings.Contains(trimmed, ";")
}

// blank is what may lie between statements, beside comments.
const blank = " \t\r\n;"

// prefixLength returns the length of a script up to one byte past the first semicolon after length.
func prefixLength(script string, length int) int {
	if length >= len(script) {
		return len(script)
	}
	semicolon := strings.IndexByte(script[length:], ';')
	if semicolon < 0 {
		return len(script)
	}
	return min(length+semicolon+2, len(script))
}

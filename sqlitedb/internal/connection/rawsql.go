package connection

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// KeepValuesExact is part of [rawsql.Conn].
func (c *Conn) KeepValuesExact() { c.exact = true }

// ExecAsOneTransaction is part of [rawsql.Conn].
func (c *Conn) ExecAsOneTransaction(ctx context.Context, script string) (changes int64, err error) {
	before := c.inner.Raw().TotalChanges()
	left := script
	hasBegun := false // the script has said BEGIN, and not yet COMMIT
	err = c.eachStatement(ctx, script, func(s *statement, rest string) error {
		switch s.compiled.control {
		case "":
			if err := c.execAsPart(ctx, s, rest); err != nil {
				return err
			}
		case "ROLLBACK":
			return errors.New("the script says ROLLBACK, so nothing was committed")
		default:
			hasBegun = s.compiled.control == "BEGIN"
		}
		left = rest
		return nil
	})
	switch {
	case err != nil:
		done := script[:len(script)-len(strings.TrimLeft(left, blank))]
		err = fmt.Errorf("line %d: %w", 1+strings.Count(done, "\n"), err)
	case hasBegun:
		err = errors.New("the script has a BEGIN with no COMMIT, as one does that was cut short, so nothing was committed")
	case c.inTransaction():
		err = c.exec(ctx, "COMMIT")
	}
	if err != nil {
		return 0, errors.Join(err, c.rollBack())
	}
	return c.inner.Raw().TotalChanges() - before, nil
}

// execAsPart runs one statement of such a script. The transaction begins only with the first that
// writes, since a PRAGMA before it may do nothing inside one.
func (c *Conn) execAsPart(ctx context.Context, s *statement, rest string) error {
	if s.NumInput() != 0 {
		return errors.New("the statement has a parameter, and a script can give it no value")
	}
	if s.compiled.dropsForeignKeys {
		if enforced, err := c.inner.Raw().Config(sqlite3.DBCONFIG_ENABLE_FKEY); enforced || err != nil {
			return errors.New("PRAGMA foreign_keys=OFF does nothing once a script has begun to write: put it first")
		}
	}
	if s.compiled.kind != reads && !c.inTransaction() && !c.isVacuumAlone(ctx, s.text, rest) {
		if err := c.exec(ctx, "BEGIN IMMEDIATE"); err != nil {
			return err
		}
	}
	_, err := s.ExecContext(ctx, nil)
	return err
}

// isVacuumAlone finds the one write that cannot be inside a transaction, and is one by itself.
func (c *Conn) isVacuumAlone(ctx context.Context, statement, rest string) bool {
	if !strings.HasSuffix(strings.ToUpper(strings.Trim(statement, blank)), "VACUUM") {
		return false
	}
	next, _, err := c.firstStatement(ctx, rest)
	return next == "" && err == nil
}

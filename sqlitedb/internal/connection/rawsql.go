package connection

import (
	"context"
	"errors"
	"strings"
)

// ExecAsOneTransaction is part of [rawsql.Conn].
func (c *Conn) ExecAsOneTransaction(ctx context.Context, script string) (changes int64, err error) {
	before := c.inner.Raw().TotalChanges()
	err = c.eachStatement(ctx, script, func(s *statement, rest string) error {
		switch {
		case s.compiled.control == "ROLLBACK":
			return errors.New("the script says ROLLBACK, so nothing was committed")
		case s.compiled.control != "":
			return nil
		}
		// What comes first may be a PRAGMA that does nothing inside a transaction, and VACUUM cannot
		// run in one.
		isVacuumAlone := strings.Trim(rest, blank) == "" && strings.EqualFold(strings.Trim(s.text, blank), "VACUUM")
		if s.compiled.kind != reads && !isVacuumAlone && !c.inTransaction() {
			if err := c.exec(ctx, "BEGIN IMMEDIATE"); err != nil {
				return err
			}
		}
		_, err := s.ExecContext(ctx, nil)
		return err
	})
	if err == nil && c.inTransaction() {
		err = c.exec(ctx, "COMMIT")
	}
	if err != nil {
		return 0, errors.Join(err, c.rollBack())
	}
	return c.inner.Raw().TotalChanges() - before, nil
}

// KeepValuesExact is part of [rawsql.Conn].
func (c *Conn) KeepValuesExact() { c.exact = true }

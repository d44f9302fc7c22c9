package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	_ "modernc.org/sqlite" // the driver
)

var errStale = errors.New("the fence is stale: another writer has claimed the log")

const schema = `
CREATE TABLE IF NOT EXISTS writer  (id INTEGER PRIMARY KEY CHECK (id = 1), fence INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS commits (id INTEGER PRIMARY KEY, fence INTEGER NOT NULL, entry TEXT NOT NULL);
INSERT OR IGNORE INTO writer VALUES (1, 0);`

// commitLog is the protected resource. It keeps the highest fence that has claimed
// it, and takes commits under that fence only.
type commitLog struct{ *sql.DB }

func openCommitLog(path string) (commitLog, error) {
	// An immediate transaction takes the write lock first, so no claim can come
	// between its test of the fence and its commit. A process that is paused inside
	// one keeps the others waiting, lease or not, until it resumes or dies.
	db, err := sql.Open("sqlite", path+"?_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return commitLog{}, err
	}
	if _, err := db.Exec(schema); err != nil {
		return commitLog{}, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return commitLog{db}, nil
}

// fence returns the highest fence that has claimed the log.
func (l commitLog) fence(ctx context.Context) (fence int64, err error) {
	err = l.QueryRowContext(ctx, `SELECT fence FROM writer`).Scan(&fence)
	return fence, err
}

// claim shuts out every lower fence. It succeeds once at most for each fence.
func (l commitLog) claim(fence int64) error {
	result, err := l.Exec(`UPDATE writer SET fence = ?1 WHERE fence < ?1`, fence)
	if err != nil {
		return err
	}
	changed, err := result.RowsAffected()
	if err == nil && changed != 1 {
		return errStale
	}
	return err
}

// commit appends an entry, unless another fence has claimed the log.
func (l commitLog) commit(fence int64, entry string) error {
	tx, err := l.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after Commit

	var current bool
	if err := tx.QueryRow(`SELECT fence = ?1 FROM writer`, fence).Scan(&current); err != nil {
		return err
	}
	if !current {
		return errStale
	}
	if _, err := tx.Exec(`INSERT INTO commits (fence, entry) VALUES (?1, ?2)`, fence, entry); err != nil {
		return err
	}
	return tx.Commit()
}

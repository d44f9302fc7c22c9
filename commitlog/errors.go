package commitlog

import (
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/internal/failure"
)

// The sentinels, for [errors.Is].
var (
	// ErrFenced means that another writer has opened the log: stop writing.
	ErrFenced = errors.New("fenced")
	// ErrCompacted means that the entries asked for have been replaced by a snapshot:
	// load it with [Log.Snapshot] or [Log.OpenSnapshot], and read on after its index.
	ErrCompacted = errors.New("compacted")
	// ErrCorrupt means that a record of the log is damaged or missing. The error names it.
	ErrCorrupt = errors.New("corrupt")
)

func (l *Log) corruptSlot(number int64, problem string) error {
	return failure.Permanent(fmt.Errorf("%w: slot %d (%s) %s", ErrCorrupt, number, l.keys.Slot(number), problem))
}

// describe puts what was being done, and the log's name, in front of a failure.
func (l *Log) describe(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the log %q: %w", doing, l.name, err)
}

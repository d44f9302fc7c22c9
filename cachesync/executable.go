package cachesync

import (
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/internal/index"
)

// The executable bit is compared with the base as the bytes are, but on its own, and it lives
// in the entry alone. It has two values, so it cannot conflict.

// bitHasChanged reports whether the user has changed a file's bit since the last sync.
func (d *directory) bitHasChanged(executable bool, base state.Base) bool {
	return executable != base.Executable && d.tree.KeepsExecutableBit()
}

// bitToPull returns the bit that the file gets, or none if it keeps its own.
func (c *change) bitToPull(goal plan.Goal) index.Bit {
	bit := c.Entry.Executable.Or(c.base.Executable)
	if bit != c.base.Executable || (bit && !c.local.Exists()) || (goal == plan.Restore && c.Entry.Executable != index.NoBit) {
		return index.BitOf(bit)
	}
	return index.NoBit
}

// bitToPush returns the bit that the entry gets, or none if it keeps its own.
func (c *change) bitToPush() index.Bit {
	switch {
	case c.bitChanged && !c.heldBack && c.base.SHA256 == c.local.SHA256:
		return index.BitOf(c.local.IsExecutable())
	case c.base.Executable && c.Entry.Executable == index.NoBit: // a writer that knows no bit has dropped it
		return index.BitSet
	}
	return index.NoBit
}

// carryBitAlone deals with the bit of a file whose bytes stay where they are.
func (e *executor) carryBitAlone(c *change) error {
	if c.heldBack {
		return nil
	}
	if e.goal == plan.Push { // the commit does the rest
		if c.bitChanged && c.Object.Exists() && c.Entry.Executable.Or(false) != c.local.IsExecutable() {
			e.report.copied(c.Path, 0)
		}
		return nil
	}
	bit := c.bitToPull(e.goal)
	if executable := bit.Or(c.local.IsExecutable()); c.local.Exists() && executable != c.local.IsExecutable() && e.tree.KeepsExecutableBit() {
		if !e.options.DryRun {
			if err := e.tree.SetExecutable(c.Path, executable); err != nil {
				return onDisk(err)
			}
		}
		e.report.copied(c.Path, 0)
	}
	c.base.Executable = c.Entry.Executable.Or(c.base.Executable)
	return nil
}

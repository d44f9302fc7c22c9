// Package memdisk is a disk in memory that goes wrong as real ones do: it loses power and
// forgets what was not flushed, fills up, folds names, and has mounts that come and go.
//
// It has no symlinks and checks no permissions. It starts no goroutine, so it works inside
// testing/synctest.
package memdisk

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/internal/disk"
)

// ErrHalted is what every call gives once the disk has halted.
var ErrHalted = errors.New("the machine has stopped")

// Disk is a whole file system. Set its fields before it is used, or between uses.
type Disk struct {
	disk.FS

	// Fold, if set, gives the form in which two names that the disk takes for one are equal.
	Fold func(name string) string
	// Respell, if set, gives the spelling under which a new name is listed.
	Respell func(name string) string
	// Capacity, if positive, is how many bytes all files together may hold.
	Capacity int
	// NoLinks makes it a disk without hard links.
	NoLinks bool

	before atomic.Pointer[func(op, name string)]

	mu        sync.Mutex
	root      *node
	inodes    uint64
	clock     time.Time
	halted    bool
	countdown int // see HaltAt
}

// Before has hook called before each open and each read from now on, or nothing if it is nil. The
// hook may use the disk, and may be replaced while a watch does.
func (d *Disk) Before(hook func(op, name string)) { d.before.Store(&hook) }

func (d *Disk) callHook(op, name string) {
	if hook := d.before.Load(); hook != nil && *hook != nil {
		(*hook)(op, name)
	}
}

// New returns an empty disk.
func New() *Disk {
	d := &Disk{}
	d.root = d.newNode(fs.ModeDir|0o755, 1)
	d.FS = view{d, d.root}
	return d
}

// node is a file or a folder, as it is and as it was last flushed.
type node struct {
	disk.Details
	mode, flushedMode fs.FileMode
	created, modified time.Time

	data, flushedData       []byte
	entries, flushedEntries map[string]entry // by folded name

	mounted             *node
	locked, rangeLocked bool
}

type entry struct {
	name string
	*node
}

func (d *Disk) newNode(mode fs.FileMode, device uint64) *node {
	d.inodes++
	now := d.tick()
	n := &node{Details: disk.Details{Changed: now, Device: device, Inode: d.inodes}, mode: mode, flushedMode: mode, created: now, modified: now}
	if mode.IsDir() {
		n.entries = map[string]entry{}
	}
	return n
}

// tick returns the time, and never the same one twice.
func (d *Disk) tick() time.Time {
	if d.clock = d.clock.Add(time.Nanosecond); time.Now().After(d.clock) {
		d.clock = time.Now().Round(0)
	}
	return d.clock
}

// Halt makes every call fail from now on, as if the process had been killed.
func (d *Disk) Halt() { d.with(func() { d.halted = true }) }

// HaltAt halts the disk at the nth change or flush from now, before that takes effect.
func (d *Disk) HaltAt(n int) { d.with(func() { d.countdown = n }) }

// Resume undoes Halt and HaltAt, and reports whether the disk had halted.
func (d *Disk) Resume() (halted bool) {
	d.with(func() { halted, d.halted, d.countdown = d.halted, false, 0 })
	return halted
}

// Survival says, for one name or for one file's bytes, whether a change that was not
// flushed reached the disk anyway.
type Survival func(isName bool) bool

// CutPower forgets the changes that were not flushed, but for those that survive.
func (d *Disk) CutPower(survives Survival) { d.with(func() { d.settle(d.root, survives) }) }

// FlushAll makes everything durable, as time does.
func (d *Disk) FlushAll() { d.CutPower(func(bool) bool { return true }) }

func (d *Disk) settle(n *node, survives Survival) {
	if !slices.Equal(n.data, n.flushedData) && !survives(false) {
		n.data, n.Changed = slices.Clone(n.flushedData), d.tick()
	}
	if n.mode != n.flushedMode && !survives(false) {
		n.mode, n.Changed = n.flushedMode, d.tick()
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(n.entries)), maps.Keys(n.flushedEntries))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if was := n.flushedEntries[name]; n.entries[name] != was && !survives(true) {
			if n.entries[name] = was; was.node == nil {
				delete(n.entries, name)
			}
		}
		if inner := n.entries[name].node; inner != nil {
			d.settle(inner.visible(), survives)
		}
	}
	n.flush()
}

func (n *node) flush() {
	n.flushedMode, n.flushedData, n.flushedEntries = n.mode, slices.Clone(n.data), maps.Clone(n.entries)
}

// visible returns what is mounted on a folder, or else the node itself.
func (n *node) visible() *node {
	if n.mounted != nil {
		return n.mounted
	}
	return n
}

// Volume is a file system that can be mounted.
type Volume struct{ root *node }

// NewVolume returns an empty one.
func (d *Disk) NewVolume() (v Volume) {
	d.with(func() { v.root = d.newNode(fs.ModeDir|0o755, d.inodes+2) })
	return v
}

// Mount mounts a volume on a folder. The zero Volume unmounts.
func (d *Disk) Mount(folder string, v Volume) { d.at(folder, func(n *node) { n.mounted = v.root }) }

// Reboot gives every file system another device number.
func (d *Disk) Reboot() {
	d.with(func() { d.each(d.root, map[*node]bool{}, func(n *node) { n.Device += 1000 }) })
}

// Scribble changes a file's bytes and leaves its times alone, as a write through a memory map can.
func (d *Disk) Scribble(name, data string) { d.at(name, func(n *node) { n.data = []byte(data) }) }

// LockRange has another process take or drop a lock on some of a file.
func (d *Disk) LockRange(name string, locked bool) {
	d.at(name, func(n *node) { n.rangeLocked = locked })
}

// SetCapacity changes the capacity of a disk that is in use.
func (d *Disk) SetCapacity(bytes int) { d.with(func() { d.Capacity = bytes }) }

// Used returns how many bytes the files hold.
func (d *Disk) Used() (bytes int) {
	d.with(func() { bytes = d.used() })
	return bytes
}

func (d *Disk) used() (bytes int) {
	d.each(d.root, map[*node]bool{}, func(n *node) { bytes += len(n.data) })
	return bytes
}

func (d *Disk) each(n *node, seen map[*node]bool, visit func(*node)) {
	if n == nil || seen[n] {
		return
	}
	seen[n] = true
	visit(n)
	d.each(n.mounted, seen, visit)
	for _, inner := range n.entries {
		d.each(inner.node, seen, visit)
	}
}

func (d *Disk) with(work func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	work()
}

// at runs work on the node that has a name, and panics if there is none.
func (d *Disk) at(name string, work func(*node)) {
	d.with(func() {
		p, err := view{d, d.root}.find(name)
		if err != nil || p.entry().node == nil {
			panic("memdisk: there is no " + name)
		}
		work(p.entry().node)
	})
}

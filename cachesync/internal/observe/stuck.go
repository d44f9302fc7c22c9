package observe

import (
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/text"
)

// Memory is what the syncs of a watch keep, so as to do no work twice. The zero value is empty.
type Memory struct {
	index remote.Recollection
	// stuck has what the last pull, and the last push, could not carry over, by [paths.DatabaseOf].
	stuck map[plan.Goal]map[string]*stuckGroup
}

// How long stuck paths rest, unless something about them changes. It doubles with each failure.
const (
	firstRest   = 4 * time.Second
	longestRest = 15 * time.Minute
)

// stuckGroup is one path, or those of one database. They rest and wake together, since none of them
// can be carried over while another is held back.
type stuckGroup struct {
	paths map[string]stuckPath
	// circumstances are those after the last try. hasChanged says that others were found since.
	circumstances circumstances
	hasChanged    bool

	rest    time.Duration
	retryAt time.Time
}

type stuckPath struct {
	hold  plan.Hold
	local worktree.Local
}

// circumstances are what can be told for nothing of each file that a database could have.
type circumstances [4]struct {
	stamp       string
	isLocked    bool
	baseSHA256  string
	baseVersion controlplane.Version
	entry       index.Entry // only for a pull
}

func (o *Observation) circumstancesOf(database string) (found circumstances) {
	for i, file := range paths.DatabaseFiles(database) {
		base := o.State.Files.Of(file)
		found[i].stamp = o.Tree.StampOf(file)
		found[i].baseSHA256 = base.SHA256
		found[i].baseVersion = base.Version
		if o.Snapshot.Goal != plan.Pull {
			continue
		}
		found[i].isLocked = found[i].stamp != "" && o.Tree.IsLocked(file)
		if c := o.Snapshot.Change(file); c != nil {
			found[i].entry = c.Entry
		}
	}
	return found
}

// markResting marks the changes that are stuck just as they were, and are not due for another try.
func (o *Observation) markResting() {
	if o.Memory == nil {
		return
	}
	for name, group := range o.Memory.stuck[o.Snapshot.Goal] {
		group.hasChanged = group.hasChanged || group.circumstances != o.circumstancesOf(name)
		if group.hasChanged || !time.Now().Before(group.retryAt) {
			continue
		}
		for path, stuck := range group.paths {
			if c := o.Snapshot.Change(path); c != nil {
				c.StuckAs = stuck.hold
				c.Local = stuck.local
				c.LocalKnown = true
			}
		}
	}
}

// RememberStuck is given the holds of the paths that are to rest, once the plan has been applied.
func (o *Observation) RememberStuck(holds []plan.Hold) {
	goal := o.Snapshot.Goal
	before := o.Memory.stuck[goal]
	now := map[string]*stuckGroup{}
	for name, group := range before {
		for path := range group.paths {
			c := o.Snapshot.Change(path)
			if o.Snapshot.Conflicted[path] || (c != nil && c.IsResting()) { // it was not tried
				now[name] = group
			}
		}
	}
	for _, hold := range holds {
		c := o.Snapshot.Change(hold.Path)
		if c.IsResting() || !worktree.IsUnwritten(c.Local.Stamp, o.Tree.StampOf(c.Path)) { // or too new for its stamp to tell
			continue
		}
		name := paths.DatabaseOf(c.Path)
		if now[name] == nil {
			now[name] = o.beginRest(name, before[name])
		}
		now[name].paths[c.Path] = stuckPath{hold, c.Local}
	}
	if o.Memory.stuck == nil {
		o.Memory.stuck = map[plan.Goal]map[string]*stuckGroup{}
	}
	o.Memory.stuck[goal] = now
}

// beginRest is given the group as it was before this try, or nil.
func (o *Observation) beginRest(name string, before *stuckGroup) *stuckGroup {
	rest := firstRest
	if before != nil && !before.hasChanged {
		rest = min(2*before.rest, longestRest)
	}
	o.Log.Info("stuck until it changes, or until the next try", "by", o.Snapshot.Goal.Call(), "path", text.Printable(name), "in", rest)
	return &stuckGroup{paths: map[string]stuckPath{}, circumstances: o.circumstancesOf(name), rest: rest, retryAt: time.Now().Add(rest)}
}

// WakeForPush gives each path that a push is stuck on another try. A push cannot tell for nothing that
// the bucket has changed, so call this when a pull has fewer things left to carry over than before.
func (m *Memory) WakeForPush() { delete(m.stuck, plan.Push) }

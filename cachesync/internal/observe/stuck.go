package observe

import (
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/text"
)

// Memory is what the syncs of a watch keep, so as to do no work twice. The zero value is empty.
type Memory struct {
	index remote.Recollection
	// stuck has the paths that the last pull, and the last push, could not carry over.
	stuck map[plan.Goal]map[string]stuckPath
}

// restAfterFailure is how long a stuck path rests, unless something about it changes.
var restAfterFailure = pace.Backoff{First: 4 * time.Second, Most: 15 * time.Minute}

type stuckPath struct {
	hold          plan.Hold
	local         worktree.Local
	circumstances circumstances
	failures      int
	retryAt       time.Time
}

// circumstances are what can be told of a path for nothing. They take in each file that would
// belong to the same database.
type circumstances [4]struct {
	stamp       string
	isLocked    bool
	baseSHA256  string
	baseVersion controlplane.Version
	entry       index.Entry // only for a pull
}

func (o *Observation) circumstancesOf(path string) (found circumstances) {
	for i, file := range paths.DatabaseFiles(paths.DatabaseOf(path)) {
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
	for path, stuck := range o.Memory.stuck[o.Snapshot.Goal] {
		c := o.Snapshot.Change(path)
		if c != nil && time.Now().Before(stuck.retryAt) && stuck.circumstances == o.circumstancesOf(path) {
			c.StuckAs = stuck.hold
			c.Local = stuck.local
			c.LocalKnown = true
		}
	}
}

// RememberStuck is given the holds of the paths that are to rest, once the plan has been applied.
func (o *Observation) RememberStuck(holds []plan.Hold) {
	goal := o.Snapshot.Goal
	before := o.Memory.stuck[goal]
	now := map[string]stuckPath{}
	for path, stuck := range before {
		if o.Snapshot.Conflicted[path] { // the other direction met it first this time
			now[path] = stuck
		}
	}
	for _, hold := range holds {
		c := o.Snapshot.Change(hold.Path)
		if c.IsResting() {
			now[c.Path] = before[c.Path]
			continue
		}
		stuck := stuckPath{hold: hold, local: c.Local, circumstances: o.circumstancesOf(c.Path)}
		if c.Local.Stamp != o.Tree.StampOf(c.Path) { // it has changed since it was read, or was too new for its stamp to tell
			continue
		}
		if earlier := before[c.Path]; earlier.circumstances == stuck.circumstances {
			stuck.failures = earlier.failures
		}
		rest := restAfterFailure.Delay(stuck.failures)
		o.Log.Info("stuck until it changes, or until the next try", "by", goal.Call(), "path", text.Printable(c.Path), "in", rest.Round(time.Second))
		stuck.retryAt = time.Now().Add(rest)
		stuck.failures++
		now[c.Path] = stuck
	}
	if o.Memory.stuck == nil {
		o.Memory.stuck = map[plan.Goal]map[string]stuckPath{}
	}
	o.Memory.stuck[goal] = now
}

// WakeForPush gives each path that a push is stuck on another try. A push cannot tell for nothing that
// the bucket has changed, so call this when a pull has fewer things left to carry over than before.
func (m *Memory) WakeForPush() { delete(m.stuck, plan.Push) }

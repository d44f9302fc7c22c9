package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/folders"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/marker"
	"github.com/bucketplane/bucketplane/internal/text"
)

// survey holds the checks of what the datastore contains. They only read.
type survey struct {
	datastore *controlplane.Datastore
	folders   []folders.Folder // the root, then each that could be a namespace; nil if they could not be listed
}

const upgradeClients = "Upgrade every swamp extension that uses this bucket to 2026.10.15.2 or later."

func (s *survey) format(ctx context.Context) Finding {
	m, found, err := marker.Read(ctx, s.datastore.Root())
	switch {
	case errors.Is(err, marker.ErrGarbled):
		return Finding{Result: Warning, Detail: "pull and push refuse: " + err.Error(),
			Next: "Look at it with get " + layout.Marker + ", then restore it with put --force."}
	case err != nil:
		return trouble(Warning, "pull and push cannot read the format marker", err)
	case !found:
		return ok("format 2 (no marker): files can be synced")
	case m.AllowsSync():
		return ok(fmt.Sprintf("format %d: files can be synced", m.Format))
	}
	return ok(fmt.Sprintf("format %d: pull and push refuse", m.Format))
}

func (s *survey) legacyIndexes(ctx context.Context) Finding {
	var err error
	if s.folders, err = folders.All(ctx, s.datastore.Objects()); err != nil {
		return trouble(Warning, "the namespaces cannot be listed", err)
	}
	if upgraded := s.names(func(f folders.Folder) bool { return f.Legacy }); len(upgraded) > 0 {
		return Finding{Result: Warning, Next: upgradeClients,
			Detail: "an old client's push would move the lease into a namespace with a legacy index: " + text.Some(upgraded)}
	}
	if s.folders[0].Legacy {
		return ok("only at the root, where one moves no lease")
	}
	return ok("none")
}

func (s *survey) namespaces(context.Context) Finding {
	if s.folders == nil {
		return skipped("the namespaces cannot be listed")
	}
	if unregistered := s.names(func(f folders.Folder) bool { return (f.Legacy || f.Sharded) && !f.Registered }); len(unregistered) > 0 {
		return Finding{Result: Warning,
			Detail: "this matters only if you use swamp, which may take the files of unregistered namespaces for its own: " + text.Some(unregistered),
			Next:   "Without swamp, do nothing. If swamp shares this datastore, register each there, which writes its " + layout.Registration + "."}
	}
	if registered := s.names(func(f folders.Folder) bool { return f.Registered }); len(registered) > 0 {
		return ok("all registered: " + text.Some(registered))
	}
	return ok("none")
}

// names returns the namespaces that match.
func (s *survey) names(match func(folders.Folder) bool) (names []string) {
	for _, f := range s.folders[1:] {
		if match(f) {
			names = append(names, f.Name)
		}
	}
	return names
}

// movedLeases fails only if the root has started counting again, up to the moved
// fences. A root with no fence is safe: an acquire then looks for them itself.
func (s *survey) movedLeases(ctx context.Context) Finding {
	const cost = "lease records that an old client moved cannot be looked for"
	moved, err := s.datastore.Root().FindMovedLeases(ctx)
	switch {
	case len(moved) == 0 && err != nil:
		return trouble(Warning, cost, err)
	case len(moved) == 0:
		return ok("none")
	}
	var names []string
	var there int64
	for _, m := range moved {
		names = append(names, m.Namespace)
		there = max(there, highestFence(layout.WriterLease, slices.Collect(maps.Keys(m.Records))))
	}
	keys, err := s.datastore.Root().List(ctx, layout.Writer)
	if err != nil {
		return trouble(Warning, cost, err)
	}

	f := Finding{Result: Warning, Detail: "an old client moved lease records into " + text.Some(names)}
	if there > 0 {
		f.Detail += fmt.Sprintf(", up to fence %d", there)
	}
	here := highestFence(layout.WriterLease, keys)
	ahead := here > there
	if here == there {
		repeated, err := s.takenTwice(ctx, moved, here)
		if err != nil {
			return trouble(Warning, cost, err)
		}
		ahead = !repeated
	}
	switch {
	case ahead:
		f.Next = " Then remove the moved writer/ records with rm --force --namespace."
	case here == 0:
		f.Next = " Then take the lease once with lease run, which goes on above that fence."
	default:
		f.Result = Failed
		f.Detail += fmt.Sprintf("; the root has started again and is at %d, so fences are being granted twice", here)
		f.Next = fmt.Sprintf(" Then stop every writer, and take the lease once with lease run --floor %d.", there)
	}
	f.Next = upgradeClients + f.Next
	return f
}

// takenTwice reports whether a fence has one record at the root and another in a namespace.
func (s *survey) takenTwice(ctx context.Context, moved []controlplane.MovedLease, fence int64) (bool, error) {
	key := layout.WriterLease.Key(layout.Fence, fence)
	ours, err := s.datastore.Root().Get(ctx, key)
	if errors.Is(err, controlplane.ErrNotFound) {
		return false, nil
	}
	return slices.ContainsFunc(moved, func(m controlplane.MovedLease) bool {
		theirs, ok := m.Records[key]
		return ok && !bytes.Equal(ours, theirs)
	}), err
}

func highestFence(folder layout.LeaseFolder, keys []string) (highest int64) {
	for _, key := range keys {
		if kind, fence, ok := folder.Parse(key); ok && kind != layout.Wanted {
			highest = max(highest, fence)
		}
	}
	return highest
}

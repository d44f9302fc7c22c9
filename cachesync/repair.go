package cachesync

import (
	"context"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/session"
)

// RepairOptions tune [Service.Repair].
type RepairOptions struct {
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
}

// RepairResult says what a repair did, or on a dry run would do. Paths are sorted.
type RepairResult struct {
	// Uploaded had lost their objects, or had them overwritten, and were put back.
	Uploaded []string
	// Indexed had objects that the index did not describe, and were given entries.
	Indexed []string
	// Rebuilt are the index's own keys that were missing, such as a shard's.
	Rebuilt []string
	// Warnings give no error.
	Warnings []Problem
	// Failures could not be mended from this directory.
	Failures []Problem
}

// Repair puts back the objects, entries and shards that the bucket has lost and this directory
// has, and gives an entry to each object that lacks one. It uploads a file only if that holds
// the very bytes that were lost, so it never reverts a peer's push. It deletes nothing and
// changes no local file. An object that it replaces goes to the directory's trash.
//
// If it finds what may be a push under way, it waits 10 s, and mends only what is still the same.
//
// What it cannot mend is a failure that matches [ErrNeedsRepair]: another directory may have it.
func (s *Service) Repair(ctx context.Context, o RepairOptions) (RepairResult, error) {
	done, err := s.runner.OneWay(ctx, plan.Repair, session.Task{DryRun: o.DryRun})
	r := resultOf(done)
	return RepairResult{Uploaded: r.Copied, Indexed: done.Indexed, Rebuilt: done.Rebuilt, Warnings: r.Warnings, Failures: r.Failures}, err
}

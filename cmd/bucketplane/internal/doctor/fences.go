package doctor

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/bucketplane/bucketplane/internal/fences"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
)

// fencesLeft fails if any lease has run out of fences, or is about to.
func (s *survey) fencesLeft(ctx context.Context) Finding {
	nearTheEnd := map[string]bool{} // by the lease's folder
	for _, prefix := range []string{layout.Writer, layout.Leases} {
		keys, err := s.datastore.Root().List(ctx, prefix)
		if err != nil {
			return trouble(Warning, "the leases' fences cannot be seen", err)
		}
		for _, key := range keys {
			folder, _ := path.Split(key)
			kind, fence, isRecord := layout.LeaseFolder(folder).Parse(key)
			if isRecord && kind != layout.Wanted && fences.NearTheEnd(fence) {
				nearTheEnd[folder] = true
			}
		}
	}
	if len(nearTheEnd) == 0 {
		return ok("no lease is near the largest fence")
	}
	return Finding{
		Result: Failed,
		Detail: fmt.Sprintf("a lease is at the largest fence, %d, or within a million of it, and no grant can follow that one: %s",
			int64(layout.MaxFence), text.Some(slices.Sorted(maps.Keys(nearTheEnd)))),
		Next: fences.Remedy + " Once nothing uses the old lease, remove its records with rm --force.",
	}
}

package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/private"
)

// movedRecords finds the logs, done periods and named leases that an old client has carried into
// a namespace. Without them a log looks empty, a job runs again, and fences repeat.
func (s *survey) movedRecords(ctx context.Context) Finding {
	const cost = "logs, jobs and named leases that an old client moved cannot be looked for"
	found, searchErr := private.FindMoved(ctx, s.datastore.Root(), layout.Own, private.KeysOnly)
	result := Warning
	var details, steps []string
	for _, m := range found {
		keys := slices.Sorted(maps.Keys(m.Records))
		var names []string
		for _, name := range owners(layout.Logs, keys) {
			names = append(names, "the log "+name)
		}
		for _, name := range owners(layout.Done, keys) {
			names = append(names, "the done periods of "+name)
		}
		if len(names) > 0 {
			result = Failed
			steps = append(steps, "Stop their writers, and run migrate --back --namespace "+m.Namespace+".")
		}

		for _, name := range owners(layout.Leases, keys) {
			folder := layout.LeaseNamed(name)
			atRoot, err := s.datastore.Root().List(ctx, string(folder))
			if err != nil {
				return trouble(Warning, cost, err)
			}
			names = append(names, "the lease "+name)
			if there := highestFence(folder, keys); highestFence(folder, atRoot) <= there {
				result = Failed
				steps = append(steps, fmt.Sprintf("Take the lease once with lease run --name %s --floor %d.", name, there))
			} else {
				steps = append(steps, fmt.Sprintf("Remove the records under %s with rm --force --namespace %s.", folder, m.Namespace))
			}
		}
		if len(names) > 0 {
			details = append(details, strings.Join(names, ", ")+" into "+m.Namespace)
		}
	}

	switch {
	case len(details) > 0:
		return Finding{Result: result, Detail: "an old client moved " + strings.Join(details, "; "),
			Next: upgradeClients + " " + strings.Join(steps, " ") + " But if such a folder is a datastore of its own, do none of this: move it out of this one's prefix."}
	case searchErr != nil:
		return trouble(Warning, cost, searchErr)
	}
	return ok("none")
}

// owners returns the names of the logs, the leases or the jobs that sorted keys belong to.
func owners(kind string, keys []string) (names []string) {
	for _, key := range keys {
		if name, ok := layout.OwnerOf(kind, key); ok {
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

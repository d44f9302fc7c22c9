package cachesync

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/internal/index"
)

// surveyed is a whole namespace, with its index held against its objects.
type surveyed struct {
	remote.Survey
	index *remote.Index
	// damaged are the paths that are not sound, with their entries and their objects.
	damaged []*change
}

// survey reads the index before it lists the objects. A push writes them in the other order,
// so a file that is being added never seems to have lost its object.
func survey(ctx context.Context, s *session) (*surveyed, error) {
	s.log.DebugContext(ctx, "comparing the index with the objects")
	x, whole, err := s.bucket.OpenDamaged(ctx, s.lastSeen())
	if err != nil {
		return nil, err
	}
	versions, err := s.bucket.ListFiles(ctx)
	if err != nil {
		return nil, err
	}
	entries := entriesOf(whole.News)
	foreign, err := s.bucket.ForeignFolders(ctx, maps.Keys(entries))
	if err != nil {
		return nil, err
	}
	all := slices.Concat(slices.Collect(maps.Keys(entries)), slices.Collect(maps.Keys(versions)), slices.Collect(maps.Keys(s.state.Files)))
	slices.Sort(all)

	var suspects []*change
	for _, path := range slices.Compact(all) {
		c := newChange(s.state, path)
		if c.Entry = entries[path].Entry; c.Entry.Exists() && x.Kind() == index.KindSharded {
			c.Shard = entries[path].shard
		}
		asLastSynced := c.base.Version != "" && c.base.Version == versions[path] && c.base.AgreesWith(c.Entry)
		outOfReach := whole.IsUnusable(c.Shard) || foreign[paths.TopFolder(path)] || path == index.CatalogExport || s.bucket.CheckPath(path) != nil
		if !asLastSynced && !outOfReach {
			suspects = append(suspects, c)
		}
	}
	e := newExecutor(s, plan.Pull)
	err = e.eachChange(ctx, suspects, func(ctx context.Context, c *change) error {
		if err := e.look(ctx, c); err != nil {
			_, err = e.handle(ctx, c, err)
			return err
		}
		return nil
	})
	found := &surveyed{Survey: whole, index: x}
	found.damaged, _ = split(suspects, func(c *change) bool { return c.objectKnown && plan.Diagnose(found.findings(c)) != plan.Sound })
	return found, err
}

// findings returns a path as package plan takes it.
func (found *surveyed) findings(c *change) plan.Findings {
	return plan.Findings{
		Base: plan.Holding(c.base.SHA256), Local: plan.Holding(c.local.SHA256), Entry: c.entrySide(), Object: plan.Holding(c.Object.SHA256),
		Match:          c.Entry.Exists() && c.Object.Exists() && c.Object.Fits(c.Entry),
		ObjectIsAnEdit: c.Object.SelfHashed || index.SwampEditsUnindexed(c.Path),
		ShardIsLost:    found.IsLost(c.Shard),
	}
}

var explanations = map[plan.Damage]error{
	plan.NoObject:    errors.New("it has an index entry and no object"),
	plan.NoEntry:     errors.New("it has an object and no index entry"),
	plan.EntryBehind: errors.New("its object is another pushed version than its entry says: a push did not finish, or an older version was put back"),
	plan.Overwritten: errors.New("its object was overwritten, and not by a sync"),
	plan.BothLost:    errors.New("its index entry went with its shard, and it has no object"),
}

func (found *surveyed) damage() (problems []Problem) {
	for key, err := range found.Damage {
		problems = append(problems, Problem{key, err})
	}
	for _, c := range found.damaged {
		problems = append(problems, Problem{c.Path, explanations[plan.Diagnose(found.findings(c))]})
	}
	return distinctProblems(problems, nil)
}

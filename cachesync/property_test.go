package cachesync_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// model is what the users believe. Every edit writes a text of its own, and the only
// way to be rid of one is for a user who has it in front of them to replace it, or to
// force a sync after being told of the conflict.
type model struct {
	site   *rig.Site
	caches []*cache
	alive  map[string]string // each text that nobody chose to give up, and its path
	edits  int
}

var modelPaths = []string{"top", "logs/a", "logs/b", "other/c"}

func TestNoEditIsLostWithoutAConflictAndCachesConverge(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, func(r *rapid.T) {
		m := &model{site: rig.New(t, rig.Memory), alive: map[string]string{}}
		if rapid.IntRange(0, 3).Draw(r, "legacy") == 0 {
			m.site.Upgrade(t, "infra")
		}
		for range 3 {
			m.caches = append(m.caches, newCache(t, m.site))
		}
		r.Repeat(map[string]func(*rapid.T){
			"edit": m.edit, "edit again": m.edit, "delete": m.delete, "sync": m.sync, "sync again": m.sync, "crash": m.crash,
			"": m.nothingIsLost,
		})
		m.converge(r)
	})
}

func (m *model) pick(r *rapid.T) (*cache, string) {
	return m.caches[rapid.IntRange(0, 2).Draw(r, "cache")], rapid.SampledFrom(modelPaths).Draw(r, "path")
}

func (m *model) edit(r *rapid.T) {
	c, path := m.pick(r)
	delete(m.alive, c.files()[path])
	m.edits++
	text := fmt.Sprintf("edit %03d", m.edits)
	c.write(files{path: text})
	m.alive[text] = path
}

func (m *model) delete(r *rapid.T) {
	c, path := m.pick(r)
	delete(m.alive, c.files()[path])
	c.remove(path)
}

type syncFunc = func(*cachesync.Service, context.Context, cachesync.Options) (cachesync.Result, error)

func direction(r *rapid.T) (work syncFunc, pushes bool) {
	if rapid.Bool().Draw(r, "push") {
		return (*cachesync.Service).Push, true
	}
	return (*cachesync.Service).Pull, false
}

func (m *model) sync(r *rapid.T) {
	c, _ := m.pick(r)
	work, pushes := direction(r)
	m.run(r, c, work, pushes, rapid.Bool().Draw(r, "force on a conflict"))
}

// run syncs, and gives up the losing side of each reported conflict if told to force.
func (m *model) run(r *rapid.T, c *cache, work syncFunc, pushes, force bool) {
	result, err := work(c.Service, c.t.Context(), plainly)
	require.Equal(r, len(result.Conflicts) > 0, errors.Is(err, controlplane.ErrConflict))
	if len(result.Conflicts) == 0 {
		require.NoError(r, err)
	} else if force {
		for _, path := range result.Conflicts {
			if pushes {
				delete(m.alive, m.site.Contents(c.t)["infra/"+path])
			} else {
				delete(m.alive, c.files()[path])
			}
		}
		_, err := work(c.Service, c.t.Context(), forced)
		require.NoError(r, err)
	}
}

func (m *model) crash(r *rapid.T) {
	c, _ := m.pick(r)
	work, _ := direction(r)
	_, _ = crash{rapid.IntRange(3, 16).Draw(r, "request"), rapid.Bool().Draw(r, "applied")}.during(c, m.site.Open(c.t), work)
	if _, held := m.site.Contents(c.t)["infra/.datastore.lock"]; held {
		m.site.Remove(c.t, "infra/.datastore.lock") // as time would
	}
}

func (m *model) nothingIsLost(r *rapid.T) {
	bucket := m.site.Contents(m.caches[0].t)
	for text, path := range m.alive {
		require.True(r, bucket["infra/"+path] == text || slices.ContainsFunc(m.caches, func(c *cache) bool {
			data, _ := os.ReadFile(c.path(path))
			return string(data) == text
		}), "an edit was lost: %q of %s is nowhere", text, path)
	}
}

func (m *model) converge(r *rapid.T) {
	for _, c := range m.caches {
		m.run(r, c, (*cachesync.Service).Push, true, true)
	}
	want := files{}
	for key, data := range m.site.Contents(m.caches[0].t) {
		if path := strings.TrimPrefix(key, "infra/"); slices.Contains(modelPaths, path) {
			want[path] = data
		}
	}
	for text, path := range m.alive {
		require.Equal(r, text, want[path], "an edit was lost")
	}
	for _, c := range append(m.caches, newCache(m.caches[0].t, m.site)) {
		result, err := c.Pull(c.t.Context(), plainly)
		require.NoError(r, err)
		require.Empty(r, result.Warnings)
		require.Equal(r, want, c.files())
	}
}

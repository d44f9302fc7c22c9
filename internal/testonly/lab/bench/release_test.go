//go:build bench

package bench

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// benchRelease has today's command and the second release's do the same work in turns.
func benchRelease(t *testing.T) {
	released := rig.SecondRelease(t)
	tools := []syncer{ourCommand(t), {tool: "release", run: func(ctx context.Context, direction task, s *rig.Site, dir string) error {
		return runTool(ctx, released, []string{"--datastore", s.URL(), "--namespace", namespace, string(direction), dir})
	}}}
	files := tree{files: 2000, perFolder: 100}
	works := []struct {
		pushed, pulled string
		change         func(dir string)
	}{
		{"First push", "Cold pull", func(string) {}},
		{"Push, nothing changed", "Pull, nothing changed", func(string) {}},
		{"Push one file", "Pull one file", func(dir string) { files.edit(t, dir, 379, 1) }},
		{"Push 200 files", "Pull 200 files", func(dir string) {
			for i := range 200 {
				files.edit(t, dir, 10*i, 2)
			}
		}},
		{"Push a renamed folder", "Pull a renamed folder", func(dir string) {
			folder := filepath.Dir(files.path(dir, 0))
			require.NoError(t, os.Rename(folder, folder+"-renamed"))
		}},
		{"Push a deleted folder", "Pull a deleted folder", func(dir string) { require.NoError(t, os.RemoveAll(filepath.Dir(files.path(dir, 100)))) }},
	}

	samples := map[string]contest{}
	for _, work := range works {
		samples[work.pushed], samples[work.pulled] = contest{}, contest{}
	}
	for round := range *syncRounds {
		var pairs []pair
		for _, tool := range tools {
			pairs = append(pairs, pair{wireTo(t, newMinIO(t)), tool, files.create(t), t.TempDir()})
		}
		for _, work := range works {
			for i := range turns(round, len(pairs)) {
				work.change(pairs[i].from)
				samples[work.pushed][i] = append(samples[work.pushed][i], pairs[i].time(t, pushing))
				samples[work.pulled][i] = append(samples[work.pulled][i], pairs[i].time(t, pulling))
			}
		}
		files.requireFile(t, pairs[ours].to, 1990, 2)
		require.NoFileExists(t, files.path(pairs[ours].to, 100))
	}

	table := newTable("2,000 files of 1 KiB beside the second release, on MinIO at 20 ms: time (requests)",
		"Work", "Now", "The release", "Processor time: now, the release", "Times as long", "Target", "Met")
	for _, work := range works {
		for _, name := range []string{work.pushed, work.pulled} {
			now, then := typical(samples[name][ours]), typical(samples[name][ours+1])
			slowdown := ratio(now.elapsed, then.elapsed)
			table.add(name, now.timed(), then.timed(), duration(now.processor)+", "+duration(then.processor), times(slowdown), "≤ 1.1×", verdict(slowdown <= 1.1))
		}
	}
	table.print()
}

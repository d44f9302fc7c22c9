//go:build bench

package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

var syncRounds = flag.Int("sync-rounds", 5, "how often each tool syncs the small files")

// contest is the samples of one piece of work, for each of the syncers.
type contest map[int][]sample

// best returns the typical sample of a tool's quickest settings, and whether it took part.
func (c contest) best(tools []syncer, name string) (best sample, settings string, found bool) {
	for i, tool := range tools {
		if tool.tool == name && (!found || typical(c[i]).elapsed < best.elapsed) {
			best, settings, found = typical(c[i]), tool.settings, true
		}
	}
	return best, settings, found
}

func newSyncTable(files tree, where string) *table {
	title := fmt.Sprintf("%s files of 1 KiB in %d folders, %s: time (requests)", count(files.files), files.files/files.perFolder, where)
	return newTable(title, "Work", "bucketplane", "rclone", "s5cmd", "The faster peer's settings", "Processor time: ours, that peer's", "Times as fast", "Target", "Met")
}

// row judges our sample, and how many times as fast as the faster peer that is.
func (c contest) row(tools []syncer, work, target string, met func(our sample, speedup float64) bool) []string {
	our := typical(c[ours])
	cells, fastest, settings := []string{work, our.timed()}, sample{elapsed: time.Hour}, ""
	for _, name := range []string{"rclone", "s5cmd"} {
		best, bestSettings, found := c.best(tools, name)
		if cells = append(cells, none); found {
			cells[len(cells)-1] = best.timed()
		}
		if found && best.elapsed < fastest.elapsed {
			fastest, settings = best, "`"+bestSettings+"`"
		}
	}
	speedup, judged := ratio(fastest.elapsed, our.elapsed), none
	if met != nil {
		judged = verdict(met(our, speedup))
	}
	return append(cells, settings, duration(our.processor)+", "+duration(fastest.processor), times(speedup), target, judged)
}

func timesAsFast(least float64) func(sample, float64) bool {
	return func(_ sample, speedup float64) bool { return speedup >= least }
}

func within(requests, roundTrips int) func(sample, float64) bool {
	return func(our sample, _ float64) bool { return our.requests <= requests && our.roundTrips <= roundTrips }
}

// changeOne edits a file, and measures its way to the other directory.
func (p pair) changeOne(t *testing.T, files tree, edition int) (push, pull sample) {
	file := edition * 379 % files.files // another folder each time
	files.edit(t, p.from, file, edition)
	push, pull = p.time(t, pushing), p.time(t, pulling)
	files.requireFile(t, p.to, file, edition)
	return push, pull
}

func newGCSSite(t *testing.T) *rig.Site { return rig.New(t, rig.GCS) }

func benchSync(t *testing.T) {
	t.Run("near", func(t *testing.T) { raceWithSmallFiles(t, "MinIO", newMinIO, tree{files: 1000, perFolder: 20}, delay) })
	t.Run("far", func(t *testing.T) {
		raceWithSmallFiles(t, "MinIO", newMinIO, tree{files: 5000, perFolder: 100}, 5*delay)
	})
	t.Run("gcs", func(t *testing.T) {
		raceWithSmallFiles(t, "fake-gcs-server", newGCSSite, tree{files: 1000, perFolder: 20}, delay)
	})
}

func raceWithSmallFiles(t *testing.T, service string, newSite func(*testing.T) *rig.Site, files tree, distance time.Duration) {
	tools := syncers(t, newSite(t).Kind)
	if distance > delay { // only the most requests at once can be quickest there
		tools = slices.DeleteFunc(tools, func(s syncer) bool { return strings.Contains(s.settings, "64") })
	}
	firstPush, coldPull, idlePush, idlePull, onePush, onePull := contest{}, contest{}, contest{}, contest{}, contest{}, contest{}
	for round := range *syncRounds {
		for i := range turns(round, len(tools)) {
			p := pair{wireTo(t, newSite(t)), tools[i], files.create(t), t.TempDir()}
			p.delay = distance
			firstPush[i], coldPull[i] = append(firstPush[i], p.time(t, pushing)), append(coldPull[i], p.time(t, pulling))
			files.requireCopy(t, p.to)
			if distance == delay {
				idlePush[i], idlePull[i] = append(idlePush[i], p.time(t, pushing)), append(idlePull[i], p.time(t, pulling))
				push, pull := p.changeOne(t, files, round+1)
				onePush[i], onePull[i] = append(onePush[i], push), append(onePull[i], pull)
			}
		}
	}

	table := newSyncTable(files, fmt.Sprintf("on %s at %d ms", service, distance.Milliseconds()))
	table.add(firstPush.row(tools, "First push", "≥ 0.9×", timesAsFast(0.9))...)
	table.add(coldPull.row(tools, "Cold pull", "≥ 0.9×", timesAsFast(0.9))...)
	if distance == delay {
		table.add(idlePush.row(tools, "Push, nothing changed", "0 requests", within(0, 0))...)
		table.add(idlePull.row(tools, "Pull, nothing changed", "≤ 3 requests, 1 round trip", within(3, 1))...)
		table.add(onePush.row(tools, "Push one file", "≤ 7 requests, 4 round trips", within(7, 4))...)
		table.add(onePull.row(tools, "Pull one file", "≤ 5 requests", within(5, 5))...)
	}
	table.print()
}

func benchChange(t *testing.T) {
	files := tree{files: 10_000, perFolder: 100}
	tools := syncers(t, rig.S3)
	var pairs []pair
	for i, tool := range tools {
		if i > 0 && tool.tool == tools[i-1].tool { // the peers keep no state, so their settings can share the files
			pairs = append(pairs, pairs[i-1])
			pairs[i].syncer = tool
			continue
		}
		pairs = append(pairs, pair{wireTo(t, newMinIO(t)), tool, files.create(t), files.create(t)})
		pairs[i].load(t, pushing)
		pairs[i].load(t, pulling)
	}

	pushes, pulls, both := contest{}, contest{}, contest{}
	for round := range *syncRounds {
		for i := range turns(round, len(pairs)) {
			push, pull := pairs[i].changeOne(t, files, 1+round*len(pairs)+i)
			pushes[i], pulls[i], both[i] = append(pushes[i], push), append(pulls[i], pull), append(both[i], push.plus(pull))
		}
	}
	table := newSyncTable(files, "on MinIO at 20 ms")
	table.add(pushes.row(tools, "Push one file", none, nil)...)
	table.add(pulls.row(tools, "Pull one file", none, nil)...)
	table.add(both.row(tools, "Both", "≥ 8×", timesAsFast(8))...)
	table.print()
}

// benchLargeTree compares the pull of one change among ten times as many files.
func benchLargeTree(t *testing.T) {
	tool := ourCommand(t)
	var pairs [2]pair
	var trees [2]tree
	for size := range sizes {
		trees[size] = tree{files: sizes[size], perFolder: 100}
		pairs[size] = pair{wireTo(t, newMinIO(t)), tool, trees[size].create(t), trees[size].create(t)}
		pairs[size].load(t, pushing)
		pairs[size].load(t, pulling)
	}
	var pushes, pulls [2][]sample
	for round := range *syncRounds {
		for size := range turns(round, len(sizes)) {
			push, pull := pairs[size].changeOne(t, trees[size], round+1)
			pushes[size] = append(pushes[size], push)
			pulls[size] = append(pulls[size], pull)
		}
	}

	table := newTable("One change among more files, on MinIO at 20 ms: time (requests)", "Work", count(sizes[0])+" files", count(sizes[1]), "Ratio", "Target", "Met")
	slower := func(of [2][]sample) float64 { return ratio(typical(of[1]).elapsed, typical(of[0]).elapsed) }
	table.add("Push one file", typical(pushes[0]).timed(), typical(pushes[1]).timed(), times(slower(pushes)), none, none)
	table.add("Pull one file", typical(pulls[0]).timed(), typical(pulls[1]).timed(), times(slower(pulls)), "≤ 2×", verdict(slower(pulls) <= 2))
	table.print()
}

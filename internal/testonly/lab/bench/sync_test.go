//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// contest is the samples of one piece of work, for each of the syncers.
type contest [3][]sample

func (c *contest) add(tool int, s sample) { c[tool] = append(c[tool], s) }

// speedup is how many times as fast as the faster rclone bucketplane is.
func (c *contest) speedup() float64 {
	return ratio(min(typical(c[1]).elapsed, typical(c[2]).elapsed), typical(c[ours]).elapsed)
}

func newSyncTable(files tree, rcloneVersion string) *table {
	title := fmt.Sprintf("%s files of 1 KiB in %d folders on S3, beside %s: time (requests)", count(files.files), files.files/files.perFolder, rcloneVersion)
	return newTable(title, slices.Concat([]string{"Work"}, syncerNames, []string{"Our round trips", "Times as fast", "Target", "Met"})...)
}

func (c *contest) row(work, target, met string) []string {
	our := typical(c[ours])
	return []string{work, our.timed(), typical(c[1]).timed(), typical(c[2]).timed(), count(our.roundTrips), times(c.speedup()), target, met}
}

// changeOne edits a file, and measures its way to the other directory.
func (p pair) changeOne(t *testing.T, files tree, edition int) (push, pull sample) {
	file := edition * 379 % files.files // another folder each time
	files.edit(t, p.from, file, edition)
	push, pull = p.time(t, pushing), p.time(t, pulling)
	files.requireFile(t, p.to, file, edition)
	return push, pull
}

func benchSync(t *testing.T) {
	const rounds = 5
	files := tree{files: 1000, perFolder: 20}
	tools, rcloneVersion := syncers(t)
	var firstPush, coldPull, idlePush, idlePull, onePush, onePull contest
	for round := range rounds {
		for i := range turns(round, len(tools)) {
			p := pair{newWire(t, rig.S3), tools[i], files.create(t), t.TempDir()}
			firstPush.add(i, p.time(t, pushing))
			coldPull.add(i, p.time(t, pulling))
			files.requireCopy(t, p.to)
			idlePush.add(i, p.time(t, pushing))
			idlePull.add(i, p.time(t, pulling))
			push, pull := p.changeOne(t, files, round+1)
			onePush.add(i, push)
			onePull.add(i, pull)
		}
	}

	within := func(c contest, requests, roundTrips int) string {
		our := typical(c[ours])
		return verdict(our.requests <= requests && our.roundTrips <= roundTrips)
	}
	table := newSyncTable(files, rcloneVersion)
	table.add(firstPush.row("First push", "≥ 1×", verdict(firstPush.speedup() >= 1))...)
	table.add(coldPull.row("Cold pull", "≥ 1×", verdict(coldPull.speedup() >= 1))...)
	table.add(idlePush.row("Push, nothing changed", "0 requests", within(idlePush, 0, 0))...)
	table.add(idlePull.row("Pull, nothing changed", "≤ 3 requests, 1 round trip", within(idlePull, 3, 1))...)
	table.add(onePush.row("Push one file", "≤ 7 requests, 4 round trips", within(onePush, 7, 4))...)
	table.add(onePull.row("Pull one file", "≤ 5 requests", within(onePull, 5, 5))...)
	table.print()
}

func benchChange(t *testing.T) {
	const rounds = 3
	files := tree{files: 10_000, perFolder: 100}
	tools, rcloneVersion := syncers(t)
	pairs := make([]pair, len(tools))
	for i := range 2 {
		pairs[i] = pair{newWire(t, rig.S3), tools[i], files.create(t), files.create(t)}
		pairs[i].load(t, pushing)
		pairs[i].load(t, pulling)
	}
	pairs[2] = pairs[1] // rclone keeps no state, so its two settings can share the files
	pairs[2].sync = tools[2]

	var pushes, pulls, both contest
	for round := range rounds {
		for i := range turns(round, len(pairs)) {
			push, pull := pairs[i].changeOne(t, files, 1+round*len(pairs)+i)
			pushes.add(i, push)
			pulls.add(i, pull)
			both.add(i, push.plus(pull))
		}
	}
	table := newSyncTable(files, rcloneVersion)
	table.add(pushes.row("Push one file", none, none)...)
	table.add(pulls.row("Pull one file", none, none)...)
	table.add(both.row("Both", "≥ 5×", verdict(both.speedup() >= 5))...)
	table.print()
}

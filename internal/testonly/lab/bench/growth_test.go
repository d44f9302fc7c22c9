//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// sizes differ tenfold, and may cost mostGrowth times as much.
var sizes = [2]int{10_000, 100_000}

const mostGrowth = 12

// growth is the outcomes of one piece of work at each of the sizes.
type growth [2][]outcome

// run does a job, which must deal with that many files or records.
func (g *growth) run(t *testing.T, size int, j job, items int) {
	flushDisks()
	o, err := j.spawn(t.Context())
	require.NoError(t, err)
	require.Equal(t, items, o.Items)
	g[size] = append(g[size], o)
}

func (g *growth) typical(size int) (time.Duration, int64) {
	var elapsed []time.Duration
	var peaks []int64
	for _, o := range g[size] {
		elapsed, peaks = append(elapsed, o.Elapsed), append(peaks, o.Peak)
	}
	return median(elapsed), median(peaks)
}

// row takes what the process needs when idle off both peaks, or it would flatter their ratio.
func (g *growth) row(work string, idle int64) []string {
	shortTime, lowPeak := g.typical(0)
	longTime, highPeak := g.typical(1)
	slower, larger := ratio(longTime, shortTime), ratio(highPeak-idle, lowPeak-idle)
	return []string{work, duration(shortTime), duration(longTime), times(slower), mebibytes(lowPeak), mebibytes(highPeak), times(larger),
		fmt.Sprintf("≤ %d×", mostGrowth), verdict(slower <= mostGrowth && larger <= mostGrowth)}
}

// benchGrowth adds no delay, which grows in proportion and would hide what does not.
func benchGrowth(t *testing.T) {
	const rounds = 5
	var list, firstPush, coldPull, idlePush, onePush, onePull growth
	sites := []*rig.Site{generatedListing(t, sizes[0]), generatedListing(t, sizes[1])}
	for round := range rounds {
		for size := range turns(round, len(sizes)) {
			list.run(t, size, job{Task: listing, URL: sites[size].URL()}, sizes[size])
		}
	}

	// The emulators are too slow for this many objects, so the datastore is a directory.
	var files [2]tree
	var push, pull [2]job
	scratch, medium := fastScratch(t)
	for _, size := range []int{0, 1, 0, 0, 1, 0, 0, 1} { // the large one is slow, so it gets three rounds
		files[size] = tree{files: sizes[size], perFolder: 100}
		dir := func(name string) string { return filepath.Join(scratch, strconv.Itoa(size), name) }
		require.NoError(t, os.RemoveAll(dir("")))
		push[size] = job{Task: pushing, URL: dir("datastore"), Dir: files[size].createIn(t, dir("from"))}
		pull[size] = job{Task: pulling, URL: dir("datastore"), Dir: dir("to")}
		firstPush.run(t, size, push[size], sizes[size])
		coldPull.run(t, size, pull[size], sizes[size])
		files[size].requireCopy(t, pull[size].Dir)
	}
	for round := range rounds {
		for size := range turns(round, len(sizes)) {
			idlePush.run(t, size, push[size], 0)
			files[size].edit(t, push[size].Dir, round, 1)
			onePush.run(t, size, push[size], 1)
			onePull.run(t, size, pull[size], 1)
			files[size].requireFile(t, pull[size].Dir, round, 1)
		}
	}

	few, many := count(sizes[0]), count(sizes[1])
	idle := idlePeak(t)
	table := newTable("Growth with records and files, with no delay and the files "+medium,
		"Work", "Time, "+few, many, "Ratio", "Peak memory, "+few, many, "Ratio above "+mebibytes(idle)+" idle", "Target", "Met")
	table.add(list.row("List records", idle)...)
	table.add(firstPush.row("First push", idle)...)
	table.add(coldPull.row("Cold pull", idle)...)
	table.add(idlePush.row("Push, nothing changed", idle)...)
	table.add(onePush.row("Push one file", idle)...)
	table.add(onePull.row("Pull one file", idle)...)
	table.print()
}

// fastScratch returns a folder in memory if there is room for one. On a disk, the
// flushes take minutes and hide how the rest grows.
func fastScratch(t *testing.T) (dir, medium string) {
	tmpfs := roomInMemory(3 << 30)
	if tmpfs == "" {
		return t.TempDir(), "on disk"
	}
	dir, err := os.MkdirTemp(tmpfs, "bucketplane-bench-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return dir, "in tmpfs"
}

// generatedListing returns a site whose listings show that many root records, in
// S3's pages. The emulator's time for a page grows with the bucket.
func generatedListing(t *testing.T, records int) *rig.Site {
	const pageSize = 1000
	p := rig.New(t, rig.S3).Proxy(t)
	var pages [][]byte
	for first := 0; first < records; first += pageSize {
		var page bytes.Buffer
		fmt.Fprintf(&page, "<ListBucketResult><IsTruncated>%t</IsTruncated><NextContinuationToken>%d</NextContinuationToken>", first+pageSize < records, len(pages)+1)
		for i := first; i < min(first+pageSize, records); i++ {
			fmt.Fprintf(&page, `<Contents><Key>%s</Key><LastModified>2026-12-01T12:00:00.000Z</LastModified><ETag>"%032x"</ETag>`+
				"<Size>200</Size><StorageClass>STANDARD</StorageClass></Contents>", wholeKey(p.Site, recordKey(i)), i)
		}
		pages = append(pages, append(page.Bytes(), "</ListBucketResult>"...))
	}
	p.Script(func(x *rig.Exchange) {
		number, _ := strconv.Atoi(x.Request.URL.Query().Get("continuation-token")) // the first page has none
		x.Send(&rig.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/xml"}}, Body: pages[number]})
	})
	return p.Site
}

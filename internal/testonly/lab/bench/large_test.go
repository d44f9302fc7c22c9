//go:build bench

package bench

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const (
	largeName = "large.bin"
	mostPeak  = 100 << 20
)

var (
	largeMebibytes = flag.Int64("large-size", 1024, "the size of the large file, in `MiB`; the round trip's is six times that")
	largeRounds    = flag.Int("large-rounds", 5, "how often each tool moves the large file")
)

// largeFile is a file of noise on the disk.
type largeFile struct {
	path, sha256 string
	size         int64
}

func newLargeFile(t *testing.T, size int64) largeFile {
	file := largeFile{path: filepath.Join(t.TempDir(), largeName), size: size}
	f, err := os.Create(file.path)
	require.NoError(t, err)
	file.sha256, err = hashOf(io.TeeReader(io.LimitReader(noise(0, 0), size), f))
	require.NoError(t, errors.Join(err, f.Close()))
	return file
}

func hashOf(r io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, r)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// directory returns a new directory with the file in it.
func (file largeFile) directory(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.Link(file.path, filepath.Join(dir, largeName)))
	return dir
}

func (file largeFile) requireIn(t *testing.T, dir string) {
	copied, err := os.Open(filepath.Join(dir, largeName))
	require.NoError(t, err)
	defer copied.Close()
	got, err := hashOf(copied)
	require.NoError(t, err)
	require.Equal(t, file.sha256, got)
}

// timeHashAndFlush measures what a user must do after a peer's run to have what a sync gives: the
// file's hash, and the certainty that it outlasts a power cut.
func (file largeFile) timeHashAndFlush(t *testing.T, dir string) time.Duration {
	start := time.Now()
	file.requireIn(t, dir)
	f, err := os.Open(filepath.Join(dir, largeName))
	require.NoError(t, err)
	require.NoError(t, errors.Join(f.Sync(), f.Close()))
	return time.Since(start)
}

func benchLargeFile(t *testing.T) {
	t.Run("race", raceWithLargeFile)
	t.Run("round-trip", roundTripOfHugeFile)
}

// largeRace is one row: the times of bucketplane, rclone and s5cmd, and our highest peak.
type largeRace struct {
	name  string
	times [3][]time.Duration
	// checked are the times with a SHA-256 and a flush after them.
	checked [3][]time.Duration
	peak    int64
}

func raceWithLargeFile(t *testing.T) {
	file, peers := newLargeFile(t, *largeMebibytes<<20), []copier{rcloneCopier(t), s5cmdCopier(t)}
	push, pull, pullFromGCS := &largeRace{name: "S3 push"}, &largeRace{name: "S3 pull"}, &largeRace{name: "GCS pull"}
	for round := range *largeRounds {
		for tool := range turns(round, 1+len(peers)) {
			t.Run(fmt.Sprint("round ", round, " tool ", tool), func(t *testing.T) { // its end frees the disk
				run := func(race *largeRace, direction task, site *rig.Site, dir string) {
					move := slices.Concat([]copier{race.copyOurselves}, peers)[tool]
					flushDisks()
					start := time.Now()
					require.NoError(t, move(t.Context(), direction, site, dir))
					took := time.Since(start)
					race.times[tool] = append(race.times[tool], took)
					race.checked[tool] = append(race.checked[tool], took+file.timeHashAndFlush(t, dir))
				}
				site := narrowed(t, newMinIO(t))
				run(push, pushing, site, file.directory(t))
				run(pull, pulling, site, t.TempDir())
				if tool < 2 { // s5cmd does not speak GCS's own API
					run(pullFromGCS, pulling, narrowed(t, newGCSWith(t, file)), t.TempDir())
				}
			})
		}
	}
	if t.Failed() {
		return
	}

	table := newTable(fmt.Sprintf("One file of %s, at 25 MB/s for each connection, as medians of %d", mebibytes(file.size), *largeRounds),
		"Work", "bucketplane", "rclone", "s5cmd", "Speed against the faster", "The faster, with a SHA-256 and a flush", "Speed against that", "Our peak memory", "Target", "Met")
	for _, race := range []*largeRace{push, pull, pullFromGCS} {
		ours, fastest, checked, s5cmd := median(race.times[0]), median(race.times[1]), median(race.checked[1]), none
		if len(race.times[2]) > 0 {
			fastest = min(fastest, median(race.times[2]))
			checked = min(checked, median(race.checked[2]))
			s5cmd = duration(median(race.times[2]))
		}
		table.add(race.name, duration(ours), duration(median(race.times[1])), s5cmd, times(ratio(fastest, ours)), duration(checked), times(ratio(checked, ours)),
			mebibytes(race.peak), "≥ 1× of that, < "+mebibytes(mostPeak), verdict(ours <= checked && race.peak < mostPeak))
	}
	table.add("The same process, doing nothing", none, none, none, none, none, none, mebibytes(idlePeak(t)), none, none)
	table.print()
	fmt.Printf("S3 is MinIO. rclone runs with `%s`, and s5cmd with `%s`.\n\n", rcloneForLarge, s5cmdForLarge)
}

// copyOurselves is our [copier].
func (race *largeRace) copyOurselves(ctx context.Context, direction task, s *rig.Site, dir string) error {
	o, err := job{Task: direction, URL: s.URL(), Dir: dir}.spawn(ctx)
	race.peak = max(race.peak, o.Peak)
	return err
}

// roundTripOfHugeFile moves more than one request can hold.
func roundTripOfHugeFile(t *testing.T) {
	file, site, to := newLargeFile(t, 6**largeMebibytes<<20), newMinIO(t), t.TempDir()
	table := newTable("A round trip of "+mebibytes(file.size)+" through MinIO, verified by its hash", "Work", "Time", "Peak memory", "Target", "Met")
	for _, j := range []job{{Task: pushing, URL: site.URL(), Dir: filepath.Dir(file.path)}, {Task: pulling, URL: site.URL(), Dir: to}} {
		flushDisks()
		o, err := j.spawn(t.Context())
		require.NoError(t, err)
		table.add(string(j.Task), duration(o.Elapsed), mebibytes(o.Peak), "< "+mebibytes(mostPeak), verdict(o.Peak < mostPeak))
	}
	file.requireIn(t, to)
	table.print()
}

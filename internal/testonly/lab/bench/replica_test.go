//go:build bench

package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
	"github.com/bucketplane/bucketplane/replica"
)

// ballast is a machine with no memory of its own, whose snapshots have some size. It notes the
// longest that a command which holds the time has taken to reach it.
type ballast struct {
	size    int64
	longest atomic.Int64
}

func (b *ballast) Apply(_ int64, command []byte) ([]byte, error) {
	if sent := int64(binary.BigEndian.Uint64(command)); sent != 0 {
		b.longest.Store(max(b.longest.Load(), time.Now().UnixNano()-sent))
	}
	return nil, nil
}

func (b *ballast) Snapshot() (io.Reader, error) { return randomBytes(b.size), nil }

func (b *ballast) Restore(snapshot io.Reader) (err error) {
	b.size, err = io.Copy(io.Discard, snapshot)
	return err
}

// runningNode is a node that runs until it is stopped, or its test ends.
type runningNode struct {
	*replica.Node
	machine *ballast
	stop    func()
}

func runNode(t *testing.T, d *controlplane.Datastore, o replica.Options, size int64) runningNode {
	machine := &ballast{size: size}
	node, err := replica.New(d.Provider(), "machine", machine, o)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.ErrorIs(t, node.Run(ctx), context.Canceled) })
	stop := func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return runningNode{node, machine, stop}
}

func runLeader(t *testing.T, d *controlplane.Datastore, size int64) runningNode {
	node := runNode(t, d, replica.Options{}, size)
	require.NoError(t, node.AwaitLeader(t.Context()))
	return node
}

func runStandby(t *testing.T, d *controlplane.Datastore) runningNode {
	node := runNode(t, d, replica.Options{}, 0)
	require.ErrorIs(t, node.AwaitLeader(t.Context()), replica.ErrNotLeader)
	return node
}

// bareAppend returns the work that the layers above the log are measured against.
func bareAppend(t *testing.T, d *controlplane.Datastore) func() error {
	writer := openWriter(t, d)
	return func() error {
		_, err := writer.Append(t.Context(), make([]byte, 100))
		return err
	}
}

func benchReplica(t *testing.T) {
	table := newTable("A replicated state machine, at 20 ms", "Work", "On", "Measured", "Target", "Met", "etcd: three members, with no delay")
	scale := measureEtcd(t)
	t.Run("calls", func(t *testing.T) { benchProposalsAndReads(t, table, scale) })
	t.Run("takeover", func(t *testing.T) { benchTakeover(t, table, scale) })
	t.Run("follower", func(t *testing.T) { benchBusyFollower(t, table) })
	t.Run("new host", func(t *testing.T) { benchNewHost(t, table) })
	t.Run("standby", func(t *testing.T) { benchStandby(t, table) })
	table.print()
}

func benchProposalsAndReads(t *testing.T, table *table, scale etcdFigures) {
	w := wireTo(t, newMinIO(t))
	leader := runLeader(t, w.Open(t), 0)
	appendOne := bareAppend(t, w.Open(t))
	propose := func() error {
		_, err := leader.Propose(t.Context(), make([]byte, 100))
		return err
	}
	one := w.inTurns(t, 101, propose, appendOne)
	slower := ratio(one[0].elapsed, one[1].elapsed)
	table.add("One proposer", "MinIO", fmt.Sprintf("%s, %s a bare append", one[0].timed(), times(slower)),
		"1 request, ≤ 1.05×", verdict(one[0].requests == 1 && slower <= 1.05), duration(scale.put))
	rates := ratesInTurns(t, propose, appendOne)
	table.add("256 proposers", "MinIO", fmt.Sprintf("%s a second, %s the log's own rate", count(int(rates[0])), times(rates[0]/rates[1])),
		"≥ 0.9×", verdict(rates[0]/rates[1] >= 0.9), count(int(scale.putsPerSecond))+" a second")

	for i, role := range []string{"the leader", "a follower"} {
		node, most := leader, i+1
		if i > 0 {
			node = runStandby(t, w.Open(t))
		}
		read := func() error { return node.Read(t.Context(), func() error { return nil }) }
		single := w.inTurns(t, 21, read)[0]
		shared := w.inTurns(t, 5, func() error { together(t, 256, 1, read); return nil })[0]
		table.add("Read on "+role, "MinIO", fmt.Sprintf("%s, round trips: %d; 256 at once: %s", single.timed(), single.roundTrips, shared.timed()),
			fmt.Sprintf("%d, shared", most), verdict(single.roundTrips <= most && shared.requests <= 2*most), duration(scale.reads[i]))
	}
}

// benchTakeover runs in fake time, so that it can strike at every point of a standby's rhythm.
func benchTakeover(t *testing.T, table *table, scale etcdFigures) {
	for _, c := range []struct {
		after  string
		killed bool
		most   time.Duration
		etcd   time.Duration
	}{{"a clean stop", false, 2 * time.Second, scale.afterStop}, {"a kill, with a TTL of 10 s", true, 12 * time.Second, scale.afterKill}} {
		var gaps []time.Duration
		for round := range 101 {
			synctest.Test(t, func(t *testing.T) {
				bucket := faultstore.New(faultstore.Config{})
				link := faultstore.Open(distant(bucket), controlplane.Options{})
				leader := runLeader(t, link.Datastore, 0)
				standby := runStandby(t, distant(bucket))
				time.Sleep(time.Minute + time.Duration(round)*37*time.Millisecond)
				_, err := leader.Propose(t.Context(), make([]byte, 100))
				require.NoError(t, err)

				start := time.Now()
				if c.killed {
					link.Inject(faultstore.Rule{Fault: faultstore.LoseRequest()})
				} else {
					leader.stop()
				}
				for !standby.Status().Leader {
					time.Sleep(5 * time.Millisecond)
				}
				_, err = standby.Propose(t.Context(), make([]byte, 100))
				require.NoError(t, err)
				gaps = append(gaps, time.Since(start))
			})
		}
		worst := slices.Max(gaps)
		table.add("Writes resume after "+c.after, "memory", fmt.Sprintf("%s, and %s at worst", duration(median(gaps)), duration(worst)),
			fmt.Sprintf("< %.0f s", c.most.Seconds()), verdict(worst < c.most), duration(c.etcd))
	}
}

func benchBusyFollower(t *testing.T, table *table) {
	const perSecond, seconds = 5000, 40
	w := wireTo(t, newMinIO(t))
	leader := runLeader(t, w.Open(t), 0)
	follower := runStandby(t, w.Open(t))
	var proposers sync.WaitGroup
	start := time.Now()
	for sent := range perSecond * seconds {
		time.Sleep(time.Until(start.Add(time.Duration(sent) * time.Second / perSecond)))
		proposers.Go(func() {
			_, err := leader.Propose(t.Context(), append(binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixNano())), make([]byte, 92)...))
			assert.NoError(t, err)
		})
	}
	proposers.Wait()
	rate := perSecond * seconds / time.Since(start).Seconds()
	require.Eventually(t, func() bool { return follower.Status().Applied == leader.Status().Applied }, time.Minute, 10*time.Millisecond)
	behind := time.Duration(follower.machine.longest.Load())
	table.add("A follower beside 5,000 commands a second, for 40 s", "MinIO", fmt.Sprintf("%s behind at most; the leader took %s a second", duration(behind), count(int(rate))),
		"≤ 5 s", verdict(behind <= 5*time.Second), none)
}

// far returns a handle on a site with the wire's delay, and with no proxy in this process's heap.
func far(t *testing.T, site *rig.Site) *controlplane.Datastore {
	return rig.Intercept(site.Open(t), controlplane.Options{}, func(ctx context.Context, _ rig.Call, do func(context.Context) error) error {
		time.Sleep(delay)
		return do(ctx)
	})
}

// timeToDownloadLog returns how long it takes to read a log's snapshot, and the entries after it.
func timeToDownloadLog(t *testing.T, d *controlplane.Datastore, name string) time.Duration {
	log, err := commitlog.New(d.Provider(), name, commitlog.Options{})
	require.NoError(t, err)
	start := time.Now()
	index, state, err := log.OpenSnapshot(t.Context())
	require.NoError(t, err)
	defer state.Close()
	_, err = io.Copy(io.Discard, state)
	require.NoError(t, err)
	for _, err := range log.Entries(t.Context(), index) {
		require.NoError(t, err)
	}
	return time.Since(start)
}

func benchNewHost(t *testing.T, table *table) {
	const size = 1 << 30
	site := newMinIO(t)
	leader := runLeader(t, site.Open(t), size)
	_, err := leader.Propose(t.Context(), make([]byte, 9<<20)) // which makes a snapshot due
	require.NoError(t, err)
	time.Sleep(time.Second)
	require.Eventually(t, func() bool { return !leader.Status().Compacting }, 10*time.Minute, 100*time.Millisecond)

	var downloads, starts []time.Duration
	var grown int64
	for range 3 {
		downloads = append(downloads, timeToDownloadLog(t, far(t, site), "machine"))
		grown = max(grown, heapGrowth(func() {
			start := time.Now()
			host := runNode(t, far(t, site), replica.Options{}, 0)
			defer host.stop()
			require.NoError(t, host.ReadStale(t.Context(), func() error { return nil }))
			starts = append(starts, time.Since(start))
			require.EqualValues(t, size, host.machine.size)
		}))
	}
	slower := ratio(median(starts), median(downloads))
	table.add("A new host, with a state of 1 GiB", "MinIO", fmt.Sprintf("%s, %s the download; the heap grows by %s", duration(median(starts)), times(slower), mebibytes(grown)),
		"≤ 1.5×, < 100 MiB", verdict(slower <= 1.5 && grown < 100<<20), none)
}

func benchStandby(t *testing.T, table *table) {
	var standby bill
	synctest.Test(t, func(t *testing.T) {
		d := localstore.OpenMemory()
		runLeader(t, d, 0)
		runStandby(t, standby.on(d))
		time.Sleep(24 * time.Hour)
	})
	table.add("An idle standby, for 30 days at list prices", "memory", fmt.Sprintf("$%.2f", standby.forAMonth()), "< $4", verdict(standby.forAMonth() < 4), none)
}

//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/benbjohnson/litestream"
	litestreams3 "github.com/benbjohnson/litestream/s3"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

// shortTTL is the least that a lease may have. It keeps the waits for a renewal
// and for an expiry short, and changes no request.
const shortTTL = 3 * time.Second

func newLease(t *testing.T, d *controlplane.Datastore, ttl time.Duration) *lease.Lease {
	l, err := lease.New(d.Provider(), lease.Options{TTL: ttl})
	require.NoError(t, err)
	return l
}

func newLeaser(s *rig.Site) *litestreams3.Leaser {
	l := litestreams3.NewLeaser()
	l.SetClient(newS3(s, true))
	l.Bucket, l.Path, l.TTL = s.Bucket, "litestream", shortTTL
	return l
}

func acquire(t *testing.T, l *lease.Lease) *lease.Hold {
	hold, err := l.TryAcquire(t.Context())
	require.NoError(t, err)
	return hold
}

// abandon leaves a site's lease as a holder that crashed would.
func abandon(t *testing.T, s *rig.Site, ttl time.Duration) {
	d := s.Open(t)
	acquire(t, newLease(t, d, ttl))
	require.NoError(t, d.Close())
}

// timeAcquire measures an acquire that must be granted that fence.
func timeAcquire(t *testing.T, w *wire, l *lease.Lease, fence int64) (hold *lease.Hold, s sample) {
	s = w.measure(t, func() (err error) {
		hold, err = l.TryAcquire(t.Context())
		return err
	})
	require.Equal(t, fence, hold.Fence())
	return hold, s
}

// leaseSamples are one implementation's.
type leaseSamples struct{ acquire, takeOver, renew, release, prune []sample }

func benchLease(t *testing.T) {
	const rounds = 9
	var our, their leaseSamples

	// The leases to take over grow old while the other steps are measured.
	var dead []*wire
	for range rounds {
		w := newWire(t, rig.S3)
		abandon(t, w.direct, shortTTL)
		_, err := newLeaser(w.direct).AcquireLease(t.Context())
		require.NoError(t, err)
		dead = append(dead, w)
	}
	longDead := time.Now().Add(2 * shortTTL)

	w := newWire(t, rig.S3)
	l, leaser := newLease(t, w.Open(t), shortTTL), newLeaser(w.Site)
	const earlier = 2 // so that each measured holder has records to prune
	for range earlier {
		require.NoError(t, acquire(t, l).Release(t.Context()))
	}
	for round := range rounds {
		our.cycle(t, w, l, int64(earlier+round+1))
		their.cycleLitestream(t, w, leaser)
	}

	time.Sleep(time.Until(longDead))
	for _, w := range dead {
		hold, s := timeAcquire(t, w, newLease(t, w.Open(t), shortTTL), 2)
		our.takeOver = append(our.takeOver, s)
		require.NoError(t, hold.Release(t.Context()))

		leaser := newLeaser(w.Site)
		var taken *litestream.Lease
		their.takeOver = append(their.takeOver, w.measure(t, func() (err error) {
			taken, err = leaser.AcquireLease(t.Context())
			return err
		}))
		require.EqualValues(t, 2, taken.Generation)
	}

	table := newTable("The lease on S3: time (requests) and round trips",
		"Step", "bucketplane", "Round trips", "Litestream", "Round trips", "To Litestream", "Target", "Met")
	row := func(step string, our, their []sample, most int) {
		a, b := typical(our), typical(their)
		table.add(step, a.timed(), count(a.roundTrips), b.timed(), count(b.roundTrips), times(ratio(a.elapsed, b.elapsed)),
			fmt.Sprintf("round trips ≤ %d", most), verdict(a.roundTrips <= most))
	}
	row("Acquire after a release", our.acquire, their.acquire, 3)
	row("Take over a long-dead lease", our.takeOver, their.takeOver, 6)
	pruning := typical(our.prune)
	table.add("Prune, in the background after either", pruning.timed(), count(pruning.roundTrips), "none", "0", "", "", "")
	row("Renew", our.renew, their.renew, 1)
	row("Release", our.release, their.release, 1)
	table.print()
}

// cycle acquires, waits for one renewal, and releases. A renewal runs in the
// background, so for both implementations it is timed at the proxy.
func (s *leaseSamples) cycle(t *testing.T, w *wire, l *lease.Lease, fence int64) {
	hold, acquired := timeAcquire(t, w, l, fence)
	pruning := w.nextBurst(t)
	for _, r := range pruning {
		require.Equal(t, rig.Delete, r.Op)
	}
	s.prune = append(s.prune, span(pruning))
	renewal := w.nextBurst(t)
	require.NoError(t, hold.Context().Err())
	s.acquire, s.renew = append(s.acquire, acquired), append(s.renew, span(renewal))
	s.release = append(s.release, w.measure(t, func() error { return hold.Release(t.Context()) }))
	require.Subset(t, w.direct.Keys(t), []string{
		fmt.Sprintf("_control/writer/heartbeat-%012d", fence), fmt.Sprintf("_control/writer/released-%012d", fence),
	})
}

func (s *leaseSamples) cycleLitestream(t *testing.T, w *wire, l *litestreams3.Leaser) {
	var held *litestream.Lease
	s.acquire = append(s.acquire, w.measure(t, func() (err error) {
		held, err = l.AcquireLease(t.Context())
		return err
	}))
	held, err := l.RenewLease(t.Context(), held)
	require.NoError(t, err)
	s.renew = append(s.renew, span(w.take()))
	s.release = append(s.release, w.measure(t, func() error { return l.ReleaseLease(t.Context(), held) }))
}

// benchHolders changes the holder in memory, where that is quick, and copies the
// records that are left to the emulator.
func benchHolders(t *testing.T) {
	const rounds = 15
	changes := []int{10, 10_000}
	wires, leases := make([]*wire, len(changes)), make([]*lease.Lease, len(changes))
	for i, n := range changes {
		memory := rig.New(t, rig.Memory)
		d := memory.Open(t)
		for range n {
			require.NoError(t, acquire(t, newLease(t, d, 0)).Release(t.Context()))
		}
		wires[i] = newWire(t, rig.S3)
		for key, data := range memory.Contents(t) {
			wires[i].direct.Plant(t, key, data)
		}
		leases[i] = newLease(t, wires[i].Open(t), 0)
	}
	samples := make([][]sample, len(changes))
	for round := range rounds {
		for i := range turns(round, len(changes)) {
			hold, s := timeAcquire(t, wires[i], leases[i], int64(changes[i]+round+1))
			samples[i] = append(samples[i], s)
			require.NoError(t, hold.Release(t.Context()))
		}
	}

	few, many := typical(samples[0]), typical(samples[1])
	kept := []int{len(wires[0].direct.Keys(t)), len(wires[1].direct.Keys(t))}
	slower := ratio(many.elapsed, few.elapsed)
	table := newTable("Growth with changes of holder, on S3", "Measure", "After "+count(changes[0]), "After "+count(changes[1]), "Ratio", "Target", "Met")
	table.add("Acquire: time (requests)", few.timed(), many.timed(), times(slower), "same requests, ≤ 1.05×", verdict(few.requests == many.requests && slower <= 1.05))
	table.add("Records kept", count(kept[0]), count(kept[1]), times(float64(kept[1])/float64(kept[0])), "same", verdict(kept[0] == kept[1]))
	table.print()
}

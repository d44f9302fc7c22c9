//go:build bench

package bench

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

var created, replaced = bytes.Repeat([]byte("a"), 200), bytes.Repeat([]byte("b"), 200)

// operations are the life of one record, in order.
var operations = []struct {
	name   string
	writes bool
	leaves []byte // what the record then holds
	run    func(ctx context.Context, c client, key string) error
}{
	{"create", true, created, func(ctx context.Context, c client, key string) error { return c.create(ctx, key, created) }},
	{"put", true, replaced, func(ctx context.Context, c client, key string) error { return c.put(ctx, key, replaced) }},
	{"get", false, replaced, getReplaced},
	{"delete", false, nil, func(ctx context.Context, c client, key string) error { return c.remove(ctx, key) }},
}

// putPosition is the place of put in operations.
const putPosition = 1

func getReplaced(ctx context.Context, c client, key string) error {
	data, err := c.get(ctx, key)
	if err == nil && !bytes.Equal(data, replaced) {
		return fmt.Errorf("%s holds %q", key, data)
	}
	return err
}

func benchCalls(t *testing.T) {
	const rounds = 31
	table := newTable("One call, 200 bytes: time (requests)", slices.Concat([]string{"Call"}, libraries, []string{"To tuned SDK", "Target", "Met"})...)
	for _, cloud := range clouds {
		w := newWire(t, cloud.kind)
		var clients []client
		for _, open := range openers[cloud.kind] {
			c, err := open(t.Context(), w.Site)
			require.NoError(t, err)
			clients = append(clients, c)
		}
		key := func(round, library int) string { return fmt.Sprintf("record-%02d-%d", round, library) }
		for _, op := range operations {
			samples := make([][]sample, len(clients))
			want := map[string]string{}
			for round := range rounds {
				for i := range turns(round, len(clients)) {
					samples[i] = append(samples[i], w.measure(t, func() error { return op.run(t.Context(), clients[i], key(round, i)) }))
					if op.leaves != nil {
						want["_control/"+key(round, i)] = string(op.leaves)
					}
				}
			}
			require.Equal(t, want, w.direct.Contents(t))

			our := typical(samples[ours])
			slower := ratio(our.elapsed, typical(samples[tunedSDK]).elapsed)
			table.add(slices.Concat(
				[]string{cloud.name + " " + op.name},
				byLibrary(len(clients), func(i int) string { return typical(samples[i]).timed() }),
				[]string{times(slower), "1 request, ≤ 1.03×", verdict(our.requests == 1 && slower <= 1.03)})...)
		}
	}
	table.print()
}

func benchAllocations(t *testing.T) {
	table := newTable("One call, 200 bytes: bytes allocated", slices.Concat([]string{"Call"}, libraries, []string{"To tuned SDK", "Target", "Met"})...)
	for _, cloud := range clouds {
		site := rig.New(t, cloud.kind).Proxy(t).Site // a delay would change nothing here
		var allocated [][]int64
		for i := range openers[cloud.kind] {
			o, err := job{Task: weighing, Site: site, Client: i}.spawn(t.Context())
			require.NoError(t, err)
			require.Empty(t, site.Keys(t))
			allocated = append(allocated, o.Allocated)
		}
		for n, op := range operations {
			our := allocated[ours][n]
			more := ratio(our, allocated[tunedSDK][n])
			target, met := none, none
			if cloud.kind == rig.S3 {
				target, met = "≤ 1.15×, ≤ Go CDK's put", verdict(more <= 1.15 && our <= allocated[goCDK][putPosition])
			} else if op.writes {
				target, met = "< 100 KB", verdict(our < 100e3)
			}
			table.add(slices.Concat(
				[]string{cloud.name + " " + op.name},
				byLibrary(len(allocated), func(i int) string { return kilobytes(allocated[i][n]) }),
				[]string{times(more), target, met})...)
		}
	}
	table.print()
}

// weigh returns the bytes that one call of each operation allocates: the median,
// over batches, of a batch's mean. It runs in a child.
func weigh(ctx context.Context, s *rig.Site, library int) ([]int64, error) {
	const batches, calls = 5, 20
	c, err := openers[s.Kind][library](ctx, s)
	if err != nil {
		return nil, err
	}
	var allocated []int64
	for _, op := range operations {
		var means []int64
		for batch := range batches {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for i := range calls {
				if err := op.run(ctx, c, strconv.Itoa(batch*calls+i)); err != nil {
					return nil, err
				}
			}
			runtime.ReadMemStats(&after)
			means = append(means, int64(after.TotalAlloc-before.TotalAlloc)/calls)
		}
		allocated = append(allocated, median(means))
	}
	return allocated, nil
}

func benchConnections(t *testing.T) {
	const waves, calls, most = 20, 64, 80
	table := newTable(fmt.Sprintf("%d waves of %d gets: connections opened", waves, calls), slices.Concat([]string{"Service"}, libraries, []string{"Target", "Met"})...)
	for _, cloud := range clouds {
		site := rig.New(t, cloud.kind)
		site.Plant(t, "_control/record", string(replaced))
		var opened []int
		for _, open := range openers[cloud.kind] {
			w := wireTo(t, site)
			c, err := open(t.Context(), w.Site)
			require.NoError(t, err)
			for range waves {
				var wave errgroup.Group
				for range calls {
					wave.Go(func() error { return getReplaced(t.Context(), c, "record") })
				}
				require.NoError(t, wave.Wait())
			}
			opened = append(opened, w.Connections())
		}
		table.add(slices.Concat(
			[]string{cloud.name},
			byLibrary(len(opened), func(i int) string { return count(opened[i]) }),
			[]string{"≤ " + count(most), verdict(opened[ours] <= most)})...)
	}
	table.print()
}

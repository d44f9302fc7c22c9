package migrate_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/migrate"
)

func numbered(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprintf("runs/%03d", i))
	}
	return keys
}

// requestsFor is the cost of a move: the legacy index and the listing, then for
// each record a read, a create, a comparison and a delete.
func requestsFor(records int) int { return 2 + 4*records }

func TestAMoveStoppedAtAnyRequestIsFinishedByTheNext(t *testing.T) {
	keys := numbered(2)
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		upgraded(t, site, wide...)
		p := site.Proxy(t)
		doomed, next := p.Open(t), site.Open(t)
		for stop := 1; stop <= requestsFor(len(keys)); stop++ {
			for _, applied := range []bool{false, true} {
				t.Run(fmt.Sprintf("request %d, applied %t", stop, applied), func(t *testing.T) {
					upgraded(t, site, keys...)
					ctx, kill := context.WithCancel(t.Context())
					defer kill()
					var requests atomic.Int64
					p.Script(func(x *rig.Exchange) {
						if requests.Add(1) == int64(stop) {
							if applied {
								x.Forward()
							}
							kill()
							x.Hang()
						}
					})
					_, err := migrate.RootToNamespace(ctx, doomed, "infra", migrate.Options{Concurrency: 1})
					require.ErrorIs(t, err, context.Canceled)
					left := records(t, site)
					for _, key := range keys {
						require.Contains(t, []string{left[root+key], left[infra+key]}, key, "it is nowhere")
					}

					require.Empty(t, move(t, next, migrate.Options{}).Conflicts)
					require.Equal(t, both(under(root, wide...), under(infra, keys...)), records(t, site))
					for _, key := range keys {
						site.Remove(t, infra+key)
					}
				})
			}
		}
	})
}

func TestAMoveGoesOnPastALostReplyToAnyRequest(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		p := site.Proxy(t)
		d := p.Open(t)
		for lost := 1; lost <= requestsFor(1); lost++ {
			upgraded(t, site, "k")
			var requests atomic.Int64
			p.Script(func(x *rig.Exchange) {
				if requests.Add(1) == int64(lost) {
					x.Forward()
					x.Drop()
				}
			})
			require.Equal(t, migrate.Report{Moved: []string{"k"}}, move(t, d, migrate.Options{}))
			require.Equal(t, under(infra, "k"), records(t, site))
			site.Remove(t, infra+"k")
		}
	})
}

func TestTwoMovesAtOnceAgree(t *testing.T) {
	keys := numbered(12)
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		upgraded(t, site, slices.Concat(wide, keys)...)
		var listed, runs sync.WaitGroup
		listed.Add(2)
		for range 2 {
			haveListing := sync.OnceFunc(listed.Done)
			d := watched(t, site, func(call rig.Call) error {
				if call.Op == rig.Read { // both have every key before either moves one
					haveListing()
					listed.Wait()
				}
				return nil
			})
			runs.Go(func() {
				defer haveListing()
				report, err := migrate.RootToNamespace(t.Context(), d, "infra", migrate.Options{Concurrency: 4})
				assert.NoError(t, err)
				assert.Empty(t, report.Conflicts)
			})
		}
		runs.Wait()
		require.Equal(t, both(under(root, wide...), under(infra, keys...)), records(t, site))
	})
}

func TestRequestsAreLinearInTheRecords(t *testing.T) {
	for _, n := range []int{0, 1, 20} {
		rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
			upgraded(t, site, slices.Concat(wide, numbered(n))...)
			p := site.Proxy(t)
			require.Len(t, move(t, p.Open(t), migrate.Options{}).Moved, n)
			require.Len(t, p.Calls(), requestsFor(n))
		})
	}
}

func TestASlowRecordHoldsUpNoOtherAndConcurrencyIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, keys := rig.New(t, rig.Memory), numbered(40)
		upgraded(t, site, keys...)
		first, others := make(chan struct{}), make(chan struct{})
		var reads atomic.Int64
		d := watched(t, site, func(call rig.Call) error {
			if call.Op == rig.Read {
				reads.Add(1)
				<-others
			}
			if call.Is(rig.Read, keys[0]) {
				<-first
			}
			return nil
		})
		done := make(chan error)
		go func() {
			_, err := migrate.RootToNamespace(t.Context(), d, "infra", migrate.Options{Concurrency: 4})
			done <- err
		}()

		synctest.Wait()
		assert.EqualValues(t, 4, reads.Load())
		close(others)
		synctest.Wait()
		assert.Equal(t, both(under(root, keys[0]), under(infra, keys[1:]...)), records(t, site))
		close(first)
		require.NoError(t, <-done)
	})
}

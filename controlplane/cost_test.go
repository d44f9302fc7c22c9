package controlplane_test

import (
	"context"
	"fmt"
	"io/fs"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestOpeningMakesNoRequestAndEachCallMakesOne(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		for _, call := range fiveCalls {
			d := p.Open(t) // a new handle each time, so that a preflight would show
			_, err := d.Namespace("infra")
			require.NoError(t, err)
			_, err = controlplane.WriterLeaseStore(d.Provider())
			require.NoError(t, err)
			require.Empty(t, p.Calls(), "opening")

			require.NoError(t, call.do(t.Context(), d.Root(), "k"))
			require.Equal(t, []rig.Op{call.op}, ops(p.Calls()), call.name)
		}
	})
}

func TestARefusedCreateIsOneRequest(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Plant(t, "_control/k", "theirs")
		created, err := p.Open(t).Root().PutIfAbsent(t.Context(), "k", nil)
		require.NoError(t, err)
		require.False(t, created)
		require.Equal(t, []rig.Op{rig.Write}, ops(p.Calls()))
	})
}

func TestAnEndedContextSendsNothingAndIsNeverNotFound(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(controlplane.ErrNotFound) // as an errgroup does with another call's error
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		root := rig.Intercept(site.Open(t), once, func(_ context.Context, call rig.Call, _ func(context.Context) error) error {
			return fmt.Errorf("sent %v", call)
		}).Root()
		for _, call := range fiveCalls {
			err := call.do(ctx, root, "k")
			require.ErrorIs(t, err, context.Canceled, call.name)
			require.NotErrorIs(t, err, controlplane.ErrNotFound, call.name)
			require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown, "%s was sent", call.name)
		}
	})
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.Open(t).Root()
		for _, call := range fiveCalls {
			require.ErrorIs(t, call.do(ctx, root, "k"), context.Canceled, call.name)
		}
		require.Zero(t, p.Connections())
	})
}

func TestAClosedDatastoreSendsNothing(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		d := p.Open(t)
		require.NoError(t, d.Close())
		for _, call := range fiveCalls {
			require.ErrorIs(t, call.do(t.Context(), d.Root(), "k"), fs.ErrClosed, call.name)
		}
		require.Zero(t, p.Connections())
	})
}

func TestWavesOfCallsReuseTheirConnections(t *testing.T) {
	const waves, width = 20, 64
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Plant(t, "_control/k", "v")
		root := p.Open(t).Root()
		var reply *rig.Reply
		p.Script(func(x *rig.Exchange) { reply = x.Forward() })
		requireRecord(t, root, "k", "v")

		for range waves {
			var arrived, done sync.WaitGroup
			arrived.Add(width)
			var seen sync.Map
			p.Script(func(x *rig.Exchange) { // holds each call, so that a wave needs all its connections
				if _, again := seen.LoadOrStore(x.Key, true); !again {
					arrived.Done()
				}
				arrived.Wait()
				x.Send(reply)
			})
			for i := range width {
				done.Go(func() {
					_, err := root.Get(t.Context(), fmt.Sprint("k", i))
					assert.NoError(t, err)
				})
			}
			done.Wait()
		}
		require.LessOrEqual(t, p.Connections(), 80)
	})
}

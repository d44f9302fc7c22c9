package controlplane_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

var lostReplies = map[string]func(*rig.Exchange){"dropped": storeThenDrop, "500": storeThenFail}

func TestAWriteWhoseReplyIsLostIsKnownAsOurs(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.Open(t).Root()
		for key, lose := range lostReplies {
			p.Fault(1, rig.Write, key, lose)
			created, err := root.PutIfAbsent(t.Context(), key, []byte("1"))
			require.NoError(t, err, key)
			require.True(t, created, key)
			require.Equal(t, []rig.Op{rig.Write, rig.Write, rig.Stat}, ops(p.Calls()), key)

			before, err := root.Read(t.Context(), key)
			require.NoError(t, err)
			p.Fault(1, rig.Write, key, lose)
			v, err := root.PutIfVersion(t.Context(), key, []byte("2"), before.Version)
			require.NoError(t, err, key)
			after, err := root.Read(t.Context(), key)
			require.NoError(t, err)
			require.Equal(t, after.Version, v, key)
			p.Calls()
		}
	})
}

func TestARivalsEqualBytesAreNotTakenForOurs(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root, rival := p.Open(t).Root(), p.Open(t).Root()
		rivalWrites := func(data string) func(*rig.Exchange) {
			return func(x *rig.Exchange) {
				assert.NoError(t, rival.Put(t.Context(), "k", []byte(data)))
				x.Drop()
			}
		}
		p.Fault(1, rig.Write, "k", rivalWrites("1"))
		created, err := root.PutIfAbsent(t.Context(), "k", []byte("1"))
		require.NoError(t, err)
		require.False(t, created)

		record, err := root.Read(t.Context(), "k")
		require.NoError(t, err)
		p.Fault(1, rig.Write, "k", rivalWrites("2"))
		_, err = root.PutIfVersion(t.Context(), "k", []byte("2"), record.Version)
		require.ErrorIs(t, err, controlplane.ErrOutcomeUnknown)
		require.NotErrorIs(t, err, controlplane.ErrConflict)
	})
}

func TestAWriteWithoutEvidenceHasAnUnknownOutcome(t *testing.T) {
	readBacks := map[string]func(*rig.Exchange){
		"fails":  serverFault,
		"denied": (*rig.Exchange).Deny,
		"gone":   func(x *rig.Exchange) { x.Fail(http.StatusNotFound, "NoSuchKey", "No such object: b/k") },
	}
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.OpenWith(t, twice).Root()
		for key, readBack := range readBacks {
			var writes atomic.Int64
			p.Script(func(x *rig.Exchange) {
				if x.Op != rig.Write {
					readBack(x)
				} else if writes.Add(1) == 1 {
					storeThenDrop(x)
				}
			})
			_, err := root.PutIfAbsent(t.Context(), key, nil)
			require.ErrorIs(t, err, controlplane.ErrOutcomeUnknown, key)
			require.NotErrorIs(t, err, controlplane.ErrNotFound, key)
		}

		p.Script(serverFault)
		require.ErrorIs(t, root.Put(t.Context(), "k", nil), controlplane.ErrOutcomeUnknown)
		require.ErrorIs(t, root.Delete(t.Context(), "k"), controlplane.ErrOutcomeUnknown)
	})
}

func TestAWriteCancelledInFlightHasAnUnknownOutcome(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		p.Script(func(x *rig.Exchange) { x.Forward(); cancel(); x.Hang() })
		_, err := p.Open(t).Root().PutIfAbsent(ctx, "k", nil)
		require.ErrorIs(t, err, controlplane.ErrOutcomeUnknown)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestABusyServiceNeverMeansThatTheKeyExists(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		answers := map[string]int{"ConditionalRequestConflict": http.StatusConflict, "TooManyRequests": http.StatusTooManyRequests}
		if p.Kind == rig.S3 {
			answers["SlowDown"] = http.StatusServiceUnavailable
		}
		root := p.OpenWith(t, twice).Root()
		for code, status := range answers {
			busy := func(x *rig.Exchange) { x.Fail(status, code, code) }
			var writes atomic.Int64
			p.Fault(rig.Forever, rig.Write, code, func(x *rig.Exchange) { writes.Add(1); busy(x) })
			_, err := root.PutIfAbsent(t.Context(), code, nil)
			require.ErrorContains(t, err, code)
			require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown, code)
			require.EqualValues(t, 2, writes.Load(), code)

			p.Fault(1, rig.Write, code, busy)
			created, err := root.PutIfAbsent(t.Context(), code, nil)
			require.NoError(t, err, code)
			require.True(t, created, code)
		}
	})
}

func TestThrottledRacersHaveOneWinner(t *testing.T) {
	rig.Slow(t)
	for name, c := range map[string]struct {
		options controlplane.Options
		pause   time.Duration
	}{
		"one write a second":          {controlplane.Options{}, time.Second},
		"throttled to the last retry": {twice, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			throughProxy(t, func(t *testing.T, p *rig.Proxy) {
				var mu sync.Mutex
				var last time.Time
				p.Fault(rig.Forever, rig.Write, "k", func(x *rig.Exchange) {
					mu.Lock()
					defer mu.Unlock()
					if time.Since(last) < c.pause {
						x.Fail(http.StatusTooManyRequests, "TooManyRequests", "One write a second")
					} else if x.Forward().Status == http.StatusOK {
						last = time.Now()
					}
				})
				root := p.OpenWith(t, c.options).Root()
				var winners atomic.Int64
				var racers sync.WaitGroup
				for range 8 {
					racers.Go(func() {
						created, err := root.PutIfAbsent(t.Context(), "k", []byte("same"))
						if assert.NoError(t, err) && created {
							winners.Add(1)
						}
					})
				}
				racers.Wait()
				require.EqualValues(t, 1, winners.Load())
			})
		})
	}
}

func TestARequestThatIsNeverAnsweredIsSentAgain(t *testing.T) {
	rig.Slow(t)
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.OpenWith(t, controlplane.Options{AttemptTimeout: 300 * time.Millisecond, Attempts: 20}).Root()
		for _, call := range fiveCalls {
			p.Fault(1, call.op, "k", (*rig.Exchange).Hang)
			require.NoError(t, call.do(t.Context(), root, "k"), call.name)
			require.GreaterOrEqual(t, len(p.Calls()), 2, call.name)
		}
	})
}

func TestPutOnceNeverSendsItsBytesTwice(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.Open(t).Root()
		require.NoError(t, root.PutOnce(t.Context(), "k", []byte("1"))) // net/http resends only on a reused connection
		p.Calls()
		for name, lose := range lostReplies {
			p.Script(lose)
			require.ErrorIs(t, root.PutOnce(t.Context(), "k", []byte(name)), controlplane.ErrOutcomeUnknown)
			require.Equal(t, []rig.Op{rig.Write}, ops(p.Calls()), name)
		}
	})
}

func TestAnUnsupportedConditionNeverBecomesAPlainWrite(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Fault(1, rig.Write, "k", func(x *rig.Exchange) { x.Fail(http.StatusNotImplemented, "NotImplemented", "No") })
		_, err := p.Open(t).Root().PutIfAbsent(t.Context(), "k", nil)
		require.ErrorIs(t, err, controlplane.ErrUnsupported)
		require.Equal(t, []rig.Op{rig.Write}, ops(p.Calls()))
	})
}

func TestACreateThatAPeerHasAlreadySwappedIsNoPlainConflict(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root, peer := p.Open(t).Root(), p.Open(t).Root()
		p.Fault(1, rig.Write, "counter", func(x *rig.Exchange) {
			x.Forward()
			ours, err := peer.Read(t.Context(), "counter")
			assert.NoError(t, err)
			_, err = peer.PutIfVersion(t.Context(), "counter", []byte("2"), ours.Version)
			assert.NoError(t, err)
			x.Drop()
		})
		_, err := root.Create(t.Context(), "counter", []byte("1"))
		require.ErrorIs(t, err, controlplane.ErrConflict)
		require.ErrorIs(t, err, controlplane.ErrOutcomeUnknown)

		_, err = root.Create(t.Context(), "counter", []byte("1"))
		require.ErrorIs(t, err, controlplane.ErrConflict)
		require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown, "no reply was lost")
	})
}

func TestA412ForARequestWithNoConditionIsNoConflict(t *testing.T) {
	t.Parallel()
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Plant(t, "_control/k", "")
		p.Script(func(x *rig.Exchange) {
			if x.Mutates() {
				x.Fail(http.StatusPreconditionFailed, "PreconditionFailed", "A policy forbids it")
			}
		})
		root := p.Open(t).Root()
		for _, err := range []error{root.Put(t.Context(), "k", nil), root.Delete(t.Context(), "k")} {
			require.ErrorContains(t, err, "A policy forbids it")
			require.NotErrorIs(t, err, controlplane.ErrConflict)
		}
	})
}

func TestAnObjectWhoseRivalHasGoneAgainIsStored(t *testing.T) {
	t.Parallel()
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		p.Plant(t, "f", "a rival's")
		p.Fault(1, rig.Write, "", func(x *rig.Exchange) {
			x.Forward()
			p.Remove(t, "f")
		})
		d := p.Open(t)
		_, err := d.Objects().Create(t.Context(), "f", rig.Body("ours"), nil)
		require.NoError(t, err)
		requireObject(t, d, "f", "ours")
	})
}

func TestASwapWhoseRefusalBreaksOffIsSentAgainAndBlamesNoBucket(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.Open(t).Root()
		version, err := root.Create(t.Context(), "k", []byte("1"))
		require.NoError(t, err)
		p.Remove(t, "_control/k")
		p.Fault(1, rig.Write, "_control/k", (*rig.Exchange).Cut)
		_, err = root.PutIfVersion(t.Context(), "k", []byte("2"), version)
		require.ErrorIs(t, err, controlplane.ErrConflict)
	})
}

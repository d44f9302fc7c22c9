package faultstore_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// inFakeTime runs a test on a new bucket, and on a handle that does not retry.
func inFakeTime(t *testing.T, test func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle)) {
	synctest.Test(t, func(t *testing.T) {
		bucket := faultstore.New(faultstore.Config{PageSize: 2})
		test(t, bucket, faultstore.Open(bucket, controlplane.Options{Attempts: 1}))
	})
}

func holds(t *testing.T, bucket *controlplane.Datastore, key string) bool {
	keys, err := bucket.Root().List(t.Context(), key)
	require.NoError(t, err)
	return slices.Contains(keys, key)
}

func TestEachFaultDoesWhatItsNameSays(t *testing.T) {
	for name, tt := range map[string]struct {
		fault               faultstore.Fault
		says                string
		unknown, now, later bool
		takes               time.Duration
	}{
		"lose the reply":        {fault: faultstore.LoseReply(), says: "dropped", unknown: true, now: true, later: true},
		"lose the request":      {fault: faultstore.LoseRequest(), says: "dropped", unknown: true},
		"land late":             {fault: faultstore.LandLate(time.Second), says: "dropped", unknown: true, later: true},
		"throttle":              {fault: faultstore.Throttle(), says: "slow down"},
		"deny":                  {fault: faultstore.Deny(), says: "access denied"},
		"delay":                 {fault: faultstore.Delay(time.Second), now: true, later: true, takes: time.Second},
		"delay past a time-out": {fault: faultstore.Delay(time.Minute), says: "timed out", unknown: true, takes: 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
				h.Inject(faultstore.Rule{Fault: tt.fault})
				start := time.Now()
				err := h.Root().PutOnce(t.Context(), "key", nil)
				if tt.says == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, tt.says)
				}
				if tt.unknown {
					require.ErrorIs(t, err, controlplane.ErrOutcomeUnknown)
				} else {
					require.NotErrorIs(t, err, controlplane.ErrOutcomeUnknown)
				}
				require.Equal(t, tt.takes, time.Since(start))
				require.Equal(t, tt.now, holds(t, bucket, "key"))
				time.Sleep(time.Hour)
				require.Equal(t, tt.later, holds(t, bucket, "key"))
			})
		})
	}
}

func TestARuleStrikesOnlyWhatItNamesAndAsOftenAsItSays(t *testing.T) {
	inFakeTime(t, func(t *testing.T, _ *controlplane.Datastore, h *faultstore.Handle) {
		ctx, store := t.Context(), h.Root()
		h.Inject(faultstore.Rule{Op: faultstore.Write, Key: "jobs/", Times: 2, Fault: faultstore.Deny()})
		require.NoError(t, store.Put(ctx, "other", nil))
		require.NoError(t, store.Delete(ctx, "jobs/1"))
		require.Error(t, store.Put(ctx, "jobs/1", nil))
		require.Error(t, store.Put(ctx, "jobs/2", nil))
		require.NoError(t, store.Put(ctx, "jobs/3", nil))

		remove := h.Inject(faultstore.Rule{Fault: faultstore.Deny()})
		require.Error(t, store.Put(ctx, "other", nil))
		remove()
		require.NoError(t, store.Put(ctx, "other", nil))
	})
}

func TestRulesComposeInTheOrderOfTheirInjection(t *testing.T) {
	inFakeTime(t, func(t *testing.T, _ *controlplane.Datastore, h *faultstore.Handle) {
		h.Inject(faultstore.Rule{Fault: faultstore.Delay(time.Second)})
		h.Inject(faultstore.Rule{Fault: faultstore.Deny()})
		start := time.Now()
		require.ErrorIs(t, h.Root().Put(t.Context(), "key", nil), controlplane.ErrAccessDenied)
		require.Equal(t, time.Second, time.Since(start))
	})
}

func TestASeedStrikesTheSameRequestsInAnyOrder(t *testing.T) {
	struck := func(seed uint64, backwards bool) (keys []string) {
		h := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{})
		h.Inject(faultstore.Rule{Rate: 0.25, Seed: seed, Fault: faultstore.Deny()})
		for n := range 1000 {
			if backwards {
				n = 999 - n
			}
			if key := fmt.Sprint(n); h.Root().Put(t.Context(), key, nil) != nil {
				keys = append(keys, key)
			}
		}
		slices.Sort(keys)
		return keys
	}
	require.InDelta(t, 250, len(struck(1, false)), 50)
	require.Equal(t, struck(1, false), struck(1, true))
	require.NotEqual(t, struck(1, false), struck(2, false))
}

func TestAFrozenHandlesWriteLandsWhenItThaws(t *testing.T) {
	inFakeTime(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		h.Freeze()
		done := make(chan error)
		go func() { done <- h.Root().Put(ctx, "key", nil) }()
		time.Sleep(time.Hour)
		require.False(t, holds(t, bucket, "key"))
		h.Thaw()
		require.NoError(t, <-done)
		require.True(t, holds(t, bucket, "key"))
	})
}

func TestAFreezeHoldsUpTheReplyToARequestInFlight(t *testing.T) {
	inFakeTime(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		h.Inject(faultstore.Rule{Fault: faultstore.Delay(2 * time.Second)})
		time.AfterFunc(time.Second, h.Freeze)
		time.AfterFunc(time.Hour, func() { _ = h.Close() })
		start := time.Now()
		require.NoError(t, h.Root().Put(t.Context(), "key", nil))
		require.Equal(t, time.Hour, time.Since(start))
		require.True(t, holds(t, bucket, "key"))
	})
}

func TestVersionsAndListingsAreAsOnS3(t *testing.T) {
	inFakeTime(t, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		ctx := t.Context()
		first, err := h.Root().Create(ctx, "a", []byte("bytes"))
		require.NoError(t, err)
		require.NoError(t, bucket.Root().Put(ctx, "a", []byte("others")))
		_, err = bucket.Root().PutIfVersion(ctx, "a", nil, first)
		require.ErrorIs(t, err, controlplane.ErrConflict)
		for _, key := range []string{"a", "b", "c"} {
			require.NoError(t, bucket.Root().Put(ctx, key, []byte("bytes")))
		}
		_, err = bucket.Root().PutIfVersion(ctx, "a", nil, first)
		require.NoError(t, err, "the same bytes have come back")

		keys, err := h.Root().List(ctx, "")
		require.NoError(t, err)
		require.Equal(t, []string{"a", "b", "c"}, keys)
		require.Equal(t, []faultstore.Request{
			{Op: faultstore.Write, Key: "_control/a", Condition: driver.IfAbsent},
			{Op: faultstore.List, Key: "_control/"},
			{Op: faultstore.List, Key: "_control/"},
		}, h.Requests())
	})
}

func TestABadRuleIsNamedAtOnce(t *testing.T) {
	h := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{})
	for says, rule := range map[string]faultstore.Rule{
		"Rule.Fault is required":          {},
		"Rule.Times must not be negative": {Fault: faultstore.Deny(), Times: -1},
		"Rule.Rate must be from 0 to 1":   {Fault: faultstore.Deny(), Rate: 10},

		`Rule.Op is "put", and must be Read, Stat, Write, Delete, List, BeginUpload, WritePart or AbortUpload`: {Fault: faultstore.Deny(), Op: "put"},
	} {
		require.PanicsWithValue(t, "faultstore: "+says, func() { h.Inject(rule) })
	}
}

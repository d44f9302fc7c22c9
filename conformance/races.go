package conformance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// The cases in which calls overlap.

func (t *trial) racers() int { return cmp.Or(t.harness.Racers, 8) }

// createRace gives each racer a handle of its own, so that a lock inside a handle
// proves nothing.
func (t *trial) createRace(ctx context.Context) (err error) {
	racers := make([]store, t.racers())
	for i := range racers {
		if racers[i], err = t.newHandle(ctx); err != nil {
			return err
		}
		if err := racers[i].lists(t.name + "/")(ctx); err != nil { // connect now, so that all start level
			return err
		}
	}
	return t.races(ctx, "created", len(racers), func(key string) (entry, error) {
		return func(i int, data []byte) (bool, error) { return racers[i].PutIfAbsent(ctx, key, data) }, nil
	})
}

// entry is one racer's try at a conditional write.
type entry func(racer int, data []byte) (won bool, err error)

// races expects one winner for a key that prepare has made ready. A broken store can survive
// one race by luck, so it is repeated, but only while that is quick: some services take many
// seconds to settle one.
func (t *trial) races(ctx context.Context, verb string, racers int, prepare func(key string) (entry, error)) error {
	const mostRounds, enough = 16, time.Second
	start := time.Now()
	for round := range mostRounds {
		key := t.key(fmt.Sprint(verb, "-", round))
		enter, err := prepare(key)
		if err == nil {
			err = t.race(ctx, verb, racers, key, enter)
		}
		if err != nil || time.Since(start) > enough {
			return err
		}
	}
	return nil
}

func (t *trial) race(ctx context.Context, verb string, racers int, key string, enter entry) error {
	won, start := make([]bool, racers), make(chan struct{})
	var group errgroup.Group
	for i := range racers {
		group.Go(func() (err error) {
			<-start
			won[i], err = enter(i, fmt.Append(nil, "racer ", i))
			return err
		})
	}
	close(start)
	if err := group.Wait(); err != nil {
		return fmt.Errorf("a conditional write in a race: %w", err)
	}
	winner := slices.Index(won, true)
	if winners := slices.DeleteFunc(won, func(w bool) bool { return !w }); len(winners) != 1 {
		return fmt.Errorf("%d of %d racers were told that they %s the record, and one must be", len(winners), racers, verb)
	}
	return explained("the record is not the winner's", t.root.holds(key, fmt.Sprint("racer ", winner)))(ctx)
}

// concurrentOverwrite reads a record while it is being replaced, as a contender reads a
// heartbeat. There are few writes, since GCS allows a key one a second.
func (t *trial) concurrentOverwrite(ctx context.Context) error {
	const writes, mostReads = 3, 500
	reader, err := t.newHandle(ctx)
	if err != nil {
		return err
	}
	key, values := t.key("record"), []string{strings.Repeat("a", 4096), strings.Repeat("b", 4096)}
	if err := t.root.put(key, values[0])(ctx); err != nil {
		return err
	}
	written := make(chan error, 1)
	go func() {
		var steps []step
		for n := range writes {
			steps = append(steps, t.root.put(key, values[(n+1)%2]))
		}
		written <- inOrder(ctx, steps...)
	}()
	for n := 0; err == nil && n < mostReads && len(written) == 0; n++ {
		var data []byte
		if data, err = reader.Get(ctx, key); err == nil && !slices.Contains(values, string(data)) {
			err = fmt.Errorf("it gave %d bytes that nobody wrote", len(data))
		}
		time.Sleep(time.Duration(n) * 50 * time.Microsecond)
	}
	if failed := <-written; err == nil {
		return failed
	}
	return fmt.Errorf("a Get during an overwrite saw neither the old record nor the new: %w", err)
}

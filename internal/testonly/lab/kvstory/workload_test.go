//go:build unix

package kvstory

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/lab/pusher"
)

var sharedKeys = []string{"tea", "coffee"}

func (w *world) uniqueValue() string { return fmt.Sprint("v", w.values.Add(1)) }

// putOnce writes a key that is never written again, so no later write can hide its loss.
func (w *world) putOnce(p *process) operation {
	value := w.uniqueValue()
	return w.put(p, value, value)
}

// work starts the clients and the pushers. The function that it returns waits for their end.
func (w *world) work() (finish func()) {
	var group sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	repeat := func(longestRest time.Duration, step func()) {
		group.Go(func() {
			for ctx.Err() == nil {
				step()
				select {
				case <-ctx.Done():
				case <-time.After(rand.N(longestRest)):
				}
			}
		})
	}
	for _, namespace := range []string{"alpha", "beta"} {
		w.site.Upgrade(w.t, namespace)
		datastore, scratch := w.site.Open(w.t), w.t.TempDir()
		repeat(2*ttl, func() { assert.NoError(w.t, w.push(datastore, namespace, filepath.Join(scratch, w.uniqueValue()))) })
	}
	for range 4 {
		repeat(600*time.Millisecond, w.request)
	}
	return func() {
		cancel()
		group.Wait()
	}
}

// flurry makes requests overlap, which those of the resting clients seldom do.
func (w *world) flurry() {
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			for range 4 {
				w.request()
			}
		})
	}
	group.Wait()
}

func (w *world) anyProcess() *process { return w.seats[rand.N(len(w.seats))].process.Load() }

func (w *world) request() {
	p, key := w.anyProcess(), sharedKeys[rand.N(len(sharedKeys))]
	if p.HasEnded() {
		return
	}
	switch rand.N(5) {
	case 0:
		w.putOnce(p)
	case 1:
		w.put(p, key, w.uniqueValue())
	case 2:
		w.putUnderKey(p, key)
	default:
		if w.get(p, key).outcome == done && p != w.holder.Load() {
			w.figures.add(followerReads, 1)
		}
	}
}

// putUnderKey is one write, which is sent to any host until it is acknowledged. Later it is sent
// once more, outside the history, where it must change nothing.
func (w *world) putUnderKey(p *process, key string) {
	value := w.uniqueValue()
	o := w.try(p, operation{method: http.MethodPut, key: key, value: value, idempotencyKey: value})
	for tries := 1; o.outcome != done && tries < 10; tries++ {
		time.Sleep(ttl / 5)
		again := w.try(w.anyProcess(), o)
		w.figures.add(retries, 1)
		o.end = again.end
		if again.outcome != refused {
			o.outcome = again.outcome
		}
	}
	if w.record(o).outcome != done {
		return
	}
	if earlier := w.lastUnderKey.Swap(&o); earlier != nil && w.honoursKeys {
		w.try(w.anyProcess(), *earlier)
		w.figures.add(retries, 1)
	}
}

func (w *world) push(d *controlplane.Datastore, namespace, dir string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	move, err := pusher.FirstPush(ctx, d, namespace, dir)
	if err != nil {
		return err
	}
	w.figures.add("pushes", 1)
	w.figures.add("records moved by pushes", len(move.Moved))
	return nil
}

// readBack reads every key from a new process, which knows only what the bucket holds. It
// returns how many of the keys that were written once, and acknowledged, are missing.
func (w *world) readBack() (lost int) {
	p := w.seats[0].process.Load()
	w.awaitHolder(nil)
	for _, key := range sharedKeys {
		await(w.t, "a read", func() bool { return w.get(p, key).outcome == done })
	}
	for _, o := range slices.Clone(w.operations) {
		if o.method != http.MethodPut || o.key != o.value {
			continue
		}
		var read operation
		await(w.t, "a read", func() bool {
			read = w.get(p, o.key)
			return read.outcome == done
		})
		if o.outcome == done && read.value != o.value {
			lost++
		}
	}
	return lost
}

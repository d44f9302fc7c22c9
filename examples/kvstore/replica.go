package main

import (
	"context"
	"encoding/json"
	"iter"
	"sync"

	"github.com/bucketplane/bucketplane/commitlog"
)

// change is one entry of the log. One with no key changes nothing.
type change struct {
	Key    string `json:"key,omitempty"`
	Value  []byte `json:"value,omitempty"`
	Delete bool   `json:"delete,omitempty"`
}

// replica is one host's copy of the state. Entries reach it from the log and, on the holder,
// from its own appends, in any order and perhaps twice. It applies each once, in order.
type replica struct {
	mu      sync.Mutex
	values  map[string][]byte
	applied int64            // the index of the last entry in values
	early   map[int64]change // those that have arrived before their turn
	changed chan struct{}    // if not nil, it is closed when applied next rises
}

func (r *replica) apply(index int64, c change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.values == nil {
		r.values, r.early = map[string][]byte{}, map[int64]change{}
	}
	if index > r.applied {
		r.early[index] = c
	}
	r.advance()
}

// advance applies the entries whose turn has come. The caller holds the lock.
func (r *replica) advance() {
	for c, ok := r.early[r.applied+1]; ok; c, ok = r.early[r.applied+1] {
		r.applied++
		delete(r.early, r.applied)
		if c.Delete {
			delete(r.values, c.Key)
		} else if c.Key != "" {
			r.values[c.Key] = c.Value
		}
	}
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// await returns once an entry has been applied.
func (r *replica) await(ctx context.Context, index int64) error {
	for {
		r.mu.Lock()
		if r.changed == nil {
			r.changed = make(chan struct{})
		}
		applied, changed := r.applied, r.changed
		r.mu.Unlock()
		if applied >= index {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *replica) get(key string) (value []byte, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, found = r.values[key]
	return value, found
}

func (r *replica) snapshot() (commitlog.Snapshot, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	data, err := json.Marshal(r.values)
	return commitlog.Snapshot{Index: r.applied, Data: data}, err
}

// restore takes a snapshot that is ahead of the replica, and returns the index to read after.
func (r *replica) restore(s commitlog.Snapshot) (int64, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.Index > r.applied {
		var values map[string][]byte
		if err := json.Unmarshal(s.Data, &values); err != nil {
			return 0, err
		}
		early := map[int64]change{}
		for index, c := range r.early {
			if index > s.Index {
				early[index] = c
			}
		}
		r.values, r.applied, r.early = values, s.Index, early
		r.advance()
	}
	return r.applied, nil
}

// load brings the replica up to date through read, which is the log's Entries or its Follow.
// After any failure, ErrCompacted included, the remedy is to call it again.
func (r *replica) load(ctx context.Context, log *commitlog.Log, read func(context.Context, int64) iter.Seq2[commitlog.Entry, error]) error {
	snapshot, err := log.Snapshot(ctx)
	if err != nil {
		return err
	}
	after, err := r.restore(snapshot)
	if err != nil {
		return err
	}
	for entry, err := range read(ctx, after) {
		var c change
		if err == nil {
			err = json.Unmarshal(entry.Data, &c)
		}
		if err != nil {
			return err
		}
		r.apply(entry.Index, c)
	}
	return nil
}

// Package faultstore is a bucket that fails on demand, for testing code that uses a
// datastore, a lease or a sync.
//
// Make a bucket with [New], and [Open] one [Handle] on it for each process that the test
// pretends to have. A handle is a datastore whose requests can be made to fail, with
// [Handle.Inject], or to stand still, with [Handle.Freeze].
//
// Faults strike single requests, below the datastore's retries. So one lost reply is
// usually survived, as in production. To let a fault through to the caller, leave
// [Rule].Times at zero, or open the handle with Attempts set to 1.
//
// Nothing here needs a network or keeps a goroutine, so it works inside testing/synctest,
// where retries, delays and a lease's TTL take no real time.
package faultstore

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/inprocess"
	"github.com/bucketplane/bucketplane/internal/private"
)

// Config describes a bucket. The zero value is like S3.
type Config struct {
	// PageSize is the most keys in one page of a listing; 1,000 by default.
	PageSize int
}

// New returns an empty datastore in memory, which itself never fails. As on S3, equal
// bytes have equal versions, and a listing is a scan in key order, with a request for
// each page. It declares DatastoreWideLease.
func New(c Config) *controlplane.Datastore {
	return (&inprocess.Memory{VersionByContent: true, PageSize: cmp.Or(max(c.PageSize, 0), 1000)}).Open()
}

// Handle is one pretended process's view of a bucket. It is safe for concurrent use.
type Handle struct {
	// Datastore is what the code under test is given. Closing it thaws the handle, and
	// leaves the bucket open.
	*controlplane.Datastore

	mu       sync.Mutex
	rules    []*activeRule
	requests []Request
	thawed   chan struct{} // nil unless the handle is frozen
}

// Open returns a new handle on bucket, with no faults yet. The bucket is usually from
// [New], but may be any datastore. Open panics if o is out of range.
func Open(bucket *controlplane.Datastore, o controlplane.Options) *Handle {
	next, prefix := private.Of(bucket).Driver()
	h := &Handle{}
	var err error
	h.Datastore, err = controlplane.New(faultyDriver{h, next, prefix}, controlplane.Config{
		Type:         bucket.Provider().Type(),
		BucketURL:    strings.TrimSuffix(bucket.Location()+"/", prefix),
		Prefix:       prefix,
		Capabilities: bucket.Provider().Capabilities(),
		Options:      o,
	})
	if err != nil {
		panic("faultstore: " + err.Error())
	}
	*private.Of(h.Datastore).PartSize() = *private.Of(bucket).PartSize()
	return h
}

// Inject applies a rule to the handle's requests, until remove is called. If several rules
// strike one request, the earliest gets it first. Inject panics if the rule has no fault,
// or is out of range.
func (h *Handle) Inject(r Rule) (remove func()) {
	active := activate(r)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rules = append(h.rules, active)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.rules = slices.DeleteFunc(h.rules, func(r *activeRule) bool { return r == active })
	}
}

// Freeze pretends that the process has been stopped. Its requests, and the replies to
// those in flight, wait until [Handle.Thaw], even if their contexts end. They are then
// delivered, however stale. Its timers run on, so a lease's holder sees its time run out.
func (h *Handle) Freeze() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.thawed == nil {
		h.thawed = make(chan struct{})
	}
}

// Thaw ends a [Handle.Freeze], if there is one.
func (h *Handle) Thaw() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.thawed != nil {
		close(h.thawed)
		h.thawed = nil
	}
}

func (h *Handle) waitWhileFrozen() {
	h.mu.Lock()
	thawed := h.thawed
	h.mu.Unlock()
	if thawed != nil {
		<-thawed
	}
}

// Requests returns every request that the handle has made, in order. Each retry is one,
// and so is a request that a fault kept from the bucket.
func (h *Handle) Requests() []Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.requests)
}

// record notes a request, and returns the faults that strike it.
func (h *Handle) record(r Request) (faults []Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, r)
	for _, rule := range h.rules {
		if rule.strikes(r) {
			faults = append(faults, rule.Fault)
		}
	}
	return faults
}

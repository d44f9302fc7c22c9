package faultstore

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// Op is a kind of request.
type Op string

// The kinds of request. More may be added.
const (
	Read   Op = "read"
	Stat   Op = "stat" // also how a write is read back after its reply was lost
	Write  Op = "write"
	Delete Op = "delete"
	List   Op = "list"

	// An object of over 16 MiB is stored by a BeginUpload, a WritePart for each part, and then a
	// Write, which alone changes the key. Each range of one is a Read.
	BeginUpload Op = "begin-upload"
	WritePart   Op = "write-part"
	AbortUpload Op = "abort-upload"
)

// Request is one request to the bucket.
type Request struct {
	// Op is its kind.
	Op Op
	// Key is its key, or a listing's prefix, relative to the datastore's prefix. The root's
	// record "jobs/1" is "_control/jobs/1".
	Key string
	// Condition is what guards a write or a delete.
	Condition driver.ConditionKind
}

// Rule says which requests a fault strikes. With nothing but Fault, it strikes them all.
type Rule struct {
	// Fault is what happens to them. It is required.
	Fault Fault
	// Op, if set, limits the rule to that kind of request.
	Op Op
	// Key, if set, limits the rule to requests whose key contains this text.
	Key string
	// Times, if set, ends the rule after it has struck that many requests.
	Times int
	// Rate, if set, is the chance that a matching request is struck, up to 1.
	Rate float64
	// Seed makes Rate repeatable. Whether the nth request of one kind for one key is struck
	// depends on the seed, and not on the order in which goroutines run.
	Seed uint64
}

// activeRule is a rule and what it has seen. Its handle's lock guards it.
type activeRule struct {
	Rule
	struck int
	seen   map[Request]uint64
}

func activate(r Rule) *activeRule {
	switch {
	case r.Fault == nil:
		panic("faultstore: Rule.Fault is required")
	case !slices.Contains([]Op{"", Read, Stat, Write, Delete, List, BeginUpload, WritePart, AbortUpload}, r.Op):
		panic(fmt.Sprintf("faultstore: Rule.Op is %q, and must be Read, Stat, Write, Delete, List, BeginUpload, WritePart or AbortUpload", r.Op))
	case r.Times < 0:
		panic("faultstore: Rule.Times must not be negative")
	case !(r.Rate >= 0 && r.Rate <= 1):
		panic("faultstore: Rule.Rate must be from 0 to 1")
	}
	return &activeRule{Rule: r, seen: map[Request]uint64{}}
}

func (a *activeRule) strikes(r Request) bool {
	matches := (a.Op == "" || a.Op == r.Op) && strings.Contains(r.Key, a.Key)
	spent := a.Times > 0 && a.struck == a.Times
	if !matches || spent || (a.Rate > 0 && a.draw(r) >= a.Rate) {
		return false
	}
	a.struck++
	return true
}

// draw returns a request's luck, from 0 to 1.
func (a *activeRule) draw(r Request) float64 {
	a.seen[r]++
	hash := fnv.New64a()
	fmt.Fprint(hash, r, a.seen[r])
	return rand.New(rand.NewPCG(a.Seed, hash.Sum64())).Float64()
}

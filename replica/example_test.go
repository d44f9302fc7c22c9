package replica_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/localstore"
	"github.com/bucketplane/bucketplane/replica"
)

// tickets hands out numbers, each once.
type tickets struct{ last int }

func (t *tickets) Apply(int64, []byte) ([]byte, error) {
	t.last++
	return fmt.Append(nil, t.last), nil
}

func (t *tickets) Snapshot() (io.Reader, error) { return strings.NewReader(fmt.Sprint(t.last)), nil }

func (t *tickets) Restore(snapshot io.Reader) error {
	_, err := fmt.Fscan(snapshot, &t.last)
	return err
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	machine := &tickets{}
	node, err := replica.New(localstore.OpenMemory().Provider(), "tickets", machine, replica.Options{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = node.Run(ctx) }() // if it ends, the calls below fail with its cause

	for _, customer := range []string{"ada", "bob", "ada"} {
		ticket, err := node.ProposeOnce(ctx, customer, nil)
		fmt.Println(customer, string(ticket), err)
	}
	err = node.Read(ctx, func() error {
		fmt.Println(machine.last, "handed out")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// ada 1 <nil>
	// bob 2 <nil>
	// ada 1 <nil>
	// 2 handed out
}

// A machine is tested on a bucket in memory that fails on demand. In a test, run this inside
// testing/synctest, where the pauses after failures and the TTL take no time.
func Example_underFaults() {
	bucket := faultstore.New(faultstore.Config{})
	start := func(seed uint64) (node *replica.Node, machine *tickets, stop func()) {
		link := faultstore.Open(bucket, controlplane.Options{})
		link.Inject(faultstore.Rule{Op: faultstore.Write, Rate: 0.2, Seed: seed, Fault: faultstore.LoseReply()})
		link.Inject(faultstore.Rule{Op: faultstore.Write, Rate: 0.1, Seed: seed + 1, Fault: faultstore.LandLate(time.Millisecond)})
		machine = &tickets{}
		node, err := replica.New(link.Provider(), "tickets", machine, replica.Options{})
		if err != nil {
			log.Fatal(err)
		}
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { _ = node.Run(ctx) }) // if it fails, so do the proposals
		return node, machine, func() { cancel(); running.Wait() }
	}

	// Each host asks again for all the tickets of the one before, and for three more.
	for host := range 3 {
		node, machine, stop := start(uint64(10 * host))
		for customer := range 3 * (host + 1) {
			if _, err := node.ProposeOnce(context.Background(), fmt.Sprint(customer), nil); err != nil {
				log.Fatal(err)
			}
		}
		stop()
		fmt.Println(machine.last)
	}
	// Output:
	// 3
	// 6
	// 9
}

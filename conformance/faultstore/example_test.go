package faultstore_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/lease"
)

// A failed write may have been stored all the same, so code that claims a job must look
// before it concludes anything.
func Example_lostReply() {
	ctx := context.Background()
	bucket := faultstore.New(faultstore.Config{})
	worker := faultstore.Open(bucket, controlplane.Options{Attempts: 1})
	worker.Inject(faultstore.Rule{Op: faultstore.Write, Key: "jobs/", Times: 1, Fault: faultstore.LoseReply()})
	worker.Inject(faultstore.Rule{Op: faultstore.Stat, Times: 1, Fault: faultstore.LoseRequest()})

	claimed, err := worker.Root().PutIfAbsent(ctx, "jobs/1", []byte("worker-a"))
	if errors.Is(err, controlplane.ErrOutcomeUnknown) {
		fmt.Println("no answer, so look")
		var owner []byte
		owner, err = worker.Root().Get(ctx, "jobs/1")
		claimed = string(owner) == "worker-a"
	}
	fmt.Println("claimed:", claimed, err)
	fmt.Println("requests:", len(worker.Requests()))
	// Output:
	// no answer, so look
	// claimed: true <nil>
	// requests: 3
}

// A holder that is frozen for longer than its TTL loses the lease to a rival. This example
// waits three seconds; inside testing/synctest it would take no time.
func Example_frozenHolder() {
	ctx := context.Background()
	bucket := faultstore.New(faultstore.Config{})
	process := faultstore.Open(bucket, controlplane.Options{})
	holder, _ := lease.New(process.Provider(), lease.Options{TTL: 3 * time.Second})
	rival, _ := lease.New(bucket.Provider(), lease.Options{})

	err := holder.Run(ctx, func(_ context.Context, hold *lease.Hold) error {
		process.Freeze()
		defer process.Thaw()
		return rival.Run(ctx, func(_ context.Context, next *lease.Hold) error {
			fmt.Println("fence", next.Fence(), "has replaced fence", hold.Fence())
			return nil
		})
	})
	fmt.Println("lost:", errors.Is(err, lease.ErrLost))
	// Output:
	// fence 2 has replaced fence 1
	// lost: true
}

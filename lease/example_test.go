package lease_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/localstore"
)

func Example() {
	datastore := localstore.OpenMemory() // or anystore.Open(ctx, "s3://acme/prod", …)
	writer, err := lease.New(datastore.Provider(), lease.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		err := writer.Run(context.Background(), func(ctx context.Context, hold *lease.Hold) error {
			// Claim the database with the fence, then write to it until ctx ends.
			fmt.Println("writing under fence", hold.Fence())
			return ctx.Err()
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// writing under fence 1
	// writing under fence 2
}

func ExampleLease_RunOrStandBy() {
	ctx := context.Background()
	job, err := lease.New(localstore.OpenMemory().Provider(), lease.Options{Name: "backup"})
	if err != nil {
		log.Fatal(err)
	}
	backUp := func(context.Context, *lease.Hold) error { return nil }
	today := lease.Period(time.Now(), 24*time.Hour, time.UTC)
	for range 2 {
		ran, err := job.RunOrStandBy(ctx, today, 3*time.Hour, backUp)
		switch {
		case !ran && errors.Is(err, lease.ErrHeld):
			fmt.Println("not done, and another host is still at it:", err)
		case err != nil:
			fmt.Println("failed:", err)
		case ran:
			fmt.Println("done here")
		default:
			fmt.Println("done already")
		}
	}
	// Output:
	// done here
	// done already
}

func TestADaemonGoesOnUnderANewFenceAfterALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer, err := lease.New(localstore.OpenMemory().Provider(), lease.Options{})
		require.NoError(t, err)
		fences := make(chan int64)
		go func() {
			_ = writer.Serve(t.Context(), func(ctx context.Context, hold *lease.Hold) error { // until the test ends
				fences <- hold.Fence()
				<-ctx.Done()
				return nil
			})
		}()
		require.NoError(t, writer.ForceRelease(t.Context(), <-fences))
		require.EqualValues(t, 2, <-fences) // it noticed at its next renewal, 10 s of fake time later
	})
}

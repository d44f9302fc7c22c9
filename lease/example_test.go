package lease_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"testing/synctest"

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

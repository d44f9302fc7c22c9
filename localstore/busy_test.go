package localstore

import (
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
)

func TestWindowsErrorsForABusyFileAreWaitedOutAndThenRetried(t *testing.T) {
	defer func(really bool) { onWindows = really }(onWindows)
	onWindows = true
	busyFor := func(tries int) func() error {
		return func() error {
			if tries--; tries < 0 {
				return nil
			}
			return &os.LinkError{Op: "rename", Err: windowsSharingViolation}
		}
	}
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, whenNotBusy(busyFor(100)))
		require.Equal(t, driver.NotApplied, failure.Classify(unapplied(whenNotBusy(busyFor(1_000_000)))).Outcome)
		onWindows = false
		require.Error(t, whenNotBusy(busyFor(1)), "the number means something else here")
	})
}

package commitlog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestThreeTimingsAreEnoughToTellASlowRequest(t *testing.T) {
	var recent timings
	for _, took := range []time.Duration{time.Minute, time.Second, 2 * time.Second} {
		_, known := recent.begin(writeOf(1))
		require.False(t, known)
		recent.record(writeOf(1), took)
	}
	patience, known := recent.begin(writeOf(1))
	require.True(t, known)
	require.Equal(t, 6*time.Second, patience, "three times the median")
}

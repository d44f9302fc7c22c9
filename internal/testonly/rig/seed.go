package rig

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// IsTorture reports whether the long runs have been asked for.
func IsTorture() bool { return os.Getenv("BUCKETPLANE_TORTURE") != "" }

// Seed returns the seed in BUCKETPLANE_SEED, or else a new one, and logs it.
func Seed(t *testing.T) (seed uint64) {
	seed = rand.Uint64()
	if given := os.Getenv("BUCKETPLANE_SEED"); given != "" {
		var err error
		seed, err = strconv.ParseUint(given, 10, 64)
		require.NoError(t, err)
	}
	t.Log("seed", seed)
	return seed
}

package disk

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// slowVolume takes its time over each flush, and makes durable what was written before that began.
type slowVolume struct {
	takes                   time.Duration
	err                     error
	written, durable, syncs atomic.Int64
}

func (v *slowVolume) Close() error { return nil }

func (v *slowVolume) Sync() (err error) {
	written := v.written.Load()
	time.Sleep(v.takes)
	if v.syncs.Add(1) == 1 && v.err != nil {
		return v.err
	}
	v.durable.Store(written)
	return nil
}

// flushMany has a hundred writers flush over a second, and returns how many had to do so alone.
func flushMany(t *testing.T, v *slowVolume) int64 {
	var alone atomic.Int64
	synctest.Test(t, func(t *testing.T) {
		b := &Batches{volume: v}
		var writers sync.WaitGroup
		for range 100 {
			time.Sleep(10 * time.Millisecond)
			writers.Go(func() {
				mine, isAlone := v.written.Add(1), false
				assert.NoError(t, b.Flush(func() error { isAlone = true; alone.Add(1); return nil }))
				assert.True(t, isAlone || v.durable.Load() >= mine, "a flush that was under way already was taken for this one's")
			})
		}
		writers.Wait()
	})
	return alone.Load()
}

func TestFlushesThatOverlapShareTheNextOne(t *testing.T) {
	v := &slowVolume{takes: 105 * time.Millisecond}
	require.Zero(t, flushMany(t, v))
	require.LessOrEqual(t, v.syncs.Load(), int64(12))
}

func TestAfterAFailureOfTheVolumeEveryFileIsFlushedAlone(t *testing.T) {
	require.EqualValues(t, 100, flushMany(t, &slowVolume{takes: 105 * time.Millisecond, err: errors.New("some file could not be written")}))
}

func TestAVolumeThatOthersKeepBusyIsGivenUp(t *testing.T) {
	require.Greater(t, flushMany(t, &slowVolume{takes: 305 * time.Millisecond}), int64(30))
}

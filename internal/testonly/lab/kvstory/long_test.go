//go:build unix && kvstory

package kvstory

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoAcknowledgedWriteIsLostThroughKillsPausesPartitionsAndPushes(t *testing.T) {
	run := size{s3Worlds: 2, gcsWorlds: 7, rounds: 12, handovers: 4}
	total := play(t, buildExample(t), run)
	assert.Zero(t, total[lostWrites])
	assert.Equal(t, run.s3Worlds+run.gcsWorlds, total[linearizable])
	for _, figure := range []string{"records moved by pushes", followerReads, retries, "compactions", "restores"} {
		assert.Positive(t, total[figure], figure)
	}
}

func TestAPlainPutInPlaceOfTheLogLosesAcknowledgedWrites(t *testing.T) {
	run := size{s3Worlds: 2, gcsWorlds: 7, rounds: 4, handovers: 1, isControl: true}
	total := play(t, build(t, "testdata/plainput"), run)
	assert.Positive(t, total[lostWrites])
	assert.Less(t, total[linearizable], run.s3Worlds+run.gcsWorlds)
}

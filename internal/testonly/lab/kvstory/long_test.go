//go:build unix && kvstory

package kvstory

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoAcknowledgedWriteIsLostThroughKillsPausesPartitionsAndPushes(t *testing.T) {
	run := size{s3Worlds: 2, gcsWorlds: 7, rounds: 12, handovers: 4}
	total := play(t, build(t, ""), run)
	assert.Zero(t, total[lostWrites])
	assert.Equal(t, run.s3Worlds+run.gcsWorlds, total[linearizable])
	assert.Positive(t, total["records moved by pushes"])
}

func TestAPlainPutInPlaceOfTheLogLosesAcknowledgedWrites(t *testing.T) {
	run := size{s3Worlds: 2, gcsWorlds: 7, rounds: 4, handovers: 1}
	total := play(t, build(t, "testdata/plainput.go"), run)
	assert.Positive(t, total[lostWrites])
	assert.Less(t, total[linearizable], run.s3Worlds+run.gcsWorlds)
}

package doctor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/doctor"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestFilesThatSwampsMoveWouldRevertAreListed(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	site.Upgrade(t, "infra")
	for _, key := range []string{"logs/edited", "infra/logs/edited", "logs/inherited", "infra/logs/new", "notes/unmoved", "infra/notes/unmoved"} {
		site.Plant(t, key, key)
	}
	f := examine(t, site.Open(t)).findings["root-copies"]
	assert.Equal(t, doctor.Warning, f.Result)
	assert.Regexp(t, ` over "infra/logs/edited"$`, f.Detail)

	site.Plant(t, "infra/_index/_meta.json", `{"version":2,"partitions":[],"commitSeq":1}`)
	assert.Equal(t, doctor.OK, examine(t, site.Open(t)).findings["root-copies"].Result)
}

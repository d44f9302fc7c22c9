package doctor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/doctor"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestALeaseAtOrNearTheLargestFenceIsNotSafe(t *testing.T) {
	t.Parallel()
	for key, named := range map[string]string{
		"writer/fence-999999999999":                             "writer/",
		"lineage/bucketplane/leases/backup/fence-999998999999":  "leases/backup/",
		"lineage/bucketplane/leases/backup/fence-999998999998":  "",
		"lineage/bucketplane/leases/backup/wanted-999999999999": "",
	} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			site := rig.New(t, rig.Memory)
			site.Plant(t, "_control/"+key, "{}")
			r := examine(t, site.Open(t))
			if named == "" {
				assert.Empty(t, r.notOK)
				return
			}
			assert.Equal(t, results{"fences": doctor.Failed}, r.notOK)
			assert.Contains(t, r.findings["fences"].Detail, named)
			assert.Contains(t, r.findings["fences"].Next, "Fences never go down")
		})
	}
}

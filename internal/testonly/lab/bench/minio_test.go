//go:build bench

package bench

import (
	"testing"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// minIO is started by the first section that needs it, and serves the rest.
var minIO *rig.MinIO

// newMinIO returns a fresh bucket on a real S3 server, for work in which ministack would be
// the bottleneck. Its data is in memory if there is room, so that it does not share the clients'
// disk, as a real bucket would not. Its kind is [rig.S3]. Sections run one at a time, so there is no lock.
func newMinIO(t *testing.T) *rig.Site {
	if minIO == nil {
		minIO = rig.StartMinIO(t, rig.FindProgram(t, "BUCKETPLANE_MINIO", "minio"), roomInMemory(8<<30))
	}
	return minIO.NewSite(t)
}

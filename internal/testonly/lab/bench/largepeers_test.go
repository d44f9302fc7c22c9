//go:build bench

package bench

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// The peers get enough connections to be bound by the machine, and compute no checksum that they
// can do without.
const (
	rcloneForLarge = "--s3-upload-concurrency 32 --s3-chunk-size 8M --s3-disable-checksum --multi-thread-streams 32 --multi-thread-chunk-size 16M --multi-thread-cutoff 16M --ignore-checksum"
	s5cmdForLarge  = "--concurrency 32 --part-size 16"
)

// copier moves the large file between a directory and a bucket, in a process of its own.
type copier func(ctx context.Context, direction task, s *rig.Site, dir string) error

func rcloneCopier(t *testing.T) copier {
	program := rig.FindProgram(t, "BUCKETPLANE_RCLONE", "rclone")
	return func(ctx context.Context, direction task, s *rig.Site, dir string) error {
		backEnd, settings := rcloneFlagsFor(s)
		return runTool(ctx, program, slices.Concat([]string{"copyto", "--no-check-dest"}, settings, strings.Fields(rcloneForLarge), ends(direction, backEnd, s, dir)))
	}
}

func s5cmdCopier(t *testing.T) copier {
	program := rig.FindProgram(t, "BUCKETPLANE_S5CMD", "s5cmd")
	return func(ctx context.Context, direction task, s *rig.Site, dir string) error {
		return runTool(ctx, program, slices.Concat([]string{"--endpoint-url", s.Endpoint, "cp"}, strings.Fields(s5cmdForLarge), ends(direction, "s3://", s, dir)))
	}
}

// ends returns where the large file comes from, and where it goes.
func ends(direction task, scheme string, s *rig.Site, dir string) []string {
	return fromAndTo(direction, filepath.Join(dir, largeName), scheme+placeOf(s)+"/"+largeName)
}

//go:build bench

package bench

import (
	"context"
	"os"
	"os/exec"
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
		backEnd, settings := ":s3:", []string{
			"--s3-provider", "Minio", "--s3-endpoint", s.Endpoint, "--s3-region", region,
			"--s3-access-key-id", accessKey, "--s3-secret-access-key", rig.Secret, "--s3-no-check-bucket", "--s3-no-head",
		}
		if s.Kind == rig.GCS {
			backEnd, settings = ":gcs:", []string{"--gcs-anonymous", "--gcs-endpoint", s.Endpoint + "/storage/v1/"}
		}
		return runCopier(ctx, program, slices.Concat([]string{"copyto", "--no-check-dest"}, settings, strings.Fields(rcloneForLarge), ends(direction, backEnd, s, dir)))
	}
}

func s5cmdCopier(t *testing.T) copier {
	program := rig.FindProgram(t, "BUCKETPLANE_S5CMD", "s5cmd")
	return func(ctx context.Context, direction task, s *rig.Site, dir string) error {
		return runCopier(ctx, program, slices.Concat([]string{"--endpoint-url", s.Endpoint, "cp"}, strings.Fields(s5cmdForLarge), ends(direction, "s3://", s, dir)))
	}
}

// ends returns where the large file comes from, and where it goes.
func ends(direction task, scheme string, s *rig.Site, dir string) []string {
	local, remote := filepath.Join(dir, largeName), scheme+s.Bucket+"/"+s.Prefix+"/"+namespace+"/"+largeName
	if direction == pulling {
		return []string{remote, local}
	}
	return []string{local, remote}
}

func runCopier(ctx context.Context, program string, arguments []string) error {
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Env = []string{ // none of the user's settings
		"RCLONE_CONFIG=" + os.DevNull, "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=" + region, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + rig.Secret,
	}
	_, err := output(cmd)
	return err
}

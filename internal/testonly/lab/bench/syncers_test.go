//go:build bench

package bench

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const rcloneVar = "BUCKETPLANE_RCLONE"

// syncer pushes or pulls a directory on S3. Each call is a new process, so that
// every tool pays for its start and its connections.
type syncer func(ctx context.Context, direction task, s *rig.Site, dir string) error

// The columns of syncers. rclone runs with both of its ways to list, since either
// can be the faster, and ratios are to the faster.
var syncerNames = []string{"bucketplane", "rclone", "rclone --fast-list"}

func syncers(t *testing.T) (all []syncer, rcloneVersion string) {
	program, err := exec.LookPath(cmp.Or(os.Getenv(rcloneVar), "rclone"))
	require.NoError(t, err, "rclone is missing: put it on the PATH, or set %s to its path", rcloneVar)
	printed, err := runRclone(t.Context(), program, "version")
	require.NoError(t, err)
	rcloneVersion, _, _ = strings.Cut(string(printed), "\n")
	return []syncer{syncOurs, syncRclone(program), syncRclone(program, "--fast-list")}, rcloneVersion
}

func syncOurs(ctx context.Context, direction task, s *rig.Site, dir string) error {
	_, err := job{Task: direction, URL: s.URL(), Dir: dir}.spawn(ctx)
	return err
}

func syncRclone(program string, more ...string) syncer {
	return func(ctx context.Context, direction task, s *rig.Site, dir string) error {
		from, to := dir, ":s3:"+s.Bucket+"/"+s.Prefix+"/"+namespace
		if direction == pulling {
			from, to = to, from
		}
		_, err := runRclone(ctx, program, slices.Concat([]string{
			"sync", from, to, "--checksum",
			"--transfers", strconv.Itoa(concurrency), "--checkers", strconv.Itoa(concurrency),
			"--s3-provider", "Other", "--s3-endpoint", s.Endpoint, "--s3-region", region, "--s3-list-version", "2",
			"--s3-access-key-id", accessKey, "--s3-secret-access-key", rig.Secret,
			// These spare it every request but the listings and the transfers.
			"--s3-no-check-bucket", "--s3-no-head", "--s3-no-head-object", "--use-server-modtime", "--no-update-dir-modtime",
		}, more)...)
		return err
	}
}

func runRclone(ctx context.Context, program string, arguments ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Env = []string{"RCLONE_CONFIG=" + os.DevNull, "AWS_EC2_METADATA_DISABLED=true"} // none of the user's settings
	return output(cmd)
}

// pair is one tool's bucket, with a directory that pushes and one that pulls.
type pair struct {
	*wire
	sync     syncer
	from, to string
}

func (p pair) dir(direction task) string {
	if direction == pulling {
		return p.to
	}
	return p.from
}

func (p pair) time(t *testing.T, direction task) sample {
	flushDisks()
	return p.measure(t, func() error { return p.sync(t.Context(), direction, p.Site, p.dir(direction)) })
}

// load syncs without the proxy and its delay.
func (p pair) load(t *testing.T, direction task) {
	require.NoError(t, p.sync(t.Context(), direction, p.direct, p.dir(direction)))
}

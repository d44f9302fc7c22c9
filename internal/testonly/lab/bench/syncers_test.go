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

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// syncer is a tool with its settings. Each run is a new process, so that every tool pays for
// its start and its connections.
type syncer struct {
	tool, settings string
	run            func(ctx context.Context, direction task, s *rig.Site, dir string) error
}

// ourCommand builds the command, which is what a user would run in the peers' place.
func ourCommand(t *testing.T) syncer {
	program := filepath.Join(t.TempDir(), "bucketplane")
	_, err := output(exec.CommandContext(t.Context(), "go", "-C", rig.Root(), "build", "-buildvcs=false", "-o", program, "./cmd/bucketplane"))
	require.NoError(t, err)
	return syncer{tool: "bucketplane", run: func(ctx context.Context, direction task, s *rig.Site, dir string) error {
		if *profiles != "" { // the command cannot profile itself
			_, err := job{Task: direction, URL: s.URL(), Dir: dir}.spawn(ctx)
			return err
		}
		return runTool(ctx, program, []string{"--datastore", s.URL(), "--namespace", namespace, string(direction), dir})
	}}
}

// syncers returns ours first, and then each peer that can use the service, with each of the
// settings that can be its quickest.
func syncers(t *testing.T, kind rig.Kind) []syncer {
	all := []syncer{ourCommand(t), rclone(t, "--transfers 64 --checkers 64"), rclone(t, "--transfers 256 --checkers 256 --fast-list")}
	if kind == rig.S3 {
		all = append(all, s5cmd(t, "--numworkers 64"), s5cmd(t, "--numworkers 256"))
	}
	return all
}

func rclone(t *testing.T, settings string) syncer {
	program := rig.FindProgram(t, "BUCKETPLANE_RCLONE", "rclone")
	return syncer{"rclone", settings, func(ctx context.Context, direction task, s *rig.Site, dir string) error {
		scheme, service := rcloneFlagsFor(s)
		return runTool(ctx, program, slices.Concat(
			[]string{"sync", "--checksum"}, fromAndTo(direction, dir, scheme+placeOf(s)), service, strings.Fields(settings),
			[]string{"--s3-no-head-object", "--use-server-modtime", "--no-update-dir-modtime"}, // these spare it all requests but listings and transfers
		))
	}}
}

func rcloneFlagsFor(s *rig.Site) (scheme string, flags []string) {
	if s.Kind == rig.GCS {
		return ":gcs:", []string{"--gcs-anonymous", "--gcs-no-check-bucket", "--gcs-endpoint", s.Endpoint + "/storage/v1/"}
	}
	return ":s3:", []string{
		"--s3-provider", "Minio", "--s3-endpoint", s.Endpoint, "--s3-region", region, "--s3-list-version", "2",
		"--s3-access-key-id", accessKey, "--s3-secret-access-key", rig.Secret, "--s3-no-check-bucket", "--s3-no-head",
	}
}

func s5cmd(t *testing.T, settings string) syncer {
	program := rig.FindProgram(t, "BUCKETPLANE_S5CMD", "s5cmd")
	return syncer{"s5cmd", settings, func(ctx context.Context, direction task, s *rig.Site, dir string) error {
		ends := fromAndTo(direction, dir+"/", "s3://"+placeOf(s)+"/")
		ends[0] += "*"
		return runTool(ctx, program, slices.Concat([]string{"--endpoint-url", s.Endpoint, "--log", "error"}, strings.Fields(settings), []string{"sync"}, ends))
	}}
}

// placeOf returns the bucket and the folder that the files go to.
func placeOf(s *rig.Site) string { return s.Bucket + "/" + s.Prefix + "/" + namespace }

func fromAndTo(direction task, local, remote string) []string {
	if direction == pulling {
		return []string{remote, local}
	}
	return []string{local, remote}
}

func runTool(ctx context.Context, program string, arguments []string) error {
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Env = []string{ // none of the user's settings
		"RCLONE_CONFIG=" + os.DevNull, "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=" + region, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + rig.Secret,
	}
	_, err := output(cmd)
	return err
}

// pair is one tool's bucket, with a directory that pushes and one that pulls.
type pair struct {
	*wire
	syncer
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
	return p.measure(t, func() error { return p.run(t.Context(), direction, p.Site, p.dir(direction)) })
}

// load syncs without the proxy and its delay.
func (p pair) load(t *testing.T, direction task) {
	require.NoError(t, p.run(t.Context(), direction, p.direct, p.dir(direction)))
}

//go:build servers && unix

package servers

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestSeaweedFS(t *testing.T) { startSeaweedFS(t).check(t) }

// startSeaweedFS runs a master, a volume server, a filer and the S3 gateway in one
// process, on loopback, until the test ends.
func startSeaweedFS(t *testing.T) server {
	program, err := exec.LookPath(cmp.Or(os.Getenv("BUCKETPLANE_SEAWEEDFS"), "weed"))
	require.NoError(t, err, "install SeaweedFS, and put weed on the PATH or its path in BUCKETPLANE_SEAWEEDFS")

	dir := t.TempDir()
	identities := filepath.Join(dir, "s3.json")
	require.NoError(t, os.WriteFile(identities, fmt.Appendf(nil,
		`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin","Read","Write","List"]}]}`,
		os.Getenv("AWS_ACCESS_KEY_ID"), rig.Secret), 0o600))
	args := []string{"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=64MiB", "-filer.localSocket=filer.sock",
		"-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-s3.config=" + identities}
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
		// No flag moves this socket, and a killed server leaves it behind.
		t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, ports[2*i+1])) })
	}
	exited := launch(t, dir, program, args)

	// Sixteen racers would take it some twenty seconds to settle.
	s := server{endpoint: fmt.Sprintf("http://127.0.0.1:%d", ports[0]), bucket: "bucketplane", racers: 2}
	d, err := s.open(t, "ready")
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for { // SeaweedFS creates a bucket at its first write
		if err = d.Root().PutOnce(ctx, "ready", []byte("ready")); err == nil {
			return s
		}
		select {
		case <-exited:
			t.Fatal("SeaweedFS ended")
		case <-ctx.Done():
			t.Fatal("SeaweedFS takes no write:", err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func freePorts(t *testing.T, n int) (ports []int) {
	for range 10 * n {
		if port := rig.FreePort(); !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	require.GreaterOrEqual(t, len(ports), n)
	return ports[:n]
}

// launch runs a program in dir until the test ends, and shows the end of its log if
// the test failed.
func launch(t *testing.T, dir, program string, args []string) <-chan struct{} {
	program, err := filepath.Abs(program)
	require.NoError(t, err)
	output, err := os.Create(filepath.Join(dir, "output"))
	require.NoError(t, err)
	defer output.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.Env = append(os.Environ(), "HOME="+dir, "TMPDIR="+dir) // for its settings and its logs
	rig.DieWithParent(cmd)
	require.NoError(t, cmd.Start())
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		<-exited
		if log, err := os.ReadFile(output.Name()); err == nil && t.Failed() {
			t.Logf("%s said:\n%s", program, log[max(len(log)-4096, 0):])
		}
	})
	return exited
}

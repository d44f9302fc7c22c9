//go:build servers && unix

package servers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestSeaweedFS(t *testing.T) { startSeaweedFS(t).check(t) }

// startSeaweedFS runs a master, a volume server, a filer and the S3 gateway in one
// process, on loopback, until the test ends.
func startSeaweedFS(t *testing.T) server {
	program := rig.FindProgram(t, "BUCKETPLANE_SEAWEEDFS", "weed")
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
	weed := rig.Launch(t, dir, program, args)
	weed.StopAfter(t)

	// Sixteen racers would take it some twenty seconds to settle.
	s := server{endpoint: fmt.Sprintf("http://127.0.0.1:%d", ports[0]), bucket: "bucketplane", racers: 2}
	d, err := s.open(t, "ready")
	require.NoError(t, err)
	// SeaweedFS creates a bucket at its first write, and a new server then holds all later writes
	// for some 15 s. An attempt that timed out meanwhile still lands, perhaps after a test has
	// cleaned up. So the server is ready only when it has taken a second write.
	for _, key := range []string{"first", "second"} {
		weed.Await(t, func(ctx context.Context) error { return d.Root().PutOnce(ctx, key, []byte("ready")) })
	}
	return s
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

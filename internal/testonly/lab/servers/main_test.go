//go:build servers && unix

package servers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// patience bounds each wait. Only a test that fails uses it up.
const patience = 3 * time.Minute

// binary is the built command.
var binary string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "bucketplane-servers-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "bucketplane")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./cmd/bucketplane")
	build.Dir = rig.Root()
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the command: %w\n%s", err, out)
	}
	rig.Isolate()
	defer rig.Shutdown()
	m.Run()
	return nil
}

// bucketplane runs the command to its end.
func bucketplane(t *testing.T, url string, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var out, messages strings.Builder
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = append(os.Environ(), "BUCKETPLANE_DATASTORE="+url)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &messages, time.Second
	rig.DieWithParent(cmd)
	require.NoError(t, cmd.Start())
	_ = cmd.Wait() // ProcessState tells
	return cmd.ProcessState.ExitCode(), out.String(), messages.String()
}

func succeed(t *testing.T, url string, args ...string) string {
	t.Helper()
	status, stdout, stderr := bucketplane(t, url, args...)
	require.Zero(t, status, "%v:\n%s%s", args, stdout, stderr)
	return stdout
}

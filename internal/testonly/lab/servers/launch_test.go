//go:build servers && unix

package servers

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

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
func launch(t *testing.T, dir, program string, args []string, settings ...string) <-chan struct{} {
	program, err := filepath.Abs(program)
	require.NoError(t, err)
	output, err := os.Create(filepath.Join(dir, "output"))
	require.NoError(t, err)
	defer output.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.Env = append(os.Environ(), "HOME="+dir, "TMPDIR="+dir) // for its settings and its logs
	cmd.Env = append(cmd.Env, settings...)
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

// find returns the program that a variable names, or else the one on the PATH.
func find(t *testing.T, variable, name string) string {
	program, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	require.NoError(t, err, "put %s on the PATH, or its path in %s; CONTRIBUTING.md says where to get it", name, variable)
	return program
}

// awaitServer repeats a request until a server that was just launched takes it.
func awaitServer(t *testing.T, exited <-chan struct{}, request func(context.Context) error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for err := request(ctx); err != nil; err = request(ctx) {
		select {
		case <-exited:
			t.Fatal("the server ended")
		case <-ctx.Done():
			t.Fatal("the server takes no request:", err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

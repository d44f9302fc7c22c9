//go:build unix

package project

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheManualsServiceHandsOutTicketsAcrossARestart(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a program")
	}
	dir := t.TempDir()
	program := filepath.Join(dir, "tickets")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, filepath.Join(root, "examples", "tickets")).CombinedOutput()
	require.NoError(t, err, "%s", output)

	for _, want := range []string{"1\n", "2\n"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		service := exec.CommandContext(t.Context(), program)
		service.Dir = dir
		service.Env = append(os.Environ(), "ADDRESS="+listener.Addr().String())
		require.NoError(t, service.Start())

		var ticket []byte
		require.Eventually(t, func() bool {
			response, err := http.Post("http://"+listener.Addr().String(), "", nil)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			ticket, err = io.ReadAll(response.Body)
			return err == nil && response.StatusCode == http.StatusOK
		}, time.Minute, 20*time.Millisecond)
		require.Equal(t, want, string(ticket))
		require.NoError(t, service.Process.Signal(syscall.SIGTERM))
		require.NoError(t, service.Wait())
	}
}

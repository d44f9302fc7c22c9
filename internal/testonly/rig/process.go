package rig

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Process is a child of a test, which is killed when the test ends.
type Process struct {
	// Cmd has its ProcessState once Done is closed.
	Cmd *exec.Cmd
	// Done is closed when the process has ended and its last line has been passed on.
	Done chan struct{}
}

// Start starts p.Cmd, and passes onLine each line of one of its streams. pipe is the
// command's StdoutPipe or StderrPipe.
func (p *Process) Start(t *testing.T, pipe func() (io.ReadCloser, error), onLine func(string)) {
	t.Helper()
	DieWithParent(p.Cmd)
	output, err := pipe()
	require.NoError(t, err)
	require.NoError(t, p.Cmd.Start())
	p.Done = make(chan struct{})
	go func() {
		defer close(p.Done)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			onLine(lines.Text())
		}
		_ = p.Cmd.Wait() // ProcessState tells how it ended
	}()
	t.Cleanup(func() {
		p.Signal(os.Kill)
		<-p.Done
	})
}

// HasEnded reports whether Done is closed.
func (p *Process) HasEnded() bool {
	select {
	case <-p.Done:
		return true
	default:
		return false
	}
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(s os.Signal) { _ = p.Cmd.Process.Signal(s) }

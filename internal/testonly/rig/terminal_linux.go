package rig

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Terminal is a real pseudo-terminal, with a process running in it.
type Terminal struct {
	keyboard *os.File
	closed   chan struct{} // no process has the terminal open any more

	mu     sync.Mutex
	screen strings.Builder
}

// StartInTerminal starts cmd as the leader of a session on a new terminal, which
// is hung up when the test ends.
func StartInTerminal(t testing.TB, cmd *exec.Cmd) *Terminal {
	t.Helper()
	// Without blocking, so that closing it ends a read.
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	require.NoError(t, err)
	term := &Terminal{keyboard: os.NewFile(uintptr(fd), "/dev/ptmx"), closed: make(chan struct{})}
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	require.NoError(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 100}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	require.NoError(t, err)
	device, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer device.Close()

	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	go term.record()
	t.Cleanup(func() {
		_ = term.keyboard.Close()
		_ = cmd.Process.Kill() // it may have ended already
		_ = cmd.Wait()
	})
	return term
}

func (term *Terminal) record() {
	defer close(term.closed)
	for buffer := make([]byte, 4096); ; {
		n, err := term.keyboard.Read(buffer)
		term.mu.Lock()
		term.screen.Write(buffer[:n])
		term.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// Screen returns all that has been written to the terminal, echoes included.
func (term *Terminal) Screen() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.String()
}

// Type presses keys; "\x03" is Ctrl-C.
func (term *Terminal) Type(t testing.TB, keys string) {
	t.Helper()
	_, err := term.keyboard.WriteString(keys)
	require.NoError(t, err)
}

// Await returns once the screen shows text.
func (term *Terminal) Await(t testing.TB, text string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Contains(c, term.Screen(), text) }, time.Minute, 10*time.Millisecond)
}

// AwaitEnd returns the screen once every process has left the terminal.
func (term *Terminal) AwaitEnd(t testing.TB) string {
	t.Helper()
	select {
	case <-term.closed:
	case <-time.After(time.Minute):
		require.Fail(t, "the terminal is still in use", term.Screen())
	}
	return term.Screen()
}

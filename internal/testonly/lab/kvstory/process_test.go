//go:build unix

package kvstory

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// patience bounds each wait. Only a test that fails uses it up.
const patience = 2 * time.Minute

func TestMain(m *testing.M) { rig.MainSideBySide(m) }

// build compiles the example, with another file in place of host.go if one is named.
func build(t *testing.T, host string) string {
	dir, source := t.TempDir(), filepath.Join(rig.Root(), "examples", "kvstore")
	replace := map[string]string{}
	if host != "" {
		path, err := filepath.Abs(host)
		require.NoError(t, err)
		replace[filepath.Join(source, "host.go")] = path
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	require.NoError(t, err)
	overlayPath, program := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "kvstore")
	require.NoError(t, os.WriteFile(overlayPath, overlay, 0o600))
	out, err := exec.Command("go", "-C", source, "build", "-buildvcs=false", "-ldflags=-s -w", "-overlay", overlayPath, "-o", program).CombinedOutput()
	require.NoError(t, err, string(out))
	return program
}

// process is a running kvstore.
type process struct {
	cmd     *exec.Cmd
	address string
	done    chan struct{} // It is closed once the process has ended.

	mu    sync.Mutex
	lines []string
}

// start returns once the process is serving.
func start(t *testing.T, program, url string, ttl time.Duration) *process {
	t.Helper()
	p := &process{done: make(chan struct{})}
	p.cmd = exec.Command(program, "-datastore", url, "-listen", "127.0.0.1:0", "-ttl", ttl.String(), "-snapshot-every", strconv.Itoa(snapshotEvery))
	rig.DieWithParent(p.cmd)
	stderr, err := p.cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	go func() {
		defer close(p.done)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			p.mu.Lock()
			p.lines = append(p.lines, lines.Text())
			p.mu.Unlock()
		}
		_ = p.cmd.Wait() // ProcessState tells how it ended.
	}()
	t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		<-p.done
	})
	const serving = "INFO serving address="
	await(t, "a process to serve", func() bool { return len(p.said(serving)) > 0 || p.hasEnded() })
	require.NotEmpty(t, p.said(serving), p.said(""))
	p.address = p.said(serving)[0]
	return p
}

// said returns the rest of each line of output that has the given words.
func (p *process) said(words string) (rests []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, line := range p.lines {
		if _, rest, found := strings.Cut(line, words); found {
			rests = append(rests, rest)
		}
	}
	return rests
}

// fences returns those under which the process has taken writes.
func (p *process) fences() (fences []int) {
	for _, number := range p.said("INFO leading fence=") {
		fence, _ := strconv.Atoi(number) // The example prints nothing but a number here.
		fences = append(fences, fence)
	}
	return fences
}

func (p *process) hasEnded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// signal does nothing to a process that has ended.
func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// end sends a signal to a process that must have been running until now, and waits.
func (p *process) end(t *testing.T, s syscall.Signal) {
	t.Helper()
	require.False(t, p.hasEnded(), "a process ended by itself: %q", p.said(""))
	p.signal(s)
	await(t, "a process to end", p.hasEnded)
	require.True(t, s == syscall.SIGKILL || p.cmd.ProcessState.Success(), "%v: %q", p.cmd.ProcessState, p.said(""))
}

func within(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.True(t, within(patience, condition), "gave up waiting for %s", what)
}

//go:build unix

package kvstory

import (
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
	rig.Process
	address string

	mu    sync.Mutex
	lines []string
}

// start returns once the process is serving.
func start(t *testing.T, program, url string, ttl time.Duration) *process {
	t.Helper()
	p := &process{}
	p.Cmd = exec.Command(program, "-datastore", url, "-listen", "127.0.0.1:0", "-ttl", ttl.String(), "-snapshot-every", strconv.Itoa(snapshotEvery))
	p.Start(t, p.Cmd.StderrPipe, func(line string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.lines = append(p.lines, line)
	})
	const serving = "INFO serving address="
	await(t, "a process to serve", func() bool { return len(p.said(serving)) > 0 || p.HasEnded() })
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

// end sends a signal to a process that must have been running until now, and waits.
func (p *process) end(t *testing.T, s syscall.Signal) {
	t.Helper()
	require.False(t, p.HasEnded(), "a process ended by itself: %q", p.said(""))
	p.Signal(s)
	await(t, "a process to end", p.HasEnded)
	require.True(t, s == syscall.SIGKILL || p.Cmd.ProcessState.Success(), "%v: %q", p.Cmd.ProcessState, p.said(""))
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

//go:build unix

package kvstory

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// patience bounds each wait. Only a test that fails uses it up.
const patience = 2 * time.Minute

func TestMain(m *testing.M) { rig.MainSideBySide(m) }

// buildExample compiles examples/kvstore, with snapshots that are due early.
func buildExample(t *testing.T) string {
	source := filepath.Join(rig.Root(), "examples", "kvstore")
	added, err := filepath.Abs(filepath.Join("testdata", "smallsnapshots.go"))
	require.NoError(t, err)
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{filepath.Join(source, "added.go"): added}})
	require.NoError(t, err)
	overlayPath := filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(overlayPath, overlay, 0o600))
	return build(t, source, "-overlay", overlayPath)
}

func build(t *testing.T, source string, flags ...string) string {
	program := filepath.Join(t.TempDir(), "kvstore")
	args := append([]string{"-C", source, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program}, flags...)
	out, err := exec.Command("go", args...).CombinedOutput()
	require.NoError(t, err, string(out))
	return program
}

var portsTried atomic.Int64

// freeAddress returns one below the ports that the system hands out. Followers go on forwarding
// to a dead leader for a while, so no other process may be given its port.
func freeAddress(t *testing.T) string {
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", 20_000+(int64(os.Getpid())*100+portsTried.Add(1))%10_000)
		if listener, err := net.Listen("tcp", address); err == nil {
			require.NoError(t, listener.Close())
			return address
		}
	}
	require.FailNow(t, "no port is free")
	return ""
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
	p.Cmd = exec.Command(program, "-datastore", url, "-listen", freeAddress(t), "-ttl", ttl.String())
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
	for _, rest := range p.said("INFO leading fence=") {
		fence, _ := strconv.Atoi(strings.Fields(rest)[0]) // It is always a number.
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

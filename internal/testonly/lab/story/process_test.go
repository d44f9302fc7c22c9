//go:build unix

package story

import (
	"bytes"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// The first words of the lines that ledgers and pushers print.
const (
	granted   = "granted"
	claimed   = "claimed"
	committed = "committed"
	refused   = "refused" // a commit, by the fence
	ended     = "ended"   // the holder saw its hold end, and stopped by itself
	pushed    = "pushed"
	migrated  = "migrated" // a push moved records, and passed over a fence
)

// event is one line of a process's output.
type event struct {
	process *process
	what    string
	fence   int64
	entry   string
}

// journal gathers the events of one datastore's processes.
type journal struct {
	mu     sync.Mutex
	events []event
}

func (j *journal) add(p *process, line string) {
	words := append(strings.Fields(line), "", "", "")
	fence, _ := strconv.ParseInt(words[1], 10, 64) // a pusher has none
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, event{p, words[0], fence, words[2]})
}

func (j *journal) all(what string) (found []event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range j.events {
		if e.what == what {
			found = append(found, e)
		}
	}
	return found
}

// highest returns the highest fence in events of that kind, or 0.
func (j *journal) highest(what string) (fence int64) {
	for _, e := range j.all(what) {
		fence = max(fence, e.fence)
	}
	return fence
}

func (j *journal) said(p *process, what string) bool {
	return slices.ContainsFunc(j.all(what), func(e event) bool { return e.process == p })
}

// process is a running ledger or pusher.
type process struct {
	rig.Process
	stderr bytes.Buffer
}

func (j *journal) start(t *testing.T, program string, args ...string) *process {
	t.Helper()
	p := &process{Process: rig.Process{Cmd: exec.Command(program, args...)}}
	p.Cmd.Stderr = &p.stderr
	p.Start(t, p.Cmd.StdoutPipe, func(line string) { j.add(p, line) })
	return p
}

// kill ends a process that must have been running until now.
func (p *process) kill(t *testing.T) {
	t.Helper()
	p.Signal(syscall.SIGKILL)
	<-p.Done
	assert.Equal(t, "signal: killed", p.Cmd.ProcessState.String(), "%v: %s", p.Cmd.Args, &p.stderr)
	assert.NotContains(t, p.stderr.String(), "DATA RACE")
}

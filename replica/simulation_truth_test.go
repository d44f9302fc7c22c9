package replica

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
)

// truth is the one sequence of commands. Whichever machine reaches a position first fixes it.
type truth struct {
	*storm.Storm

	mu       sync.Mutex
	commands []string
	indexes  []int64
	refused  []string // those whose proposal failed for certain
}

func newTruth(s *storm.Storm) *truth { return &truth{Storm: s} }

// nameOf returns a command without its padding.
func nameOf(command string) string {
	name, _, _ := strings.Cut(command, " ")
	return name
}

func (t *truth) length() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.commands)
}

// positionOf counts from 1, and returns 0 for a command that has not been applied.
func (t *truth) positionOf(command string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Index(t.commands, command) + 1
}

// witness sees a machine apply a command after as many others.
func (t *truth) witness(host string, after int, index int64, command string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case after > len(t.commands):
		t.Violate(host, "a machine is ahead of every command")
	case after < len(t.commands):
		if t.commands[after] != command || t.indexes[after] != index {
			t.Violate(host, fmt.Sprintf("machines differ: command %d is %s on one, and %s on another", after+1, nameOf(t.commands[after]), nameOf(command)))
		}
	case slices.Contains(t.commands, command):
		t.Violate(host, nameOf(command)+" was applied twice")
	case len(command) > smallLog.Part && len(command) != len(nameOf(command))+1+2*smallLog.Part, !strings.ContainsAny(command[:1], "ckl"):
		t.Violate(host, "a command was applied that nobody proposed: "+command)
	default:
		if len(command) > smallLog.Part {
			t.Note(host, "large command applied", nameOf(command))
		}
		t.commands = append(t.commands, command)
		t.indexes = append(t.indexes, index)
	}
}

// begins reports whether some names are those of the first commands.
func (t *truth) begins(names []string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(names) <= len(t.commands) && slices.EqualFunc(names, t.commands[:len(names)], func(name, command string) bool { return name == nameOf(command) })
}

func (t *truth) checkProposal(host, command string, result []byte, err error) {
	name, position := nameOf(command), t.positionOf(command)
	switch {
	case err == nil:
		if t.Note(host, "acknowledged", name); position == 0 || string(result) != fmt.Sprint(position) {
			t.Violate(host, fmt.Sprintf("%s was acknowledged with the result %q, and is at position %d", name, result, position))
		}
	case errors.Is(err, ErrResultDropped):
		if t.Note(host, "result dropped", name); position == 0 {
			t.Violate(host, name+" was said to be applied, and is not")
		}
	case errors.Is(err, ErrKeyReused):
		t.Violate(host, name+" was taken for another command")
	case errors.Is(err, controlplane.ErrOutcomeUnknown):
		t.Note(host, "unknown outcome", name+": "+err.Error())
	case errors.Is(err, ErrNotLeader):
		t.Note(host, "not the leader", name)
	}
}

func (t *truth) noteCertainFailure(host, command string, err error) {
	t.Note(host, "certain failure", nameOf(command)+": "+err.Error())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused = append(t.refused, command)
}

func (t *truth) checkCertainFailures() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, command := range t.refused {
		if slices.Contains(t.commands, command) {
			t.Violate("end", nameOf(command)+" failed for certain, and was applied")
		}
	}
}

// sequence is a machine whose state is the names of its commands. A command's result is its position.
type sequence struct {
	truth *truth
	host  string
	slow  bool

	names []string

	changing, looking atomic.Int64
	longestSeen       atomic.Int64
	retired           atomic.Bool // its node's Run has returned
}

// change holds that nothing else uses the machine until the function that it returns is called.
func (m *sequence) change() (done func()) {
	if m.changing.Add(1) > 1 || m.looking.Load() > 0 || m.retired.Load() {
		m.truth.Violate(m.host, "a machine was called beside another call, or after Run")
	}
	if m.slow {
		time.Sleep(30 * time.Millisecond)
	}
	return func() { m.changing.Add(-1) }
}

// look is a read. It returns how many commands the machine has.
func (m *sequence) look() int {
	m.looking.Add(1)
	defer m.looking.Add(-1)
	if m.changing.Load() > 0 {
		m.truth.Violate(m.host, "a machine was read while it changed")
	}
	seen := len(m.names)
	if int64(seen) < m.longestSeen.Swap(int64(seen)) || !m.truth.begins(m.names) {
		m.truth.Violate(m.host, fmt.Sprintf("a read went backward, or saw a state that never was: %q", m.names))
	}
	if m.slow {
		time.Sleep(10 * time.Millisecond)
	}
	return seen
}

func (m *sequence) Apply(index int64, command []byte) ([]byte, error) {
	defer m.change()()
	m.truth.witness(m.host, len(m.names), index, string(command))
	m.names = append(m.names, nameOf(string(command)))
	return fmt.Append(nil, len(m.names)), nil
}

func (m *sequence) Snapshot() (io.Reader, error) {
	defer m.change()()
	var lines strings.Builder
	for _, name := range m.names {
		fmt.Fprintf(&lines, "%-11s\n", name)
	}
	return strings.NewReader(lines.String()), nil
}

// Restore replaces the state bit by bit, so a download that fails leaves it torn.
func (m *sequence) Restore(snapshot io.Reader) error {
	defer m.change()()
	had := len(m.names)
	m.names = nil
	lines := bufio.NewScanner(snapshot)
	for lines.Scan() {
		m.names = append(m.names, strings.TrimSpace(lines.Text()))
	}
	if lines.Err() != nil {
		m.truth.Note(m.host, "restore cut short", "")
		m.names = append(m.names, "torn")
		return lines.Err()
	}
	if !m.truth.begins(m.names) || int64(len(m.names)) < m.longestSeen.Load() {
		m.truth.Violate(m.host, fmt.Sprintf("a machine with %d commands was restored to an older state, or to one that never was: %q", had, m.names))
	}
	return nil
}

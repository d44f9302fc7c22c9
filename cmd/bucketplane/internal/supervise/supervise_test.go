//go:build unix

package supervise_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/supervise"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMain(m *testing.M) {
	supervise.GuardIfAsked()
	m.Run()
}

// script returns a shell command, and the file that it knows as $NOTE.
func script(t *testing.T, grace time.Duration, text string) (c *supervise.Command, note string) {
	t.Helper()
	c, err := supervise.Find([]string{"sh", "-c", text})
	require.NoError(t, err)
	note = filepath.Join(t.TempDir(), "note")
	c.Env = []string{"NOTE=" + note}
	c.Grace, c.LossGrace = grace, grace
	c.Notice = func(message string) { t.Error("unexpected notice:", message) }
	return c, note
}

// awaitPID returns the pid that a script has noted.
func awaitPID(t *testing.T, note string) (pid int) {
	assert.Eventually(t, func() bool {
		data, _ := os.ReadFile(note)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(data)))
		return pid > 0
	}, time.Minute, 5*time.Millisecond)
	return pid
}

func TestTheExitStatusIsPassedOn(t *testing.T) {
	for text, want := range map[string]int{"exit 0": 0, "exit 42": 42, "kill -TERM $$": 143, "kill -KILL $$": 137} {
		t.Run(text, func(t *testing.T) {
			c, _ := script(t, time.Minute, text)
			result, err := c.Run(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, result.Status)
		})
	}
}

func TestWhatCannotRunIsAnError(t *testing.T) {
	_, err := supervise.Find([]string{"no-such-program-anywhere"})
	require.ErrorContains(t, err, "no-such-program-anywhere")

	garbage := filepath.Join(t.TempDir(), "garbage")
	require.NoError(t, os.WriteFile(garbage, []byte{0, 1, 2}, 0o755))
	c, err := supervise.Find([]string{garbage})
	require.NoError(t, err)
	_, err = c.Run(t.Context())
	require.ErrorContains(t, err, garbage)
}

func TestNothingStartsOnceTheContextHasEnded(t *testing.T) {
	c, note := script(t, time.Minute, `echo > "$NOTE"`)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := c.Run(ctx)
	require.ErrorIs(t, err, context.Canceled)
	assert.NoFileExists(t, note)
}

func TestTheWholeGroupEndsWithTheContext(t *testing.T) {
	const stubborn = `sh -c 'trap "" TERM; echo $$ > "$NOTE"; exec sleep 60'`
	tests := map[string]struct {
		text   string
		grace  time.Duration
		status int
	}{
		"it may tidy up first":       {`trap 'exit 7' TERM; sh -c 'echo $$ > "$NOTE"; exec sleep 60' & wait`, time.Minute, 7},
		"it ignores SIGTERM":         {"exec " + stubborn, 50 * time.Millisecond, 137},
		"only its child ignores it":  {stubborn + " & wait", 2 * time.Second, 143},
		"it is stopped at that time": {`(sleep 0.1; echo $$ > "$NOTE") & kill -STOP $$; exec sleep 60`, time.Minute, 143},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c, note := script(t, test.grace, test.text)
			ctx, cancel := context.WithCancel(t.Context())
			go func() { awaitPID(t, note); cancel() }()

			result, err := c.Run(ctx)
			require.NoError(t, err)
			assert.Equal(t, test.status, result.Status)
			assert.False(t, rig.Running(awaitPID(t, note)))
		})
	}
}

func TestLeftoversEndWithTheCommand(t *testing.T) {
	c, note := script(t, 50*time.Millisecond, `trap "" TERM; sleep 60 & echo $! > "$NOTE"`)
	result, err := c.Run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, supervise.Result{LeftRunning: true, Killed: true}, result)
	assert.False(t, rig.Running(awaitPID(t, note)))
}

func TestSignalsArePassedOn(t *testing.T) {
	c, note := script(t, time.Minute, `trap 'exit 9' TERM; sh -c 'echo $$ > "$NOTE"; exec sleep 60' & wait`)
	signals := make(chan os.Signal, 1)
	c.Signals = signals
	go func() { awaitPID(t, note); signals <- syscall.SIGTERM }()

	result, err := c.Run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 9, result.Status)
}

func TestTheContextsEndCutsAGraceShort(t *testing.T) {
	// Each notes its pid once it is in that state, and ends by itself well within the grace.
	tests := map[string]struct {
		text    string
		timeout time.Duration
	}{
		"before it has begun":     {`trap "" TERM; echo $$ > "$NOTE"; exec sleep 20`, 0},
		"after the timeout":       {`trap 'trap "" TERM; echo $$ > "$NOTE"; exec sleep 20' TERM; sleep 20 & wait`, time.Second},
		"after the command's end": {`trap "" TERM; sh -c 'sleep 0.5; echo $$ > "$NOTE"; exec sleep 20' &`, 0},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c, note := script(t, time.Hour, test.text)
			c.Timeout, c.LossGrace = test.timeout, 50*time.Millisecond
			ctx, cancel := context.WithCancel(t.Context())
			go func() { awaitPID(t, note); cancel() }()

			result, err := c.Run(ctx)
			require.NoError(t, err)
			assert.True(t, result.Killed, "the group outlasted the context")
			assert.Equal(t, test.timeout > 0, result.TimedOut)
		})
	}
}

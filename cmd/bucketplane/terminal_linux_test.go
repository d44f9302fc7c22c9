package main_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// inTerminal runs a shell script in a terminal, with the command as "$bp".
func inTerminal(t *testing.T, url, script string, args ...string) *rig.Terminal {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Env = append(os.Environ(), "BUCKETPLANE_DATASTORE="+url, "bp="+binary, "TERM=xterm")
	return rig.StartInTerminal(t, cmd)
}

func TestATerminalGetsABarAndOneLineOfSummary(t *testing.T) {
	url, dir := t.TempDir(), tree(t, files{"a": strings.Repeat("x", 2048), "empty": ""})
	for _, step := range []struct {
		command, dir, summary string
		bar                   bool
	}{
		{"push", dir, "Uploaded 2 files (2.0 KiB).", true},
		{"pull", t.TempDir(), "Downloaded 2 files (2.0 KiB).", true},
		{"push", dir, "Nothing to upload.", false},
	} {
		screen := inTerminal(t, url, `"$bp" "$@"`, step.command, step.dir).AwaitEnd(t)
		assert.Equal(t, step.bar, strings.Contains(screen, "% |"), screen)
		assert.Equal(t, 1, strings.Count(screen, "\n"), screen)
		assert.True(t, strings.HasSuffix("\r"+screen, "\r"+step.summary+"\r\n"), "%q", screen)
	}
}

func TestTheChildBorrowsTheTerminal(t *testing.T) {
	const asks = `echo ready; read answer; echo "child got $answer"`
	type step struct{ await, press string }
	answer := []step{{"ready", "yes\n"}, {"child got yes", ""}, {"status 0", ""}}
	tests := map[string]struct {
		line, child string
		steps       []step
	}{
		"to read it":    {`"$bp" lease run -- sh -c "$1"`, asks, answer},
		"in a pipeline": {`"$bp" lease run -- sh -c "$1" | cat`, asks, answer},
		"to get Ctrl-C": {`"$bp" lease run -- sh -c "$1"`, "echo ready; read answer", []step{{"ready", "\x03"}, {"status 130", ""}}},
		"and Ctrl-Z does not wedge it": {`"$bp" lease run -- sh -c "$1"`, asks,
			[]step{{"ready", "\x1a"}, {"not suspending", "yes\n"}, {"child got yes", ""}, {"status 0", ""}}},
		"once its job is in the foreground": {`set -m; "$bp" lease run -- sh -c "$1" & read go; fg >/dev/null`, asks,
			[]step{{"waiting for the terminal", "go\nyes\n"}, {"child got yes", ""}, {"status 0", ""}}},
		"and is killed with echo off": {`"$bp" lease run -- sh -c "$1"`, "stty -echo; kill -KILL $$", []step{{"status 137", ""}}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			url := t.TempDir()
			term := inTerminal(t, url, test.line+`; echo "status $?"; read line; echo "shell got $line"`, test.child)
			for _, step := range test.steps {
				term.Await(t, step.await)
				term.Type(t, step.press)
			}
			term.Type(t, "it back\n")
			assert.Contains(t, term.AwaitEnd(t), "it back\r\nshell got it back")
			assert.Equal(t, status{1, "released"}, statusAt(t, url))
		})
	}
}

func TestAPagerKeepsTheTerminalFromAChildThatDoesNotReadIt(t *testing.T) {
	term := inTerminal(t, t.TempDir(),
		`"$bp" lease run -- sh -c "$1" | { read first; echo paging; read key < /dev/tty; echo "pager got $key"; }`,
		`i=0; while [ $((i += 1)) -le 1200 ] && echo line; do sleep 0.05; done`)
	term.Await(t, "paging")
	term.Type(t, "q\n")
	assert.Contains(t, term.AwaitEnd(t), "pager got q")
}

func TestCtrlZDoesNotLeaveHalfAPipelineStopped(t *testing.T) {
	url, gate := t.TempDir(), t.TempDir()
	term := inTerminal(t, url, `set -m; "$bp" lease run -- sh -c "$1" sh "$2" | cat`,
		`echo ready; i=0; while [ $((i += 1)) -le 2400 ] && [ ! -e "$1/open" ]; do sleep 0.05; done; echo finished; exec sleep 120`, gate)
	term.Await(t, "ready")
	term.Type(t, "\x1a")
	term.Await(t, "not suspending")
	write(t, gate, files{"open": ""})
	term.Await(t, "finished")

	term.Type(t, "\x03")
	term.AwaitEnd(t)
	assert.Equal(t, status{1, "released"}, statusAt(t, url))
}

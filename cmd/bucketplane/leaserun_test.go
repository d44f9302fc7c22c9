//go:build unix

package main_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const ctrlC = syscall.SIGINT

func TestStreamsAndStatusArePassedOnAndTheLeaseIsReleased(t *testing.T) {
	tests := map[string]struct {
		args []string
		want outcome
	}{
		"streams":            {underLease("", "cat; echo aside >&2"), outcome{0, "input", "aside\n"}},
		"a failure":          {underLease("", "exit 42"), outcome{status: 42}},
		"one of our numbers": {underLease("", "exit 2"), outcome{status: 2}},
		"a signal":           {underLease("", "kill -KILL $$"), outcome{status: 137}},
		"flags without --":   {[]string{"lease", "run", "printf", "%s", "--ttl"}, outcome{stdout: "--ttl"}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			url := t.TempDir()
			assert.Equal(t, test.want, start(t, url, test.args...).finish("input"))
			assert.Equal(t, status{1, "released"}, statusAt(t, url))
		})
	}
}

func TestACommandThatCannotStartReleasesTheLease(t *testing.T) {
	url, garbage := t.TempDir(), filepath.Join(t.TempDir(), "garbage")
	require.NoError(t, os.WriteFile(garbage, []byte{0, 1, 2}, 0o755))
	requireExit(t, run(t, url, "lease", "run", garbage), 1, garbage)
	assert.Equal(t, status{1, "released"}, statusAt(t, url))
}

// idle is the end of a script that waits for a trap to end it.
const idle = `echo ready; i=0; while [ $((i += 1)) -le 2400 ]; do sleep 0.05; done`

func TestCtrlCEndsTheChildAndThenReleases(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		p := start(t, site.URL(), underLease("", `trap 'trap "" INT; echo tidying; cat; exit 3' INT; `+idle)...)
		p.await("stdout", "ready")
		p.signal(ctrlC)
		p.await("stdout", "tidying")
		p.signal(ctrlC) // an impatient second one must not skip the release
		assert.Equal(t, status{1, "held"}, statusAt(t, site.URL()))

		assert.Equal(t, 3, p.finish("").status)
		assert.Equal(t, status{1, "released"}, statusAt(t, site.URL()))
	})
}

func TestOtherSignalsReachTheChild(t *testing.T) {
	for name, s := range map[string]os.Signal{"TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP, "USR1": syscall.SIGUSR1, "QUIT": syscall.SIGQUIT} {
		t.Run(name, func(t *testing.T) {
			url := t.TempDir()
			p := start(t, url, underLease("", "ulimit -c 0; trap 'exit 9' "+name+"; "+idle)...)
			p.await("stdout", "ready")
			p.signal(s)
			assert.Equal(t, 9, p.wait().status)
			assert.Equal(t, status{1, "released"}, statusAt(t, url))
		})
	}
}

func TestNohupStillProtectsTheChild(t *testing.T) {
	cmd := command(t.TempDir(), underLease("", "kill -HUP $$ $PPID; echo alive")...)
	nohup, err := exec.LookPath("nohup")
	require.NoError(t, err)
	cmd.Path, cmd.Args = nohup, append([]string{nohup}, cmd.Args...)
	assert.Equal(t, outcome{stdout: "alive\n"}, launch(t, cmd).finish(""))
}

func TestCtrlCWhileWaitingRunsNothing(t *testing.T) {
	url := t.TempDir()
	hold(t, url)
	waiter := start(t, url, underLease("--held-exit-code 0", "echo ran")...)
	waiter.await("stderr", "waiting")
	waiter.signal(ctrlC)

	o := waiter.wait()
	requireExit(t, o, 130, "interrupted: gave up waiting (signal: interrupt): ")
	assert.Empty(t, o.stdout)
	assert.Equal(t, status{1, "held"}, statusAt(t, url))
}

func TestLeftoversAreEndedBeforeTheRelease(t *testing.T) {
	proxy := rig.New(t, rig.GCS).Proxy(t)
	p := start(t, proxy.URL(), underLease("--ttl 10s --grace 1s", `trap "" TERM; sleep 60 & echo $!; cat`)...)
	p.await("stdout", "\n")
	leftover := numbers(t, p.output("stdout"))[0]
	running := make(chan bool, 1)
	proxy.Fault(1, rig.Write, "released-", func(*rig.Exchange) { running <- rig.Running(leftover) })

	require.Zero(t, p.finish("").status)
	require.Len(t, running, 1)
	assert.False(t, <-running)
}

func TestAFailedReleaseWarnsAndKeepsTheStatus(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		proxy.Fault(rig.Forever, rig.Write, "released-", (*rig.Exchange).Deny)
		requireExit(t, run(t, proxy.URL(), underLease("", "exit 42")...), 42, "warning: fence 1 was not released")
	})
}

func TestTheChildDiesWithItsSupervisor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ties a process to its parent")
	}
	p := start(t, t.TempDir(), underLease("", "echo $$; exec sleep 60")...)
	p.await("stdout", "\n")
	child := numbers(t, p.output("stdout"))[0]
	require.True(t, rig.Running(child))

	p.signal(syscall.SIGKILL)
	assert.Eventually(t, func() bool { return !rig.Running(child) }, 30*time.Second, 5*time.Millisecond)
}

func TestAScriptThatCannotStartIsToldWhatItLacks(t *testing.T) {
	for script, says := range map[string]string{"echo hello\n": "make #!/bin/sh its very first line", "#!/bin/sh\r\necho hello\r\n": "Windows line endings"} {
		path := filepath.Join(t.TempDir(), "job")
		require.NoError(t, os.WriteFile(path, []byte(script), 0o755))
		requireExit(t, run(t, t.TempDir(), "lease", "run", path), 1, says)
	}
}

func TestKillingLeaseRunEndsTheCommandsWholeGroup(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	p := start(t, t.TempDir(), underLease("", `sleep 1; sleep 150 & echo $$ $!; wait`)...)
	p.await("stdout", "\n")
	p.signal(syscall.SIGKILL)
	for _, pid := range numbers(t, p.output("stdout")) {
		assert.Eventually(t, func() bool { return !rig.Running(pid) }, 30*time.Second, 10*time.Millisecond, "a process of the group lives on")
	}
}

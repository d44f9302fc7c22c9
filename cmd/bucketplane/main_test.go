//go:build unix

package main_test

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// binary is the built command, which is all that these tests touch.
var binary string

// patience bounds each wait. Only a test that fails uses it up.
const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	// The parallel tests mostly wait for leases to run out. -parallel overrides this.
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	if flag.Parse(); testing.Short() {
		fmt.Println("skipped under -short: these tests build the command, and run it hundreds of times")
		return
	}
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "bucketplane-command-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "bucketplane")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput(); err != nil {
		return fmt.Errorf("building the command: %w\n%s", err, out)
	}
	// Children would inherit a signal that is ignored, as in a background job.
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGHUP} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	rig.Isolate()
	defer rig.Shutdown()
	m.Run()
	return nil
}

// process is a running command. Its output goes to files, so that its end is seen
// at once even if a child has outlived it.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	folder string
	ended  chan struct{}
}

type outcome struct {
	status         int
	stdout, stderr string
}

// command returns the command, with its datastore in the environment.
func command(url string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "BUCKETPLANE_DATASTORE="+url)
	rig.DieWithParent(cmd)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true // away from the terminal of whoever runs the tests
	return cmd
}

func start(t *testing.T, url string, args ...string) *process {
	t.Helper()
	return launch(t, command(url, args...))
}

func launch(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, folder: t.TempDir(), ended: make(chan struct{})}
	for name, stream := range map[string]*io.Writer{"stdout": &cmd.Stdout, "stderr": &cmd.Stderr} {
		file, err := os.Create(filepath.Join(p.folder, name))
		require.NoError(t, err)
		defer file.Close()
		*stream = file
	}
	var err error
	p.stdin, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	go func() { _ = cmd.Wait(); close(p.ended) }()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		<-p.ended
	})
	return p
}

func (p *process) output(stream string) string {
	data, err := os.ReadFile(filepath.Join(p.folder, stream))
	assert.NoError(p.t, err)
	return string(data)
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// await returns once "stdout" or "stderr" holds text.
func (p *process) await(stream, text string) {
	p.t.Helper()
	require.Eventually(p.t, func() bool { return p.hasEnded() || strings.Contains(p.output(stream), text) }, patience, 5*time.Millisecond)
	require.Contains(p.t, p.output(stream), text, p.output("stderr"))
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(s))
}

func (p *process) wait() outcome {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		require.Fail(p.t, "the command did not end", "%v: %s", p.cmd.Args, p.output("stderr"))
	}
	return outcome{p.cmd.ProcessState.ExitCode(), p.output("stdout"), p.output("stderr")}
}

// finish sends the rest of stdin, and waits.
func (p *process) finish(input string) outcome {
	p.t.Helper()
	_, _ = io.WriteString(p.stdin, input) // it need not read it all
	_ = p.stdin.Close()
	return p.wait()
}

func run(t *testing.T, url string, args ...string) outcome {
	t.Helper()
	return start(t, url, args...).finish("")
}

// succeed runs a command that must succeed without a message, and returns its stdout.
func succeed(t *testing.T, url string, args ...string) string {
	t.Helper()
	o := run(t, url, args...)
	require.Equal(t, outcome{stdout: o.stdout}, o, "%v", args)
	return o.stdout
}

// requireExit checks the status, and that stderr says why.
func requireExit(t *testing.T, o outcome, status int, says string) {
	t.Helper()
	require.Equal(t, status, o.status, "%+v", o)
	require.Contains(t, o.stderr, says)
}

// eachSideBySide is rig.EachShared for a test that mostly waits.
func eachSideBySide(t *testing.T, test func(*testing.T, *rig.Site)) {
	rig.Slow(t)
	t.Parallel()
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		test(t, site)
	})
}

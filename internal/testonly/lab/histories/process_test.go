package histories

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
)

// directoryVar makes the test binary a client of that directory.
const directoryVar = "BUCKETPLANE_HISTORIES_DIRECTORY"

func TestMain(m *testing.M) {
	dir := os.Getenv(directoryVar)
	if dir == "" {
		rig.Main(m)
	} else if err := serve(dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve answers each request on stdin, until that ends.
func serve(dir string) error {
	d, err := localstore.Open(context.Background(), localstore.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer d.Close()
	var stragglers sync.WaitGroup
	defer stragglers.Wait()
	h := newHandle(d, atDriver(&stragglers))
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var q request
		if err := in.Decode(&q); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		r, err := h.perform(q)
		if err := errors.Join(err, out.Encode(r)); err != nil {
			return err
		}
	}
}

// process is a client in a process of its own. The parent times its calls, so a
// history needs no clock that processes share.
type process struct {
	dir     string
	cmd     *exec.Cmd // nil until the first call, and after a kill
	stdin   io.WriteCloser
	results *json.Decoder
}

func (p *process) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	// The race detector would sleep for a second at each exit.
	cmd.Env = append(os.Environ(), directoryVar+"="+p.dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Stderr = os.Stderr
	rig.DieWithParent(cmd)
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.results = cmd, json.NewDecoder(stdout)
	return nil
}

func (p *process) perform(q request) (r result, err error) {
	if p.cmd == nil {
		if err := p.start(); err != nil {
			return r, err
		}
	}
	doomed := slices.Contains(q.Faults, kill)
	if doomed {
		q.Faults = nil
	}
	if err := json.NewEncoder(p.stdin).Encode(q); err != nil {
		return r, err
	}
	if !doomed {
		return r, p.results.Decode(&r)
	}

	time.Sleep(rand.N(time.Millisecond))
	if err := p.cmd.Process.Kill(); err != nil {
		return r, err
	}
	if p.results.Decode(&r) != nil {
		r = result{Outcome: unknown, Lost: 1}
	}
	r.Injected = []fault{kill}
	_ = p.cmd.Wait() // it reports the kill
	p.cmd = nil
	return r, nil
}

func (p *process) stop() error {
	if p.cmd == nil {
		return nil
	}
	return errors.Join(p.stdin.Close(), p.cmd.Wait())
}

package rig

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// FindProgram returns the program that a variable names, or else the one on the PATH.
func FindProgram(t testing.TB, variable, name string) string {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	require.NoError(t, err, "put %s on the PATH, or its path in %s; CONTRIBUTING.md says where to get it", name, variable)
	program, err = filepath.Abs(program)
	require.NoError(t, err)
	return program
}

// Server is a real storage server's process. It runs until [Server.StopAfter] or [Shutdown] ends it.
type Server struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// launched holds every server, for [Shutdown].
var launched struct {
	sync.Mutex
	servers []*Server
}

// Launch runs a program in dir, which is removed when the server stops.
func Launch(t testing.TB, dir, program string, args []string, settings ...string) *Server {
	t.Helper()
	output, err := os.Create(filepath.Join(dir, "output"))
	require.NoError(t, err)
	defer output.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.Env = append(os.Environ(), "HOME="+dir, "TMPDIR="+dir) // for its settings and its logs
	cmd.Env = append(cmd.Env, settings...)
	DieWithParent(cmd)
	require.NoError(t, cmd.Start())
	s := &Server{cmd: cmd, exited: make(chan struct{})}
	go func() { _ = cmd.Wait(); close(s.exited) }()
	launched.Lock()
	defer launched.Unlock()
	launched.servers = append(launched.servers, s)
	return s
}

// StopAfter ends the server with the test, and shows the end of its log if the test failed.
func (s *Server) StopAfter(t testing.TB) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.lastWords())
		}
		s.stop()
	})
}

// Await repeats a request until a server that was just launched takes it.
func (s *Server) Await(t testing.TB, request func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	for err := request(ctx); err != nil; err = request(ctx) {
		select {
		case <-s.exited:
			t.Fatal("the server ended;", s.lastWords())
		case <-ctx.Done():
			t.Fatal("the server takes no request:", err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func (s *Server) lastWords() string {
	log, _ := os.ReadFile(filepath.Join(s.cmd.Dir, "output")) // it is only an aid
	return s.cmd.Path + " said:\n" + string(log[max(len(log)-4096, 0):])
}

func (s *Server) stop() {
	_ = s.cmd.Process.Kill() // it may have ended already
	<-s.exited
	_ = os.RemoveAll(s.cmd.Dir)
}

func stopLaunched() {
	launched.Lock()
	defer launched.Unlock()
	for _, s := range launched.servers {
		s.stop()
	}
}

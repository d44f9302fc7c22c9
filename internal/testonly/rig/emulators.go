package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"
	"github.com/stretchr/testify/require"
)

// Root returns the top folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// ministack is started by the first test that needs it, and serves the rest.
var ministack ministackProcess

type ministackProcess struct {
	once     sync.Once
	cmd      *exec.Cmd
	exited   chan struct{}
	endpoint string
	err      error
}

func (m *ministackProcess) url(t testing.TB) string {
	t.Helper()
	program := os.Getenv(ministackVar)
	if program == "" {
		installed, _ := filepath.Glob(filepath.Join(Root(), ".tools", "ministack-*", "bin", "ministack"))
		if len(installed) == 0 {
			t.Skip("ministack is not installed: run `make test`, which installs it, or set " + ministackVar)
		}
		program = installed[len(installed)-1]
	}
	m.once.Do(func() {
		for range 3 { // another process may take the free port first
			if m.err = m.start(program); m.err == nil {
				return
			}
		}
	})
	require.NoError(t, m.err, "starting ministack")
	return m.endpoint
}

func (m *ministackProcess) start(program string) error {
	port := strconv.Itoa(FreePort())
	cmd := exec.Command(program)
	// Left alone it binds every interface, and removes Docker containers.
	cmd.Env = append(os.Environ(), "BIND_HOST=127.0.0.1", "GATEWAY_PORT="+port, "SERVICES=s3", "SFTP_ENABLED=0",
		"IOT_MTLS_ENABLED=0", "DOCKER_HOST=unix:///nonexistent/docker.sock", "LOG_LEVEL=ERROR")
	DieWithParent(cmd)
	scheduleApart(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	m.cmd, m.exited, m.endpoint = cmd, exited, "http://127.0.0.1:"+port

	for range 1200 {
		if send(http.MethodGet, m.endpoint+"/") == nil {
			return nil
		}
		select {
		case <-exited:
			return fmt.Errorf("%s ended: %s", program, cmd.ProcessState)
		case <-time.After(50 * time.Millisecond):
		}
	}
	m.stop()
	return errors.New("no answer within a minute")
}

func (m *ministackProcess) stop() {
	if m.cmd != nil {
		_ = m.cmd.Process.Kill() // it may have ended already
		<-m.exited
	}
}

// send makes one unsigned request, and wants a 200.
func send(method, url string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return err
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s", method, url, reply.Status)
	}
	return nil
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort() int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// startGCS runs a fake-gcs-server with one bucket until the test ends.
func startGCS(t testing.TB, bucket string) string {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	address := server.Listener.Addr().String()
	fake, err := fakestorage.NewServerWithOptions(fakestorage.Options{
		NoListener: true, Scheme: "http", Host: "127.0.0.1", PublicHost: address, ExternalURL: "http://" + address,
	})
	require.NoError(t, err)
	fake.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: bucket})
	server.Config.Handler = skipHeldBytes(fake.HTTPHandler())
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

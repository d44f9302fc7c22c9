//go:build bench

package bench

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// etcdFigures are those of three members on this machine, with their defaults and their own disk.
// They are for scale: nothing is added to etcd's requests.
type etcdFigures struct {
	put                  time.Duration
	putsPerSecond        float64
	reads                [2]time.Duration // on the leader, and on a follower
	afterStop, afterKill time.Duration
}

// etcdMember is one server, and a client of it alone.
type etcdMember struct {
	*etcd.Client
	command []string
	process *exec.Cmd
}

func freeURL(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return "http://" + listener.Addr().String()
}

func startEtcd(t *testing.T) []*etcdMember {
	program := rig.FindProgram(t, "BUCKETPLANE_ETCD", "etcd")
	var peers, cluster []string
	for i := range 3 {
		peers = append(peers, freeURL(t))
		cluster = append(cluster, fmt.Sprintf("m%d=%s", i, peers[i]))
	}
	var members []*etcdMember
	for i, peer := range peers {
		url := freeURL(t)
		client, err := etcd.New(etcd.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
		require.NoError(t, err)
		m := &etcdMember{Client: client, command: []string{program, "--name", fmt.Sprint("m", i), "--data-dir", t.TempDir(),
			"--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
			"--initial-cluster", strings.Join(cluster, ",")}}
		m.start(t)
		t.Cleanup(func() {
			_ = m.Close() // the client has nothing to flush
			m.end(syscall.SIGKILL)
		})
		members = append(members, m)
	}
	return members
}

func (m *etcdMember) start(t *testing.T) {
	m.process = exec.Command(m.command[0], m.command[1:]...)
	rig.DieWithParent(m.process)
	require.NoError(t, m.process.Start())
}

func (m *etcdMember) end(s syscall.Signal) {
	_ = m.process.Process.Signal(s) // it may have ended already
	_ = m.process.Wait()
}

func (m *etcdMember) put(ctx context.Context) error {
	_, err := m.Put(ctx, "key", strings.Repeat("x", 100))
	return err
}

// awaitPut returns once a write through this member has succeeded.
func (m *etcdMember) awaitPut(t *testing.T) {
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		return m.put(ctx) == nil
	}, time.Minute, time.Millisecond)
}

// etcdRoles waits until every member takes writes.
func etcdRoles(t *testing.T, members []*etcdMember) (leader, follower *etcdMember) {
	for _, m := range members {
		m.awaitPut(t)
	}
	i := slices.IndexFunc(members, func(m *etcdMember) bool {
		status, err := m.Status(t.Context(), m.Endpoints()[0])
		require.NoError(t, err)
		return status.Leader == status.Header.MemberId
	})
	return members[i], members[(i+1)%len(members)]
}

func medianTime(t *testing.T, rounds int, work func() error) time.Duration {
	var took []time.Duration
	for range rounds {
		start := time.Now()
		require.NoError(t, work())
		took = append(took, time.Since(start))
	}
	return median(took)
}

func measureEtcd(t *testing.T) (f etcdFigures) {
	t.Run("etcd", func(t *testing.T) {
		members := startEtcd(t)
		leader, follower := etcdRoles(t, members)
		put := func() error { return leader.put(t.Context()) }
		f.put = medianTime(t, 101, put)
		f.putsPerSecond = ratesInTurns(t, put)[0]
		for i, m := range []*etcdMember{leader, follower} {
			f.reads[i] = medianTime(t, 101, func() error {
				_, err := m.Get(t.Context(), "key")
				return err
			})
		}

		for signal, figure := range map[syscall.Signal]*time.Duration{syscall.SIGTERM: &f.afterStop, syscall.SIGKILL: &f.afterKill} {
			var gaps []time.Duration
			for range 3 {
				leader, follower := etcdRoles(t, members)
				start := time.Now()
				require.NoError(t, leader.process.Process.Signal(signal))
				follower.awaitPut(t)
				gaps = append(gaps, time.Since(start))
				leader.end(signal)
				leader.start(t)
			}
			*figure = median(gaps)
		}
	})
	return f
}

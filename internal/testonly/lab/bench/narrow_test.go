//go:build bench

package bench

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// connectionSpeed is what one connection to a real bucket carries, in bytes a second.
const connectionSpeed = 25_000_000

// narrowed returns the site as it is reached through a proxy that holds each connection to
// connectionSpeed in each direction. The proxy copies bytes, and knows nothing of HTTP.
func narrowed(t *testing.T, site *rig.Site) *rig.Site {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() }) // its connections end with the clients' processes
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client, strings.TrimPrefix(site.Endpoint, "http://"))
		}
	}()
	via := *site
	via.Endpoint = "http://" + listener.Addr().String()
	return &via
}

func relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var copying sync.WaitGroup
	copying.Go(func() { copySlowly(server, client) })
	copySlowly(client, server)
	copying.Wait()
}

// copySlowly closes to when from ends. Time that a connection spends idle earns it nothing, but it
// may make up for a few milliseconds that the proxy overslept.
func copySlowly(to, from net.Conn) {
	defer to.Close()
	const slack = 5 * time.Millisecond
	buffer := make([]byte, 256<<10)
	due := time.Now()
	for {
		n, err := from.Read(buffer)
		if earliest := time.Now().Add(-slack); due.Before(earliest) {
			due = earliest
		}
		due = due.Add(time.Duration(n) * time.Second / connectionSpeed)
		time.Sleep(time.Until(due))
		if _, failed := to.Write(buffer[:n]); failed != nil || err != nil {
			return
		}
	}
}

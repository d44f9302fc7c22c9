//go:build unix

package story

import (
	"database/sql"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const (
	ttl = 3 * time.Second // the shortest that a lease takes
	// patience bounds each wait. Only a test that fails uses it up.
	patience = 3 * time.Minute
	endless  = math.MaxInt32
)

// world is one datastore and one commits.db, with the processes that use them.
type world struct {
	journal
	t      *testing.T
	site   *rig.Site
	path   string
	db     *sql.DB
	random *rand.Rand

	regulars [2]seat // take short turns, and release cleanly
	guest    seat    // keeps the lease until a fault takes it away
	pushers  []*process
	faults   map[string]int
}

// newWorld sets up the audited database, and starts nothing that stays.
func newWorld(t *testing.T, site *rig.Site) *world {
	w := &world{t: t, site: site, path: filepath.Join(t.TempDir(), "commits.db"), faults: map[string]int{}}
	w.runLedger(0) // for the schema
	w.db = openAudited(t, w.path)
	return w
}

func (w *world) startLedger(url string, turns, commits int) *process {
	return w.start(w.t, ledger, "-datastore", url, "-db", w.path, "-ttl", ttl.String(), "-work", "20ms", "-rest", "200ms",
		"-turns", strconv.Itoa(turns), "-commits", strconv.Itoa(commits))
}

// runLedger runs one ledger to its end, without faults.
func (w *world) runLedger(turns int) {
	p := w.startLedger(w.site.URL(), turns, 2)
	w.await("the ledger to end", p.HasEnded)
	require.True(w.t, p.Cmd.ProcessState.Success(), p.stderr.String())
}

func (w *world) populate(random *rand.Rand) {
	w.random = random
	w.guest.connect(w.t, w.site)
	for i := range w.regulars {
		w.regulars[i].connect(w.t, w.site)
		w.startRegular(&w.regulars[i])
	}
	self, err := os.Executable()
	require.NoError(w.t, err)
	for _, namespace := range []string{"alpha", "beta"} {
		w.site.Upgrade(w.t, namespace)
		w.pushers = append(w.pushers, w.start(w.t, self, pusherRole, w.site.URL(), namespace, w.t.TempDir()))
	}
}

func (w *world) startRegular(s *seat) { s.process = w.startLedger(s.proxy.URL(), endless, 3) }

func (w *world) depopulate() {
	for i := range w.regulars {
		w.regulars[i].kill(w.t)
	}
	for _, p := range w.pushers {
		p.kill(w.t)
	}
}

func within(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (w *world) await(what string, condition func() bool) {
	w.t.Helper()
	require.True(w.t, within(patience, condition), "gave up waiting for %s", what)
}

// seat is a ledger's place: its own link to the bucket, and the process now on it.
type seat struct {
	*process
	proxy       *rig.Proxy
	cut         atomic.Bool
	lostReplies atomic.Int64
}

// connect gives the seat a link that loses some replies even when it is not cut.
func (s *seat) connect(t *testing.T, site *rig.Site) {
	s.proxy = site.Proxy(t)
	s.proxy.Script(func(x *rig.Exchange) {
		switch cut := s.cut.Load(); {
		case cut && rand.N(2) == 0:
			x.Hang()
		case cut:
			x.Drop()
		case x.Mutates() && rand.N(25) == 0:
			s.lostReplies.Add(1)
			if x.Forward(); rand.N(2) == 0 {
				x.Drop()
			} else {
				x.Fail(http.StatusInternalServerError, "InternalError", "Try again")
			}
		}
	})
}

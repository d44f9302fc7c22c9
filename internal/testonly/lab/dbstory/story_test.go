//go:build unix

package dbstory

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

// patience bounds each wait. Only a test that fails uses it up.
const patience = 2 * time.Minute

// story is one datastore, and what its hosts have said.
type story struct {
	*testing.T
	site  *rig.Site
	seats [3]seat
	lives int

	mu                  sync.Mutex
	committed, refused  []string
	committers          []*seat // of each commit
	snapshots, restores int
	lastWords           []string
}

// seat is a host's place: its own link to the bucket, and the process now on it.
type seat struct {
	*rig.Process
	proxy *rig.Proxy
	cut   atomic.Bool
}

func TestNoCommitIsLostThroughKillsPausesAndPartitions(t *testing.T) {
	rig.Slow(t)
	rounds := 1
	if os.Getenv("BUCKETPLANE_TORTURE") != "" {
		rounds = 12
	}
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		s := begin(t, site)
		for range rounds {
			for _, strike := range []func(*seat){s.kill, s.stop, s.cutOff} {
				strike(s.awaitLeader(nil))
			}
		}
		for i := range s.seats {
			s.end(&s.seats[i])
		}
		s.checkWithPython(s.export())
		t.Logf("%d leaders each killed, stopped and cut off; %d commits, %d refusals, %d snapshots, %d restores",
			rounds, len(s.committed), len(s.refused), s.snapshots, s.restores)
	})
}

func begin(t *testing.T, site *rig.Site) *story {
	bank, err := sqlitedb.Open(t.Context(), site.Open(t).Provider(), "bank", sqlitedb.Options{})
	require.NoError(t, err)
	_, err = bank.SQL().ExecContext(t.Context(), `BEGIN; CREATE TABLE accounts(id INTEGER PRIMARY KEY, balance);
		CREATE TABLE transfers(id PRIMARY KEY, payer, payee, amount, memo);
		INSERT INTO accounts SELECT value, 0 FROM json_each('[0,1,2,3,4,5,6,7,8,9]'); COMMIT`)
	require.NoError(t, err)
	require.NoError(t, bank.Close())

	s := &story{T: t, site: site}
	for i := range s.seats {
		seat := &s.seats[i]
		seat.proxy = site.Proxy(t)
		seat.proxy.Script(func(x *rig.Exchange) {
			if seat.cut.Load() {
				x.Drop()
			}
		})
		s.fill(seat)
	}
	return s
}

func (s *story) fill(seat *seat) {
	self, err := os.Executable()
	require.NoError(s, err)
	s.lives++
	seat.Process = &rig.Process{Cmd: exec.Command(self, hostRole, seat.proxy.URL(), fmt.Sprint("host", s.lives))}
	seat.Start(s.T, seat.Cmd.StderrPipe, func(line string) { s.hear(seat, line) })
}

func (s *story) hear(from *seat, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch word, id, _ := strings.Cut(line, " "); {
	case word == "committed":
		s.committed = append(s.committed, id)
		s.committers = append(s.committers, from)
	case word == "refused":
		s.refused = append(s.refused, id)
	case word == "ended:":
		s.lastWords = append(s.lastWords, line)
	case strings.Contains(line, "compacted a log"):
		s.snapshots++
	case strings.Contains(line, "restored a snapshot"):
		s.restores++
	}
}

// awaitLeader returns the seat that makes the next ten commits in a row, and is not the given one.
func (s *story) awaitLeader(not *seat) (leader *seat) {
	s.mu.Lock()
	before := len(s.committers)
	s.mu.Unlock()
	require.Eventually(s, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.committers) < before+10 {
			return false
		}
		latest := s.committers[len(s.committers)-10:]
		leader = latest[0]
		return leader != not && !slices.ContainsFunc(latest, func(other *seat) bool { return other != leader })
	}, patience, 25*time.Millisecond, "nobody commits")
	return leader
}

func (s *story) end(seat *seat) {
	endedByItself := seat.HasEnded()
	seat.Signal(syscall.SIGKILL)
	<-seat.Done
	s.mu.Lock()
	defer s.mu.Unlock()
	require.False(s, endedByItself, "a host ended by itself: %q", s.lastWords)
}

func (s *story) kill(leader *seat) {
	s.end(leader)
	s.awaitLeader(leader)
	s.fill(leader)
}

func (s *story) stop(leader *seat) {
	leader.Signal(syscall.SIGSTOP)
	defer leader.Signal(syscall.SIGCONT)
	s.awaitLeader(leader)
}

func (s *story) cutOff(leader *seat) {
	leader.cut.Store(true)
	defer leader.cut.Store(false)
	s.awaitLeader(leader)
}

// export returns the file that a new host writes, which knows only what the bucket holds.
func (s *story) export() string {
	bank, err := sqlitedb.Open(s.Context(), s.site.Open(s.T).Provider(), "bank", sqlitedb.Options{Options: replica.Options{ReadOnly: true}})
	require.NoError(s, err)
	defer bank.Close()
	file, err := os.Create(filepath.Join(s.TempDir(), "bank.db"))
	require.NoError(s, err)
	require.NoError(s, bank.Export(s.Context(), file))
	require.NoError(s, file.Close())
	return file.Name()
}

const audit = `
import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
column = lambda query: [row[0] for row in db.execute(query)]
json.dump({
    "integrity": column("PRAGMA integrity_check"),
    "transfers": column("SELECT id FROM transfers"),
    "wrong": column("""SELECT id FROM accounts AS a WHERE balance !=
        (SELECT total(amount * ((payee = a.id) - (payer = a.id))) FROM transfers)"""),
}, sys.stdout)
`

func (s *story) checkWithPython(path string) {
	output, err := exec.CommandContext(s.Context(), "python3", "-c", audit, path).CombinedOutput()
	require.NoError(s, err, "%s", output)
	var found struct {
		Integrity, Transfers []string
		Wrong                []int
	}
	require.NoError(s, json.Unmarshal(output, &found))
	assert.Equal(s, []string{"ok"}, found.Integrity)
	assert.Empty(s, found.Wrong, "these balances are not what the transfers explain")
	assert.Subset(s, found.Transfers, s.committed, "a commit was lost")
	for _, id := range s.refused {
		assert.False(s, slices.Contains(found.Transfers, id), "%s was refused, and is there", id)
	}
}

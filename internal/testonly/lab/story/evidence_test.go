//go:build unix

package story

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// audit makes the database itself record the order of claims and commits, so that
// the verdict does not rest on the ledger's own test of its fence.
const audit = `
CREATE TABLE audit (n INTEGER PRIMARY KEY, what TEXT NOT NULL, fence INTEGER NOT NULL);
CREATE TRIGGER claims  AFTER UPDATE ON writer  BEGIN INSERT INTO audit (what, fence) VALUES ('claimed', NEW.fence); END;
CREATE TRIGGER entries AFTER INSERT ON commits BEGIN INSERT INTO audit (what, fence) VALUES ('committed', NEW.fence); END;`

func openAudited(t *testing.T, path string) *sql.DB {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	// With no connection kept, the ledgers recover the log after a kill by themselves.
	db.SetMaxIdleConns(0)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	_, err = db.Exec(audit)
	require.NoError(t, err)
	return db
}

// rows runs a query for an event's what, fence and entry.
func (w *world) rows(query string) (events []event) {
	rows, err := w.db.Query(query)
	require.NoError(w.t, err)
	defer rows.Close()
	for rows.Next() {
		var e event
		require.NoError(w.t, rows.Scan(&e.what, &e.fence, &e.entry))
		events = append(events, e)
	}
	require.NoError(w.t, rows.Err())
	return events
}

// changes counts the grants that went to another process than the one before.
func (j *journal) changes() (n int) {
	grants := j.all(granted)
	slices.SortFunc(grants, func(a, b event) int { return cmp.Compare(a.fence, b.fence) })
	for i := 1; i < len(grants); i++ {
		if grants[i].process != grants[i-1].process {
			n++
		}
	}
	return n
}

// violations judges a world whose processes have ended.
func (w *world) violations() (found []string) {
	grants := map[int64]int{}
	for _, e := range w.all(granted) {
		if grants[e.fence]++; grants[e.fence] == 2 {
			found = append(found, fmt.Sprintf("fence %d was granted twice", e.fence))
		}
	}

	var current int64
	for _, e := range w.rows(`SELECT what, fence, '' FROM audit ORDER BY n`) {
		switch {
		case e.what == committed && e.fence != current:
			found = append(found, fmt.Sprintf("a commit under fence %d followed the claim of %d", e.fence, current))
		case e.what == claimed && e.fence <= current:
			found = append(found, fmt.Sprintf("a claim of fence %d followed the claim of %d", e.fence, current))
		}
		if e.what == claimed {
			current = max(current, e.fence)
		}
	}

	stored := map[string]int64{}
	for _, e := range w.rows(`SELECT '', fence, entry FROM commits`) {
		stored[e.entry] = e.fence
	}
	for _, e := range w.all(committed) {
		if stored[e.entry] != e.fence {
			found = append(found, fmt.Sprintf("an acknowledged commit under fence %d is lost", e.fence))
		}
	}

	// Floor hides most of the harm that a moved lease does, so look for the move.
	for _, key := range w.site.Keys(w.t) {
		if namespace, _, moved := strings.Cut(key, "/_control/writer/"); moved {
			return append(found, "lease records were moved into "+namespace)
		}
	}
	return found
}

func TestTheCheckerFindsEachKindOfDamage(t *testing.T) {
	execute := func(statement string) func(*world) {
		return func(w *world) {
			_, err := w.db.Exec(statement)
			require.NoError(w.t, err)
		}
	}
	for verdict, damage := range map[string]func(*world){
		"fence 2 was granted twice":                      func(w *world) { w.add(nil, "granted 2") },
		"a commit under fence 1 followed the claim of 2": execute(`INSERT INTO commits (fence, entry) VALUES (1, 'stale')`),
		"a claim of fence 2 followed the claim of 2":     execute(`UPDATE writer SET fence = 2`),
		"an acknowledged commit under fence 1 is lost":   execute(`DELETE FROM commits WHERE id = 1`),
		"lease records were moved into alpha":            func(w *world) { w.site.MoveEverything(w.t, "alpha") },
	} {
		t.Run(verdict, func(t *testing.T) {
			w := newWorld(t, rig.New(t, rig.Directory))
			w.runLedger(2)
			require.Empty(t, w.violations())
			damage(w)
			assert.Equal(t, []string{verdict}, w.violations())
		})
	}
}

func TestALedgerContinuesAboveItsDatabaseWhenTheLeaseRecordsAreLost(t *testing.T) {
	w := newWorld(t, rig.New(t, rig.Directory))
	w.runLedger(2)
	for _, key := range w.site.Keys(t) {
		w.site.Remove(t, key)
	}
	w.runLedger(1)
	assert.EqualValues(t, 3, w.highest(committed))
	assert.Empty(t, w.violations())
}

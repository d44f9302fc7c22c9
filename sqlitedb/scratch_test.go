package sqlitedb_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
)

func TestATemporaryTableMovesToTheDiskOnlyOnceItIsLarge(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		conn := w.conn(h.SQL())
		w.exec(conn, "CREATE TEMP TABLE work(v); PRAGMA temp.cache_size=10") // so that SQLite writes to its file
		before := h.space.Used()

		w.exec(conn, fill("work", 100, 4000))
		require.Equal(w, before, h.space.Used())
		w.exec(conn, fill("work", 400, 4000))
		require.Greater(w, h.space.Used(), before+1<<20)
	})
}

func TestAWriterThatWaitedBehindAnOvertakenTransactionLeavesItsSpaceAndTheTurnFree(t *testing.T) {
	for name, c := range map[string]struct {
		patience time.Duration
		want     error
	}{
		"it waits to the end": {time.Minute, nil},
		"it gives up":         {time.Second / 2, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w *world) {
				h, overtaken := w.overtake()
				ctx, cancel := context.WithTimeout(w.Context(), c.patience)
				defer cancel()
				_, err := h.SQL().ExecContext(ctx, "INSERT INTO theirs VALUES (1)")
				require.ErrorIs(w, err, c.want)
				require.ErrorIs(w, <-overtaken, controlplane.ErrConflict)

				before := h.space.Used()
				w.exec(h.SQL(), fill("theirs", 1, overtakenBlocks/2*pages.BlockSize))
				require.Equal(w, before, h.space.Used(), "the overtaken transaction's blocks were not used again")
			})
		})
	}
}

package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLogObeysOnlyTheHighestFenceThatClaimedIt(t *testing.T) {
	db, err := openCommitLog(filepath.Join(t.TempDir(), "commits.db"))
	require.NoError(t, err)
	defer db.Close()

	require.NoError(t, db.claim(1))
	require.NoError(t, db.commit(1, "first"))
	assert.ErrorIs(t, db.commit(3, "unclaimed"), errStale)
	require.NoError(t, db.claim(3))
	assert.ErrorIs(t, db.claim(3), errStale)
	assert.ErrorIs(t, db.claim(2), errStale)
	assert.ErrorIs(t, db.commit(1, "stale"), errStale)
	require.NoError(t, db.commit(3, "second"))

	var entries string
	require.NoError(t, db.QueryRow(`SELECT group_concat(entry ORDER BY id) FROM commits`).Scan(&entries))
	assert.Equal(t, "first,second", entries)
	floor, err := db.fence(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 3, floor)
}

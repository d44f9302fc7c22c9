package notify

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFileThatIsMovedAwayCountsAsRemoved(t *testing.T) {
	dir, events := t.TempDir(), make(chan Event, 100)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "f"), nil, 0o666))
	source, err := Open(dir, func(e Event) { events <- e })
	require.NoError(t, err)
	defer source.Close()
	require.NoError(t, source.Watch("."))

	require.NoError(t, os.Rename(filepath.Join(dir, "f"), filepath.Join(t.TempDir(), "f")))
	select {
	case e := <-events:
		require.Equal(t, Event{Path: "f", Removed: true}, e)
	case <-time.After(time.Minute):
		t.Fatal("there was no event")
	}
}

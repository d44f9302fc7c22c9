package notify

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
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

// oneThread answers a call only once all of its events have been taken, as Windows's watcher does.
type oneThread struct {
	events   chan fsnotify.Event
	failures chan error
	sent     chan struct{}
}

func (oneThread) Add(string) error      { return nil }
func (w oneThread) Remove(string) error { <-w.sent; return nil }

func (w oneThread) Close() error {
	close(w.events)
	close(w.failures)
	return nil
}

func TestARenamedFolderDoesNotStopAWatcherThatAnswersOnlyBetweenItsEvents(t *testing.T) {
	for deleted, last := range map[int]string{300: "f", mostQueued + 300: "."} {
		synctest.Test(t, func(t *testing.T) {
			w := oneThread{make(chan fsnotify.Event), make(chan error), make(chan struct{})}
			var delivered []Event
			source := start("dir", w, w.events, w.failures, 0, func(e Event) { delivered = append(delivered, e) })
			require.NoError(t, source.Watch("folder"))

			w.events <- fsnotify.Event{Name: filepath.Join("dir", "folder"), Op: fsnotify.Rename}
			for range deleted {
				w.events <- fsnotify.Event{Name: filepath.Join("dir", "f"), Op: fsnotify.Remove}
			}
			close(w.sent)
			source.Close()
			require.Equal(t, last, delivered[len(delivered)-1].Path)
		})
	}
}

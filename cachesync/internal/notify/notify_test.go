package notify

import (
	"os"
	"path/filepath"
	"sync"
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

// keepsFilesOpen is a watcher that takes a descriptor for each file, as that of macOS does.
type keepsFilesOpen struct {
	events   chan fsnotify.Event
	failures chan error
	added    []string
	close    sync.Once
	isClosed bool
}

func (w *keepsFilesOpen) Add(name string) error {
	w.added = append(w.added, filepath.Base(name))
	return nil
}

func (*keepsFilesOpen) Remove(string) error { return nil }

func (w *keepsFilesOpen) Close() error {
	w.close.Do(func() {
		w.isClosed = true
		close(w.events)
		close(w.failures)
	})
	return nil
}

func TestAWatchThatKeepsFilesOpenGivesUpBeforeTheSyncRunsOutOfDescriptors(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a/1", "a/2", "a/3", "b/1", "b/2", "b/3"} {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, name), 0o777))
	}
	synctest.Test(t, func(t *testing.T) {
		var last Event
		open := func() (*keepsFilesOpen, Source) {
			w := &keepsFilesOpen{events: make(chan fsnotify.Event), failures: make(chan error)}
			source := start(dir, w, w.events, w.failures, keptForTheSync+5, func(e Event) { last = e })
			t.Cleanup(source.Close)
			require.NoError(t, source.Watch("a"))
			require.NoError(t, source.Watch("a"), "each scan enters it again")
			return w, source
		}
		w, source := open()
		err := source.Watch("b")
		require.ErrorContains(t, err, "kern.maxfilesperproc")
		require.NotContains(t, w.added, "b")

		w, source = open()
		for _, op := range []fsnotify.Op{fsnotify.Create, fsnotify.Remove, fsnotify.Create, fsnotify.Create} {
			w.events <- fsnotify.Event{Name: filepath.Join(dir, "a", "new"), Op: op}
		}
		synctest.Wait()
		require.False(t, w.isClosed)
		w.events <- fsnotify.Event{Name: filepath.Join(dir, "a", "one too many"), Op: fsnotify.Create}
		synctest.Wait()
		require.True(t, w.isClosed)
		require.Equal(t, Event{Path: "."}, last)
		require.Equal(t, err, source.Watch("a"))
	})
}

package localstore_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
)

const racerVar = "BUCKETPLANE_TEST_RACE_DIR"

func TestProcessesNeverLoseAnUpdateOrShareACreate(t *testing.T) {
	const processes, rounds = 4, 25
	if dir := os.Getenv(racerVar); dir != "" {
		race(t, open(t, dir).Root(), rounds)
		return
	}
	dir := filepath.Join(t.TempDir(), "new") // they race to set it up, too
	var outputs [processes]strings.Builder
	var starts []io.Closer
	var racers errgroup.Group
	for i := range processes {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), racerVar+"="+dir, "GORACE=atexit_sleep_ms=0")
		cmd.Stdout = &outputs[i]
		start, err := cmd.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		starts = append(starts, start)
		racers.Go(cmd.Wait)
	}
	for _, start := range starts {
		require.NoError(t, start.Close())
	}
	err := racers.Wait()
	var said string
	for i := range outputs {
		said += outputs[i].String()
	}
	require.NoError(t, err, said)
	require.Equal(t, rounds, strings.Count(said, "created\n"))
	require.Equal(t, strconv.Itoa(processes*rounds), contents(t, open(t, dir).Root())["counter"])
}

// race is one process's part. It starts when its stdin is closed.
func race(t *testing.T, root *controlplane.Store, rounds int) {
	_, err := io.ReadAll(os.Stdin)
	require.NoError(t, err)
	_, err = root.PutIfAbsent(t.Context(), "counter", []byte("0"))
	require.NoError(t, err)
	for round := range rounds {
		created, err := root.PutIfAbsent(t.Context(), fmt.Sprint("round/", round), nil)
		require.NoError(t, err)
		if created {
			fmt.Println("created")
		}
		for err = controlplane.ErrConflict; errors.Is(err, controlplane.ErrConflict); {
			record, failed := root.Read(t.Context(), "counter")
			require.NoError(t, failed)
			n, failed := strconv.Atoi(string(record.Data))
			require.NoError(t, failed)
			_, err = root.PutIfVersion(t.Context(), "counter", []byte(strconv.Itoa(n+1)), record.Version)
		}
		require.NoError(t, err)
	}
}

// A token hops between two folders, and is always in at least one. A listing that
// is no snapshot can pass the one before the token arrives, and the other after it left.
func TestAListingIsASnapshot(t *testing.T) {
	dir := t.TempDir()
	writer, reader := open(t, dir).Root(), open(t, dir).Root()
	const fillers = 30
	for i := range fillers {
		require.NoError(t, writer.Put(t.Context(), fmt.Sprint("m/", i), nil))
	}
	from, to := "a/token", "z/token"
	require.NoError(t, writer.Put(t.Context(), from, nil))
	done := make(chan error, 1)
	go func() {
		var err error
		for hop := 0; hop < 60 && err == nil; hop++ {
			err = errors.Join(writer.Put(t.Context(), to, nil), writer.Delete(t.Context(), from))
			from, to = to, from
		}
		done <- err
	}()
	for len(done) == 0 {
		keys, err := reader.List(t.Context(), "")
		require.NoError(t, err)
		require.Greater(t, len(keys), fillers)
	}
	require.NoError(t, <-done)
}

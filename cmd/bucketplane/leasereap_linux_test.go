package main_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// adopterVariable makes the test binary become the program that it names, as one that inherits
// orphans just as a container's first process does. That needs no privilege, and a container would.
const adopterVariable = "BUCKETPLANE_TEST_ADOPTER"

func init() {
	if program := os.Getenv(adopterVariable); program != "" {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			panic(err)
		}
		panic(unix.Exec(program, os.Args, os.Environ()))
	}
}

func TestOrphansThatLeaseRunInheritsAreReaped(t *testing.T) {
	_, err := exec.LookPath("setsid")
	require.NoError(t, err)
	const orphans = `for i in $(seq 20); do (sleep 0.2 & echo $!); (setsid sleep 0.2 & echo $!); done; echo started >&2; cat; exit 42`
	cmd := command(t.TempDir(), underLease("", orphans)...)
	cmd.Env = append(cmd.Env, adopterVariable+"="+binary)
	cmd.Path, err = os.Executable()
	require.NoError(t, err)
	p := launch(t, cmd)
	p.await("stderr", "started")

	pids := strings.Fields(p.output("stdout"))
	require.Len(t, pids, 40)
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		for _, pid := range pids {
			require.NoDirExists(t, "/proc/"+pid, "an orphan stays as a zombie")
		}
	}, 30*time.Second, 20*time.Millisecond)
	assert.Equal(t, 42, p.finish("").status)
}

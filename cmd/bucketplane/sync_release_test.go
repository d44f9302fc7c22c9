//go:build unix

package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// Two directories sync one namespace. At first each has its own program; then they swap,
// so that each program also takes over the other's state.
func TestTheReleaseAndThisProgramSyncOneNamespaceSideBySide(t *testing.T) {
	released := rig.Released(t)
	for _, start := range []string{"the release starts", "this program starts", "a legacy index"} {
		t.Run(start, func(t *testing.T) {
			eachSideBySide(t, func(t *testing.T, site *rig.Site) {
				programs, dirs := []string{released, binary}, []string{t.TempDir(), t.TempDir()}
				switch start {
				case "this program starts":
					programs = []string{binary, released}
				case "a legacy index":
					site.Upgrade(t, "infra")
				}
				sync := func(program, verb, dir string) outcome {
					cmd := command(site.URL(), "--namespace", "infra", verb, dir)
					cmd.Path = program
					return launch(t, cmd).finish("")
				}

				for step := range 4 {
					from, to := step%2, 1-step%2
					write(t, dirs[from], files{"edited": fmt.Sprint(step), fmt.Sprint("logs/", step): fmt.Sprint("added ", step)})
					require.NoError(t, os.RemoveAll(filepath.Join(dirs[from], "logs", fmt.Sprint(step-1))))
					want := read(t, dirs[from])
					require.Zero(t, sync(programs[from], "push", dirs[from]))
					require.Zero(t, sync(programs[to], "pull", dirs[to]))
					require.Equal(t, want, read(t, dirs[to]))
					if step == 1 {
						programs[0], programs[1] = programs[1], programs[0]
					}
				}

				write(t, dirs[0], files{"edited": "first"})
				write(t, dirs[1], files{"edited": "second"})
				require.Zero(t, sync(programs[0], "push", dirs[0]))
				requireExit(t, sync(programs[1], "push", dirs[1]), 4, "conflict: edited")
			})
		})
	}
}

func TestTheReleasesRefuseAStateWithATableAndChangeNothing(t *testing.T) {
	datastore := t.TempDir()
	many := files{}
	for i := range 1001 {
		many[fmt.Sprint("docs/", i)] = ""
	}
	dir := tree(t, many)
	succeed(t, datastore, "push", dir)
	require.NoError(t, os.Remove(filepath.Join(dir, "docs", "7")))
	before := read(t, filepath.Join(dir, ".bucketplane"))

	for _, program := range []string{rig.Released(t), rig.SecondRelease(t)} {
		for _, verb := range []string{"pull", "push"} {
			cmd := command(datastore, verb, dir)
			cmd.Path = program
			requireExit(t, launch(t, cmd).finish(""), 1, "from a newer bucketplane: upgrade")
		}
	}
	require.Equal(t, before, read(t, filepath.Join(dir, ".bucketplane")))
	require.NoFileExists(t, filepath.Join(dir, "docs", "7"))
}

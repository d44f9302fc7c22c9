//go:build planted

package planted

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryPlantedBugIsCaught(t *testing.T) {
	baselines := map[check]func() error{}
	for _, b := range bugs {
		baselines[b.check] = sync.OnceValue(func() error {
			_, err := b.check.execute(t, "")
			return err
		})
	}
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			require.NoError(t, baselines[b.check](), "the check fails without the bug")
			dir := t.TempDir()
			original, err := filepath.Abs(filepath.Join(root, b.file))
			require.NoError(t, err)
			broken, overlay := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
			require.NoError(t, os.WriteFile(broken, []byte(b.source(t)), 0o666))
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: broken}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replace, 0o666))

			output, err := b.check.execute(t, overlay)
			excerpt := output[:min(len(output), 2000)]
			require.Error(t, err, "the %s missed it:\n%s", b.check.name, excerpt)
			require.Regexp(t, `(?m)^--- FAIL`, string(excerpt), "it must fail a test, and not the build")
			require.True(t, strings.Contains(string(output), b.says), "it failed for another reason:\n%s", excerpt)
			t.Log("caught by the", b.check.name)
		})
	}
}

func (c check) execute(t *testing.T, overlay string) ([]byte, error) {
	// One bug may fail several parallel tests, and the first to fail may not be the one that it
	// names. So only the checks that would take long stop there.
	failFast := fmt.Sprint("-failfast=", c.name != "regression test" && c.name != "power-cut tests")
	cmd := exec.CommandContext(t.Context(), "go", "test", "-overlay="+overlay, "-vet=off", "-ldflags=-s -w", "-count=1", failFast, "-timeout=15m", "-run", c.run, c.pkg)
	cmd.Dir = filepath.Join(root, c.module)
	cmd.Env = append(os.Environ(), "BUCKETPLANE_TORTURE=")
	if slices.Contains([]check{simulation, logSimulation, replicaSimulation, databaseSimulation}, c) && overlay != "" { // it stops at the first violation
		cmd.Env = append(cmd.Env, "BUCKETPLANE_TORTURE=1")
	}
	return cmd.CombinedOutput()
}

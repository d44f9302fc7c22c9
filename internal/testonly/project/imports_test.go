package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	root   = "../../.."
	module = "github.com/bucketplane/bucketplane/"
)

// layers lists every public package. Each may depend only on those in later layers.
var layers = [][]string{
	{"cmd/bucketplane"}, {"sqlitedb"}, {"replica"}, {"anystore"}, {"conformance"}, {"conformance/faultstore"}, {"cachesync"}, {"migrate"}, {"commitlog"}, {"lease"},
	{"s3store", "gcsstore", "localstore"}, {"controlplane"}, {"controlplane/driver"}, {"capability"},
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) })
}

// dependencies returns all that each public package links, through internal ones too.
func dependencies(t *testing.T) map[string][]string {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	list.Dir = root
	output, err := list.Output()
	require.NoError(t, err)
	all := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), module, "")) {
		if names := strings.Fields(line); !strings.Contains(names[0], "internal/") && !strings.HasPrefix(names[0], "examples/") {
			require.NotEqual(t, -1, layerOf(names[0]), "%s has no place in the order", names[0])
			all[names[0]] = names[1:]
		}
	}
	require.Len(t, all, len(slices.Concat(layers...)))
	return all
}

func TestImportsPointDown(t *testing.T) {
	for pkg, deps := range dependencies(t) {
		for _, dep := range deps {
			if layerOf(dep) >= 0 {
				require.Greater(t, layerOf(dep), layerOf(pkg), "%s depends on %s", pkg, dep)
			}
		}
	}
}

func TestEachSDKIsLinkedOnlyWhereItIsNeeded(t *testing.T) {
	google := []string{"gcsstore", "anystore", "cmd/bucketplane"}
	allowed := map[string][]string{
		"github.com/aws/":       {"s3store", "anystore", "cmd/bucketplane"},
		"cloud.google.com/":     google,
		"google.golang.org/":    google,
		"github.com/ncruces/":   {"sqlitedb", "cmd/bucketplane"},
		"github.com/fsouza/":    {},
		"github.com/stretchr":   {},
		"internal/testonly/rig": {},
	}
	for pkg, deps := range dependencies(t) {
		for prefix, users := range allowed {
			links := slices.ContainsFunc(deps, func(dep string) bool { return strings.HasPrefix(dep, prefix) })
			require.Equal(t, slices.Contains(users, pkg), links, "whether %s links %s", pkg, prefix)
		}
	}
}

package cachesync_test

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func importsOf(t *testing.T, part string) (names []string) {
	pkg, err := build.ImportDir("internal/"+part, 0)
	require.NoError(t, err)
	for _, imported := range pkg.Imports {
		names = append(names, path.Base(imported))
	}
	return names
}

func TestEachPartOfTheSyncKnowsOnlyThoseBelowIt(t *testing.T) {
	t.Parallel()
	layers := [][]string{{"watch"}, {"session"}, {"apply"}, {"observe", "report"}, {"plan"}, {"remote", "state", "worktree"}}
	for i, layer := range layers {
		for _, part := range layer {
			for _, imported := range importsOf(t, part) {
				require.NotContains(t, slices.Concat(layers[:i+1]...), imported, "%s imports it", part)
			}
		}
	}
}

// selectorsIn returns each x.y in a part's code, with only the last name of x.
func selectorsIn(t *testing.T, part string) (found []string) {
	pkg, err := build.ImportDir("internal/"+part, 0)
	require.NoError(t, err)
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pkg.Dir, name), nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				receiver := types.ExprString(selector.X)
				found = append(found, receiver[strings.LastIndex(receiver, ".")+1:]+"."+selector.Sel.Name)
			}
		}
	}
	require.NotEmpty(t, found)
	return found
}

func TestThePlanUsesOnlyValues(t *testing.T) {
	t.Parallel()
	pure := strings.Fields("cmp errors fmt iter maps path slices strings ignore index layout paths sentinel text")
	values := regexp.MustCompile(`^(\w+\.Err\w+|remote\.Object|state\.(Base|Intent|LogLine|Identify)|worktree\.(Local|Kept|SameInode))$`)
	imports := importsOf(t, "plan")
	for _, selector := range selectorsIn(t, "plan") {
		if pkg, _, _ := strings.Cut(selector, "."); slices.Contains(imports, pkg) && !slices.Contains(pure, pkg) {
			require.Regexp(t, values, selector)
		}
	}
}

func TestOnlyApplyChangesFilesObjectsOrTheState(t *testing.T) {
	t.Parallel()
	changes := regexp.MustCompile(`^(State\.(Set|Forget|Begin|End|Finish|Disown|Note)|Tree\.(Replace|Stage|Set|Make|Remove|Snapshot)|Trash\.(Expire|GiveWay|Keep)|` +
		`[Rr]oot\.(OpenFile|Mkdir|Remove|Rename|Link|Ch|Lchown)|disk\.(Create|Remove|Make)|Bucket\.(Upload|Delete)|Index\.(Commit[^S]|Commit$|Establish|ForDeletions))`)
	require.True(t, slices.ContainsFunc(selectorsIn(t, "apply"), changes.MatchString))
	for _, part := range []string{"observe", "report", "session", "watch"} {
		for _, selector := range selectorsIn(t, part) {
			require.NotRegexp(t, changes, selector, "in %s", part)
		}
	}
}

package project

import (
	"flag"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/printer"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite testdata/api.txt")

var libraries = slices.Concat(layers[1:]...)

// documentation returns what go doc would show of a package.
func documentation(t *testing.T, pkg string) (*doc.Package, *token.FileSet) {
	paths, err := filepath.Glob(filepath.Join(root, pkg, "*.go"))
	require.NoError(t, err)
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range paths {
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
		require.NoError(t, err)
		files = append(files, file)
	}
	d, err := doc.NewFromFiles(positions, files, module+pkg)
	require.NoError(t, err)
	return d, positions
}

// exported returns a package's declarations, and all its examples.
func exported(d *doc.Package) (declarations []ast.Decl, examples []*doc.Example) {
	examples = d.Examples
	add := func(values []*doc.Value, funcs []*doc.Func) {
		for _, v := range values {
			declarations = append(declarations, v.Decl)
		}
		for _, f := range funcs {
			declarations, examples = append(declarations, f.Decl), append(examples, f.Examples...)
		}
	}
	add(slices.Concat(d.Consts, d.Vars), d.Funcs)
	for _, typ := range d.Types {
		declarations, examples = append(declarations, typ.Decl), append(examples, typ.Examples...)
		add(slices.Concat(typ.Consts, typ.Vars), slices.Concat(typ.Funcs, typ.Methods))
	}
	return declarations, examples
}

// The API is kept for ever. After adding to it, run this test with -update.
func TestTheExportedAPIIsPinned(t *testing.T) {
	comment := regexp.MustCompile(`//.*`)
	var api strings.Builder
	for _, pkg := range libraries {
		api.WriteString("\n# " + pkg + "\n")
		d, positions := documentation(t, pkg)
		declarations, _ := exported(d)
		for _, declaration := range declarations {
			var source strings.Builder
			require.NoError(t, printer.Fprint(&source, positions, declaration))
			for line := range strings.Lines(comment.ReplaceAllString(source.String(), "")) {
				if words := strings.Fields(line); len(words) > 0 {
					indent := line[:len(line)-len(strings.TrimLeft(line, "\t"))]
					api.WriteString(indent + strings.Join(words, " ") + "\n")
				}
			}
		}
	}
	path := filepath.Join(root, "testdata", "api.txt")
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(api.String()[1:]), 0o666))
	}
	pinned, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(pinned), api.String()[1:])
}

func TestEveryPackageHasAnExampleThatRuns(t *testing.T) {
	for _, pkg := range libraries {
		d, _ := documentation(t, pkg)
		_, examples := exported(d)
		require.True(t, slices.ContainsFunc(examples, func(e *doc.Example) bool { return e.Output != "" }), pkg)
	}
}

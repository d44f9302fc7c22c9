package project

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// contents returns the files that match, by path.
func contents(t *testing.T, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			files[path] = string(data)
		}
	}
	return files
}

func TestEverySnippetIsCompiledOrParsed(t *testing.T) {
	words := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	var compiled string
	for _, source := range contents(t, "internal/testonly/project/readme/*.go", "examples/*/main.go", "*/example*_test.go", "conformance/*/example*_test.go") {
		compiled += words(source)
	}
	fenced := regexp.MustCompile("(?s)```(go|json)\n(.*?)```")
	for path, page := range contents(t, "*.md", "docs/*.md") {
		for _, block := range fenced.FindAllStringSubmatch(page, -1) {
			if block[1] == "json" {
				require.True(t, json.Valid([]byte(block[2])), "%s:\n%s", path, block[2])
			} else {
				require.True(t, strings.Contains(compiled, words(block[2])), "%s has code that is in no example:\n%s", path, block[2])
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	pages := contents(t, "*.md", "docs/*.md")
	for path, page := range pages {
		for _, to := range link.FindAllStringSubmatch(page, -1) {
			target := path
			if to[1] != "" {
				target = filepath.Join(filepath.Dir(path), to[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, path)

			anchors := []string{""}
			for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
				anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			require.Contains(t, anchors, to[2], "%s links to %s", path, to[0])
		}
	}
}

// The manual is the README and the pages under docs/, but for the one that a command prints.
func TestTheManualStaysShort(t *testing.T) {
	words := 0
	for path, page := range contents(t, "README.md", "docs/*.md") {
		if filepath.Base(path) != "results.md" {
			words += len(strings.Fields(page))
		}
	}
	require.Less(t, words, 22_000, "say each thing once, and leave an API's details to its doc comment")
}

func TestTheREADMEsExampleKeepsItsOrders(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a program")
	}
	dir := t.TempDir()
	program := filepath.Join(dir, "readme.exe")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "./readme").CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, id := range []string{"1", "2"} {
		run := exec.CommandContext(t.Context(), program)
		run.Dir = dir
		output, err := run.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Equal(t, "order "+id+" is in the bucket\n", string(output))
	}
}

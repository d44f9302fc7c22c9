package ignore

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
)

var tree = []string{
	".env", ".env.local", "a.log", "A.LOG", "keep.log", "build/out", "build/keep.log", "src/build", "src/a.log", "src/deep/er/a.go", "src/main.go",
	"doc/a.txt", "doc/sub/b.txt", "x/doc/a.txt", "#hash", "!bang", "with space", "trailing ", "a1", "ab", "a-", "a]", "é.txt", "star*", "logs/a/b/c",
}

func TestTheRulesAgreeWithGit(t *testing.T) {
	dir := t.TempDir()
	git := func(stdin string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), "git", append([]string{"-c", "core.ignoreCase=false"}, args...)...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
		cmd.Env = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
		output, err := cmd.Output()
		require.LessOrEqual(t, uint(cmd.ProcessState.ExitCode()), uint(1), "%v", err) // 1 means that nothing is ignored
		return string(output)
	}
	git("", "init", "--quiet")
	for _, path := range tree {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(path)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, path), nil, 0o666))
	}
	for _, file := range []string{
		".env", ".env*", "*.log", "*.log\n!keep.log", "!keep.log\n*.log", "build", "build/", "/build", "build/\n!build/keep.log", "build/*\n!build/keep.log",
		"doc/*.txt", "doc/**/*.txt", "**/doc", "**/doc/a.txt", "/doc", "src/**", "src/**/a.go", "src/*", "logs/**/", "*", "*/", "/*\n!/src", "*\n!*/\n!*.go",
		"#hash", `\#hash`, `\!bang`, "with space", "trailing ", `trailing\ `, " a1", "a1\t", "a?", "a[0-9]", "a[!0-9]", "a[^b]", "a[]]", "a[[:digit:]-]",
		"é.txt", "?.txt", `star\*`, "**.log", "a**", "./a1", "a1\r\nab\r\n", "\ufeffa1", "\n\n# only a comment\n", `src\main.go`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(file), 0o666))
		rules, err := Parse([]byte(file), nil)
		require.NoError(t, err, "%q", file)
		var ignored string
		for _, path := range tree {
			if rules.Ignores(path, false) {
				ignored += path + "\x00"
			}
		}
		require.Equal(t, git(strings.Join(tree, "\x00"), "check-ignore", "--stdin", "-z"), ignored, "%q", file)
	}
}

func TestTheFileWorksAsPeopleSaveItOrSaysWhyNot(t *testing.T) {
	const clean = "# café\n.env\né.txt\nIcon[\r]\n"
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		encoded, err := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		require.NoError(t, err)
		return encoded
	}
	for file, says := range map[string]string{
		clean: "", "\ufeff.env\r\né.txt": "", utf16(unicode.LittleEndian, unicode.UseBOM): "", utf16(unicode.BigEndian, unicode.UseBOM): "", "# caf\xe9\n.env\né.txt": "",
		utf16(unicode.LittleEndian, unicode.IgnoreBOM): ":1: this is not UTF-8",
		".env\n\xe9.txt":      ":2: this is not UTF-8",
		"# ours\r.env\r":      ":1: a carriage return alone",
		".env\n[[:nothing:]]": ":2: invalid pattern",
	} {
		rules, err := Parse([]byte(file), nil)
		if says != "" {
			require.ErrorIs(t, err, sentinel.ErrInvalidIgnore)
			require.ErrorContains(t, err, File+says)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, []bool{true, true, false}, []bool{rules.Ignores(".env", false), rules.Ignores("é.txt", false), rules.Ignores("other", false)}, "%q", file)
	}
}

func TestFurtherPatternsTakePrecedenceAndMustBeAbleToMatch(t *testing.T) {
	rules, err := Parse([]byte("!.env\n*.log"), []string{".env", "!keep.log"})
	require.NoError(t, err)
	require.Equal(t, []bool{true, true, false}, []bool{rules.Ignores(".env", false), rules.Ignores("a.log", false), rules.Ignores("keep.log", false)})
	for _, pattern := range []string{"", "a\nb", "#a", "./a"} {
		_, err := Parse(nil, []string{pattern})
		require.ErrorIs(t, err, sentinel.ErrInvalidIgnore, "%q", pattern)
	}
}

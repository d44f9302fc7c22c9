// Package ignore says which paths the user has left out of the sync. Its patterns are
// those of a .gitignore.
package ignore

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/git-pkgs/gitignore"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
)

// File is the name of the file of patterns, in the directory or in one of its folders.
const File = ".bucketplaneignore"

// MostBytes is the limit for that file.
const MostBytes = 1 << 20

// Rules are safe for concurrent use. The zero value ignores nothing.
type Rules struct {
	matchers []*gitignore.Matcher // a path is ignored if any of them says so
	// ID differs whenever the rules may. It is empty if there are none.
	ID string
	// ListsItself says that the file ignores itself, and so is this directory's own.
	ListsItself bool
}

// ownPrefix starts the ID of rules whose file lists itself.
const ownPrefix = "own:"

// HadOwnFile reports whether an ID is that of rules whose file listed itself. Such a file is
// not synced, so nothing else tells later that it was there.
func HadOwnFile(id string) bool { return strings.HasPrefix(id, ownPrefix) }

// Parse returns the rules of the file's bytes and of further patterns, which take precedence.
// It refuses what could never match, since the file that it was meant for would be uploaded.
func Parse(file []byte, patterns []string) (Rules, error) {
	if len(file) == 0 && len(patterns) == 0 {
		return Rules{}, nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), file)
	more := strings.Join(patterns, "\n")
	matcher := gitignore.New("")
	matcher.AddPatternsWithSource(text, "", File)
	listsItself := matcher.MatchPath(File, false)
	matcher.AddPatterns([]byte(more), "")

	err = errors.Join(err, checkFile(string(text)), checkPatterns(patterns))
	if invalid := matcher.Errors(); err == nil && len(invalid) > 0 {
		err = invalid[0]
	}
	if err != nil {
		return Rules{}, sentinel.Mark(sentinel.ErrInvalidIgnore, err)
	}
	id := fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, string(text), "\x00", more)))
	if listsItself {
		id = ownPrefix + id
	}
	return Rules{[]*gitignore.Matcher{matcher}, id, listsItself}, nil
}

func checkFile(text string) error {
	for i, line := range strings.Split(text, "\n") {
		switch {
		case strings.Contains(line, "\x00") || (!utf8.ValidString(line) && line[0] != '#'):
			return fmt.Errorf("%s:%d: this is not UTF-8 text: save the file as UTF-8", File, i+1)
		case strings.Contains(strings.ReplaceAll(strings.TrimRight(line, "\r"), "\r]", ""), "\r"): // "Icon[\r]" is a common pattern
			return fmt.Errorf("%s:%d: a carriage return alone does not end a line: save the file with LF or CRLF line endings", File, i+1)
		}
	}
	return nil
}

func checkPatterns(patterns []string) error {
	for _, pattern := range patterns {
		switch {
		case strings.TrimSpace(pattern) == "" || strings.Contains(pattern, "\n") || !utf8.ValidString(pattern):
			return fmt.Errorf("the pattern %.100q must be one line of UTF-8, and not empty", pattern)
		case pattern[0] == '#':
			return fmt.Errorf("the pattern %.100q is a comment: put a backslash before the #", pattern)
		case strings.HasPrefix(pattern, "./"):
			return fmt.Errorf("the pattern %.100q would match nothing: leave out the first dot", pattern)
		}
	}
	return nil
}

// Ignores reports whether a path, or a folder that it is in, is left out.
func (r Rules) Ignores(path string, isFolder bool) bool {
	return slices.ContainsFunc(r.matchers, func(m *gitignore.Matcher) bool { return m.MatchPath(path, isFolder) })
}

// And returns rules that also ignore whatever others do.
func (r Rules) And(others Rules) Rules {
	if strings.Contains(r.ID, others.ID) {
		return r
	}
	return Rules{slices.Concat(r.matchers, others.matchers), r.ID + "+" + others.ID, r.ListsItself}
}

// Explain returns the outermost part of an ignored path that is ignored, and the reason.
func (r Rules) Explain(path string, isFolder bool) (outermost string, why error) {
	for outermost = range paths.Steps(path) {
		asked := outermost
		if outermost != path || isFolder {
			asked += "/"
		}
		switch match := r.matchers[0].MatchDetail(asked); {
		case match.Ignored && match.Source == "":
			return outermost, fmt.Errorf("it is excluded by the pattern %q", match.Pattern)
		case match.Ignored:
			return outermost, fmt.Errorf("it is ignored by %q, on line %d of %s", match.Pattern, match.Line, File)
		}
	}
	return path, errors.New("it is ignored")
}

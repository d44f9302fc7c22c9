package layout

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// CheckKey returns an error matching ErrInvalidKey unless key may be stored
// under a prefix of the given length.
func CheckKey(key string, prefixLen int) error {
	if problem := keyProblem(key, prefixLen); problem != "" {
		return fmt.Errorf("%w: it %s", driver.ErrInvalidKey, problem)
	}
	return nil
}

// CheckListPrefix is CheckKey for the start of a key, whose last segment may be
// unfinished.
func CheckListPrefix(prefix string, prefixLen int) error {
	return CheckKey(prefix+"x", prefixLen-1)
}

// CleanPrefix trims a datastore's prefix, and returns it empty or with one
// final slash.
func CleanPrefix(prefix string) (string, error) {
	trimmed := strings.Trim(strings.TrimSpace(prefix), "/")
	if trimmed == "" {
		return "", nil
	}
	problem := keyProblem(trimmed, len("/"+Control+"/x"))
	if problem == "" && trimmed != strings.TrimSpace(trimmed) { // or "p /" and "p " would be different datastores
		problem = "starts or ends with white space"
	}
	if problem != "" {
		return "", fmt.Errorf("%w: the prefix %q %s", driver.ErrInvalidKey, prefix, problem)
	}
	return trimmed + "/", nil
}

func keyProblem(key string, prefixLen int) string {
	switch {
	case key == "":
		return "is empty"
	case prefixLen+len(key) > MaxKey:
		return fmt.Sprintf("makes a whole key of %d bytes, and the limit is %d", prefixLen+len(key), MaxKey)
	case !utf8.ValidString(key):
		return "is not UTF-8"
	case strings.ContainsFunc(key, unicode.IsControl):
		return "holds a control character"
	}
	for segment := range strings.SplitSeq(key, "/") {
		switch segment {
		case "":
			return "has an empty segment (a doubled, leading or final slash)"
		case ".", "..":
			return fmt.Sprintf("has a %q segment", segment)
		}
	}
	return ""
}

// InControl reports whether a key under the datastore's prefix belongs to the
// control plane of the root or of a namespace.
func InControl(key string) bool {
	first, rest, _ := strings.Cut(strings.ReplaceAll(key, `\`, "/"), "/") // as SeaweedFS reads it
	second, _, _ := strings.Cut(rest, "/")
	return first == Control || second == Control
}

var namespacePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,62}[a-z0-9])?$`)

// IsNamespace reports whether name could be a namespace's.
func IsNamespace(name string) bool { return namespacePattern.MatchString(name) }

// CheckNamespace returns an error matching ErrInvalidKey unless IsNamespace.
func CheckNamespace(name string) error { return CheckName("namespace", name) }

// CheckName applies the rule for namespaces to a name, such as a log's or a lease's.
func CheckName(what, name string) error {
	if !IsNamespace(name) {
		return fmt.Errorf("%w: the %s %q must be 1 to 64 lower-case letters, digits and inner hyphens",
			driver.ErrInvalidKey, what, name)
	}
	return nil
}

// IsReserved reports whether swamp uses name for a folder of its own, so that
// its migrations would carry off a namespace of that name.
func IsReserved(name string) bool { return slices.Contains(reserved, name) }

var reserved = strings.Fields(`data outputs definitions-evaluated workflow-runs workflows-evaluated
	auto-definitions audit audit-wal telemetry logs files config secrets bundles vault-bundles
	report-bundles webhook-bundles`)

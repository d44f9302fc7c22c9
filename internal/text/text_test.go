package text_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/text"
)

func TestPrintableSpellsOutWhatCouldSteerATerminal(t *testing.T) {
	for given, want := range map[string]string{
		`café "日本"`: `café "日本"`, "a\r\nb": `a\r\nb`, "\x1b[2J": `\x1b[2J`, "\u009b\u202e\u2028": `\u009b\u202e\u2028`, "a\xff": `a\xff`,
	} {
		require.Equal(t, want, text.Printable(given))
	}
}

func TestLongTextIsShortenedBetweenCharacters(t *testing.T) {
	require.Equal(t, "a"+strings.Repeat("é", 149)+"…", text.Excerpt("a"+strings.Repeat("é", 200)))
	require.Equal(t, `"a", "b", "c", "d", "e" and 2 more`, text.Some(strings.Split("abcdefg", "")))
}

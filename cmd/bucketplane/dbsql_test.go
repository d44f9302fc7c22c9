//go:build unix

package main_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAScriptWithNoStatementIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	url := t.TempDir()
	for _, script := range []string{
		"-- make it CREATE TABLE t(v);",
		"/* one */ ;\r\n-- two\n",
		"/*/ never closed; CREATE TABLE t(v);",
		"\ufeff;",
	} {
		requireExit(t, start(t, url, "db", "exec", "shop").finish(script), 2, "no SQL statement")
		requireExit(t, run(t, url, "db", "query", "shop", "--", script), 2, "no SQL statement")
	}
	written, err := os.ReadDir(url)
	require.NoError(t, err)
	assert.Empty(t, written)
}

func TestSQLThatBeginsWithACommentIsNotCalledAnUnknownFlag(t *testing.T) {
	url := t.TempDir()
	for _, script := range []string{"-- make it\nCREATE TABLE t(v)", "-----\n/**/ CREATE TABLE u(v)"} {
		requireExit(t, run(t, url, "db", "exec", "shop", script), 2, "then -- by itself")
		succeed(t, url, "db", "exec", "shop", "--", script)
	}
	assert.Contains(t, rowsOf(t, url, "shop", "SELECT name FROM sqlite_schema"), `"rows":[["t"],["u"]]`)
	requireExit(t, run(t, url, "db", "exec", "shop", "--wiat", "1s"), 2, "unknown flag")
	requireExit(t, run(t, url, "db", "exec", "shop", "--wait", "1d"), 2, "write a day as 24h")
}

package main

import (
	"database/sql"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bucketplane/bucketplane/internal/rawsql"
)

// checkSQL refuses what SQLite would read only in part, or not at all.
func checkSQL(script string) error {
	switch {
	case strings.TrimSpace(script) == "":
		return mistake(errors.New("there is no SQL"))
	case strings.ContainsRune(script, 0):
		return mistake(errors.New("the SQL holds a zero byte: save it as UTF-8, and not UTF-16, or use db import for a database's file"))
	case strings.Contains(script, "--") && strings.Contains(script, "\r") && !strings.Contains(script, "\n"):
		return mistake(errors.New("the SQL's lines end with CR alone, so a comment would hide all that follows it: save it with LF or CRLF"))
	case !utf8.ValidString(script):
		return mistake(errors.New("the SQL is not UTF-8: save it in that encoding"))
	case !hasStatement(script):
		return mistake(errors.New("there is no SQL statement: if the script has lost its line breaks, its first comment hides the rest"))
	}
	return nil
}

// hasStatement reports whether a script holds more than comments, semicolons and white space.
// As in SQLite, a comment that is never closed runs to the end.
func hasStatement(script string) bool {
	const byteOrderMark = '\ufeff'
	isBlank := func(r rune) bool { return unicode.IsSpace(r) || r == ';' || r == byteOrderMark }
	for {
		script = strings.TrimLeftFunc(script, isBlank)
		switch {
		case strings.HasPrefix(script, "--"):
			_, script, _ = strings.Cut(script, "\n")
		case strings.HasPrefix(script, "/*"):
			_, script, _ = strings.Cut(script[len("/*"):], "*/")
		default:
			return script != ""
		}
	}
}

// explainLeadingComment replaces the parser's error for SQL that begins with a comment, which it
// takes for a flag. No flag's name has white space in it.
func explainLeadingComment(cmd *cobra.Command, err error) error {
	var flag string
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		flag = unknown.GetSpecifiedName()
	} else if malformed, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		flag = malformed.GetSpecifiedFlag()
	}
	if strings.ContainsFunc(flag, unicode.IsSpace) {
		return errors.New("SQL that begins with a comment looks like a flag: give the flags first, then -- by itself, and then the SQL")
	}
	return cmd.Root().FlagErrorFunc()(cmd, err)
}

// useRaw calls use with a connection's own methods.
func useRaw(conn *sql.Conn, use func(rawsql.Conn) error) error {
	return conn.Raw(func(raw any) error { return use(raw.(rawsql.Conn)) }) // any: as database/sql demands
}

package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/bucketplane/bucketplane/internal/text"
)

// print writes a command's result to stdout: result with --json, or else lines.
func (a *app) print(result any, lines ...string) error { // any: each command has its own result
	if a.json {
		return writeJSON(os.Stdout, result)
	}
	var out bytes.Buffer
	for _, line := range lines {
		out.WriteString(text.Printable(line) + "\n")
	}
	_, err := out.WriteTo(os.Stdout)
	return err
}

// writeJSON writes one line. encoding/json lets DEL, C1 controls and direction
// overrides through; here they become escapes, which decode to the same text.
func writeJSON(w io.Writer, value any) error { // any: as for encoding/json
	var raw, out bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range raw.String() {
		if r >= 0x7f && text.Printable(string(r)) != string(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// encodeBytes returns bytes as JSON can hold them.
func encodeBytes(data []byte) (encoding, encoded string) {
	if utf8.Valid(data) {
		return "utf-8", string(data)
	}
	return "base64", base64.StdEncoding.EncodeToString(data)
}

// array keeps null out of JSON.
func array(names []string) []string { return append([]string{}, names...) }

// labelled returns a line for each name, with the names in one column.
func labelled(label string, names []string) (lines []string) {
	for _, name := range names {
		lines = append(lines, fmt.Sprintf("%-8s  %s", label, name))
	}
	return lines
}

// say writes a message to stderr. Its later lines are indented, so that text from
// a bucket cannot pass for a message of its own.
func say(message string) {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	for i, line := range lines {
		lines[i] = text.Printable(strings.TrimLeft(line, " \t"))
	}
	fmt.Fprintln(os.Stderr, "bucketplane: "+strings.Join(lines, "\n  "))
}

// confirm tells a person what was done. A script has the exit status.
func confirm(message string) {
	if isTerminal(os.Stderr) {
		fmt.Fprintln(os.Stderr, text.Printable(message))
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// count returns "1 file" or "2 files".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

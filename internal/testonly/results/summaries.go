package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// summaries picks the figures from the output of each kind of target. That is its name up to the
// first hyphen.
var summaries = map[string]func(output string) string{
	"simulation": counts,
	"histories":  totals,
	"story":      totals,
	"kvstory":    totals,
	"dbstory":    totals,
	"race":       verbatim(`^ok\s`),
	"servers":    verbatim(`^(    )?--- (PASS|SKIP)`),
	"model":      verbatim(`^\S+ +\S+ +\S+ +\S+  \S`),
	"mutate":     verbatim(`^SURVIVED |^\d+ of \d+ caught`),
	"planted":    catches,
	"fuzz":       inputs,
}

var (
	testLine  = regexp.MustCompile(`(?m)^(=== |\s*--- |\s+\w+\.go:\d+: |PASS$|ok\s).*\n`)
	countLine = regexp.MustCompile(`(?m)^\s+\w+\.go:\d+: (.+): (\d+)$`)
	// This finds the name of a test, or a total, which may go on in lines that are indented further.
	totalLines = regexp.MustCompile(`(?m)^=== \w+ +(\w+)|^ {4}\w+\.go:\d+: ((?:seed \d|in all:|\d+ leaders).*(?:\n {8}.*)*)`)
	catchLine  = regexp.MustCompile(`(?m): caught by (the .+)$`)
	fuzzLine   = regexp.MustCompile(`(?m)^== \S+ (\w+)$|execs: (\d+)`)
)

func withoutTestLines(output string) string { return testLine.ReplaceAllString(output, "") }

// counts takes what the seeds of a simulation have counted. Each test's figures begin with its seeds.
func counts(output string) string {
	var text strings.Builder
	for _, found := range countLine.FindAllStringSubmatch(output, -1) {
		name, count := found[1], withCommas(found[2])
		if name == "seeds" {
			fmt.Fprintf(&text, "\n- **Seeds: %s**", count)
		} else {
			fmt.Fprintf(&text, "; %s: %s", name, count)
		}
	}
	return strings.TrimSpace(text.String())
}

// totals puts each under the name of its test, which tells a control from the real thing.
func totals(output string) string {
	var lines []string
	var running, named string
	for _, found := range totalLines.FindAllStringSubmatch(output, -1) {
		if found[1] != "" {
			running = found[1]
			continue
		}
		if named != running {
			named = running
			lines = append(lines, "\n"+named)
		}
		lines = append(lines, strings.NewReplacer(" \n        ", "\n", "\n        ", "\n").Replace(found[2]))
	}
	return block(lines)
}

// verbatim keeps the lines that match.
func verbatim(pattern string) func(string) string {
	wanted := regexp.MustCompile(pattern)
	return func(output string) string {
		return block(slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return !wanted.MatchString(line) }))
	}
}

func catches(output string) string {
	byCheck := map[string]int{}
	all := catchLine.FindAllStringSubmatch(output, -1)
	for _, found := range all {
		byCheck[found[1]]++
	}
	if len(all) == 0 {
		return ""
	}
	var parts []string
	for _, check := range slices.Sorted(maps.Keys(byCheck)) {
		parts = append(parts, fmt.Sprintf("%d by %s", byCheck[check], check))
	}
	return fmt.Sprintf("All %d bugs were caught: %s.", len(all), strings.Join(parts, ", "))
}

// inputs takes the last count of each fuzz target.
func inputs(output string) string {
	var lines []string
	var target string
	for _, found := range fuzzLine.FindAllStringSubmatch(output, -1) {
		if found[1] != "" {
			target = found[1]
			lines = append(lines, "")
		} else if len(lines) > 0 {
			lines[len(lines)-1] = fmt.Sprintf("%s: %s inputs", target, withCommas(found[2]))
		}
	}
	return block(lines)
}

func block(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return "```text\n" + strings.TrimSpace(strings.Join(lines, "\n")) + "\n```"
}

func withCommas(digits string) string {
	if len(digits) <= 3 {
		return digits
	}
	return withCommas(digits[:len(digits)-3]) + "," + digits[len(digits)-3:]
}

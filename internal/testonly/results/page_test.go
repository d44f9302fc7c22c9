package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestThePageIsAsTheCommandPrintsIt(t *testing.T) {
	text, err := os.ReadFile("../../../docs/results.md")
	require.NoError(t, err)
	p, err := parsePage(string(text))
	require.NoError(t, err)
	require.Equal(t, string(text), p.String())
}

func TestARunReplacesOnlyItsOwnSections(t *testing.T) {
	p, err := parsePage("# Results\n\n## The long runs\n\n### `make simulation-a`\n\nold\n\n### `make fuzz`\n\nkept\n\n## Benchmarks\n\n### One\n\nold\n\n### Two\n\nkept\n")
	require.NoError(t, err)
	require.NoError(t, p.takeIn("simulation-a", "abc\n=== RUN TestSimulation\n    storm.go:1: seeds: 1000\n    storm.go:2: lost replies: 1234567\nPASS\n"))
	require.NoError(t, p.takeIn("bench-one", "def\n=== RUN TestBench\n### One\n\n| new |\n\n--- PASS: TestBench (1s)\nPASS\nok  \tbench\n"))
	require.Equal(t, []section{{"`make simulation-a`", "Passed at commit abc.\n\n- **Seeds: 1,000**; lost replies: 1,234,567"}, {"`make fuzz`", "kept"}}, p.longRuns)
	require.Equal(t, []section{{"One", "| new |\n\nAt commit def."}, {"Two", "kept"}}, p.benchmarks)

	require.ErrorContains(t, p.takeIn("planted", "abc\nPASS\n"), "no figures")
	require.ErrorContains(t, p.takeIn("bench", "abc\nPASS\n"), "no table")
}

func TestAControlsTotalsStandUnderItsName(t *testing.T) {
	output := "=== RUN   TestReal\n    a.go:1: in all: \n        0 lost\n=== RUN   TestControl/one\n=== NAME  TestControl\n    a.go:1: in all: \n        7 lost\n"
	require.Equal(t, "```text\nTestReal\nin all:\n0 lost\n\nTestControl\nin all:\n7 lost\n```", totals(output))
}

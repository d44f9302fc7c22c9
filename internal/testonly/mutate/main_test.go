package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheFirstTestThatFailsIsNamed(t *testing.T) {
	longLine := strings.Repeat("x", 1<<20) + "\n"
	for _, c := range []struct{ output, want string }{
		{"PASS\n", ""},
		{"--- FAIL: TestA (0.01s)\n--- FAIL: TestB (0.02s)\n", "TestA (0.01s)"},
		{longLine + "    --- FAIL: TestA/case (0.01s)", "TestA/case (0.01s)"},
	} {
		require.Equal(t, c.want, firstFailure(strings.NewReader(c.output)))
	}
}

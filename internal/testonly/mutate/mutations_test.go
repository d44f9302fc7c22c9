package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachMutationChangesOneThingInAFunction(t *testing.T) {
	const head = "package p; const c = 1 + 1; func f() { "
	found, err := mutationsOf("p.go", []byte(head+"if !a && b < 1 { g(x) } }"))
	require.NoError(t, err)
	var bodies []string
	for _, m := range found {
		bodies = append(bodies, strings.TrimPrefix(string(m.apply()), head))
	}
	require.Equal(t, []string{
		"if !a || b < 1 { g(x) } }", "if a && b < 1 { g(x) } }", "if !a && b <= 1 { g(x) } }", "if !a && b >= 1 { g(x) } }", "if !a && b < 1 {  } }",
	}, bodies)
}

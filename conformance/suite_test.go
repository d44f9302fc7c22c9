package conformance

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/capability"
)

func TestEveryCapabilityIsEarnedByACase(t *testing.T) {
	for field := range reflect.TypeFor[capability.Set]().Fields() {
		require.True(t, slices.ContainsFunc(newSuite(Harness{}).cases, func(c testCase) bool {
			return !reflect.ValueOf(c.earns).FieldByIndex(field.Index).IsZero()
		}), "no case earns capability.Set.%s, so a provider could declare it untested", field.Name)
	}
}

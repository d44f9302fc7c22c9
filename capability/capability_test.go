package capability_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/capability"
)

func TestEveryCapabilityCanBeRequiredAndIsNamedWhenMissing(t *testing.T) {
	for field := range reflect.TypeFor[capability.Set]().Fields() {
		var none, one capability.Set
		reflect.ValueOf(&one).Elem().FieldByIndex(field.Index).SetBool(true)
		require.NoError(t, one.Require(one, "acme"))
		require.NoError(t, one.Require(none, "acme"))
		require.NoError(t, none.Require(none, "acme"))
		name := strings.ToLower(field.Name[:1]) + field.Name[1:]
		require.Equal(t, &capability.MissingError{DatastoreType: "acme", Missing: []string{name}}, none.Require(one, "acme"))
	}
}

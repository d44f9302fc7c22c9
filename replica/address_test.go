package replica_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/replica"
)

func TestAnAddressWhosePortLeadsNowhereIsRefused(t *testing.T) {
	provider := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{}).Provider()
	for _, address := range []string{"127.0.0.1:0", "host:", "[::1]:", "https://host:0/shop"} {
		_, err := replica.New(provider, "shop", &sentence{}, replica.Options{Address: address})
		require.ErrorContains(t, err, "must be a host and a port", address)
	}
	for _, address := range []string{"127.0.0.1:1", "host", "[::1]", "[::1]:8080", "https://host/shop"} {
		_, err := replica.New(provider, "shop", &sentence{}, replica.Options{Address: address})
		require.NoError(t, err, address)
	}
}

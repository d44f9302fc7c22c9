package cloud_test

import (
	"io"
	"net"
	"net/url"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

func TestOnlyAFailureToConnectIsKnownNotToHaveApplied(t *testing.T) {
	for cause, want := range map[error]driver.Outcome{
		&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}: driver.NotApplied,
		&net.OpError{Op: "read", Err: syscall.ECONNRESET}:   driver.MayHaveApplied,
		&net.OpError{Op: "write", Err: syscall.EPIPE}:       driver.MayHaveApplied,
		io.EOF: driver.MayHaveApplied,
	} {
		failure := cloud.Transport(&url.Error{Op: "Put", URL: "/?key=hunter2", Err: cause})
		require.Equal(t, want, failure.Outcome, cause)
		require.ErrorIs(t, failure, cause)
		require.NotContains(t, failure.Error(), "hunter2")
	}
}

func TestAStatusSaysWhetherTheRequestApplied(t *testing.T) {
	for want, statuses := range map[driver.Outcome][]int{
		driver.NotApplied:     {409, 429},
		driver.MayHaveApplied: {200, 408, 499, 500, 502, 503, 504},
		driver.Refused:        {301, 400, 401, 403, 404, 412, 413, 501},
	} {
		for _, status := range statuses {
			require.Equal(t, want, cloud.Status(status, "", nil).Outcome, status)
		}
	}
}

func TestABadEndpointIsNamedWithoutItsSecrets(t *testing.T) {
	for given, says := range map[string]string{
		"localhost:9000":           `write "http://localhost:9000" or "https://localhost:9000"`,
		"ftp://host":               "not an http:// or https:// URL",
		"http://":                  "not an http:// or https:// URL",
		"https://key:hunter2@host": "must not hold credentials",
		"host?key=hunter2":         "must not hold credentials",
	} {
		_, err := cloud.Endpoint(given)
		require.ErrorContains(t, err, says)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

package doctor_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAGatewayWithAnotherClockIsAWarning(t *testing.T) {
	t.Parallel()
	for ahead, says := range map[time.Duration]string{35 * time.Second: `about 3\ds ahead`, -time.Hour: "does not age"} {
		rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
			t.Parallel()
			proxy := site.Proxy(t)
			proxy.Script(rig.ShiftDate(ahead))
			r := examine(t, proxy.Open(t))
			assert.Equal(t, on(site, results{"clock": warning}), r.notOK)
			assert.Regexp(t, says, r.findings["clock"].Detail)
		})
	}
}

func TestAQuirkThatTheDriverHandlesIsNamed(t *testing.T) {
	t.Parallel()
	proxy := rig.New(t, rig.S3).Proxy(t)
	proxy.Script(func(x *rig.Exchange) {
		if tag := x.Request.Header.Get("If-Match"); tag != "" && !strings.HasPrefix(tag, `"`) {
			x.Fail(http.StatusBadRequest, "InvalidArgument", "Invalid Argument")
		}
	})
	r := examine(t, proxy.Open(t))
	assert.Empty(t, r.notOK)
	assert.Contains(t, r.findings["service"].Detail, "Cloudflare R2")
}

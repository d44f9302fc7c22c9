package cachesync_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestALiveSyncLockIsNotTakenBehindAGatewayWhoseClockIsAhead(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		site.Upgrade(t, "infra")
		const foreign = `{"holder":"peer@host","hostname":"host","pid":1,"acquiredAt":"2099-01-01T00:00:00.000Z","ttlMs":600000,"nonce":"n"}`
		site.Plant(t, "infra/.datastore.lock", foreign)

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var looks atomic.Int32
		proxy := site.Proxy(t)
		proxy.Script(func(x *rig.Exchange) {
			rig.ShiftDate(time.Hour)(x)
			if x.Is(rig.Read, ".datastore.lock") && looks.Add(1) == 3 {
				cancel()
			}
		})
		_, err := newCache(t, proxy.Site).write(files{"f": "1"}).Push(ctx, plainly)
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, foreign, site.Contents(t)["infra/.datastore.lock"])
	})
}

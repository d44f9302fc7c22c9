//go:build unix

package main_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMigrateMovesWhatItListsAndRefusesToChoose(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		plant(t, site, files{"_control/writer/x": "lease", "_control/a": "a", "_control/b": "root's", "infra/_control/b": "other"})
		assert.Empty(t, succeed(t, site.URL(), "migrate", "--namespace", "infra"), "it is not upgraded yet")
		site.Upgrade(t, "infra")
		want := site.Contents(t)

		o := run(t, site.URL(), "migrate", "--namespace", "infra", "--dry-run")
		requireExit(t, o, 4, `"b"`)
		assert.Equal(t, "move      a\nkeep      writer/x\nconflict  b\n", o.stdout)
		require.Equal(t, want, site.Contents(t))

		o = run(t, site.URL(), "migrate", "--namespace", "infra")
		requireExit(t, o, 4, `"b"`)
		assert.Equal(t, "moved     a\nkept      writer/x\nconflict  b\n", o.stdout)
		want["infra/_control/a"] = "a"
		delete(want, "_control/a")
		assert.Equal(t, want, site.Contents(t))

		requireExit(t, run(t, site.URL(), "push", "--namespace", "infra", tree(t, files{"f": "1"})), 0, "warning: the root and the namespace")
	})
}

func TestAfterEnableV3PullAndPushRefuse(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		succeed(t, site.URL(), "enable-v3")
		before := site.Contents(t)
		assert.Contains(t, before["_control/datastore-format"], `"format": 3`)
		succeed(t, site.URL(), "enable-v3")

		requireExit(t, run(t, site.URL(), "pull", t.TempDir()), 1, "format 3")
		requireExit(t, run(t, site.URL(), "push", "--namespace", "infra", tree(t, files{"f": "1"})), 1, "format 3")
		assert.Equal(t, before, site.Contents(t))
		assert.Equal(t, "1\n", succeed(t, site.URL(), printFence...))
	})
}

func TestEnableV3RefusesADatastoreInUse(t *testing.T) {
	for key, says := range map[string]string{
		"_control/datastore-format": "garbled", "infra/_index/_meta.json": `"infra"`, "_control/jobs/a": `"jobs/a"`,
	} {
		t.Run(says, func(t *testing.T) {
			site := rig.New(t, rig.Directory)
			site.Plant(t, key, "{}")
			requireExit(t, run(t, site.URL(), "enable-v3"), 4, says)
			assert.Equal(t, []string{key}, site.Keys(t))
		})
	}
}

func TestAnEndpointThatIgnoresCreateOnlyIsRefusedByAll(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		proxy.Script(func(x *rig.Exchange) {
			if x.Condition == driver.IfAbsent {
				x.IgnoreCondition()
			}
		})
		o := run(t, proxy.URL(), "doctor")
		requireExit(t, o, 1, "unsafe")
		assert.Regexp(t, `\ncreate-only +failed +the endpoint ignores create-only.*\n +Next: `, o.stdout)
		assert.Empty(t, site.Keys(t))

		requireExit(t, run(t, proxy.URL(), "enable-v3"), 1, "ignores create-only")
		o = run(t, proxy.URL(), printFence...)
		requireExit(t, o, 1, "ignores create-only")
		assert.Empty(t, o.stdout)
	})
}

//go:build unix

package main_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestDoctorPassesASoundDatastoreBesideAHolder(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		holder := hold(t, site.URL())
		table := succeed(t, site.URL(), "doctor")

		want := map[bool]string{false: "ok", true: "warning"}[site.Kind == rig.GCS] // it ignores the condition
		assert.Regexp(t, `\nconditional-delete +`+want, table)
		assert.Contains(t, table, "is safe for a lease")
		assert.NotContains(t, succeed(t, site.URL(), "ls"), "doctor")
		assert.Zero(t, holder.finish("").status)
	})
}

func TestDoctorRemovesItsScratchKeysAfterCtrlC(t *testing.T) {
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		proxy := site.Proxy(t)
		reached := stall(proxy, rig.List, "doctor-")
		p := start(t, proxy.URL(), "doctor")
		reached(t)
		assert.NotEmpty(t, site.Keys(t))

		p.signal(ctrlC)
		o := p.wait()
		requireExit(t, o, 130, "interrupted")
		assert.NotContains(t, o.stdout, "is safe")
		assert.Empty(t, site.Keys(t))
	})
}

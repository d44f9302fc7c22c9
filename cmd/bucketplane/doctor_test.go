//go:build unix

package main_test

import (
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestDoctorPassesASoundDatastoreBesideAHolder(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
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
	rig.Slow(t)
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

func TestAFullDoctorRunsTheSuiteBesideAHolderAndLeavesNothing(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.On(t, []rig.Kind{rig.GCS}, func(t *testing.T, site *rig.Site) {
		site.Plant(t, "infra/file", "data")
		holder := hold(t, site.URL(), "--ttl 1h")
		before := site.Contents(t)

		report := succeed(t, site.URL(), "doctor", "--full")
		assert.Regexp(t, `\nsuite +ok +bucketplane .*`+regexp.QuoteMeta(site.Endpoint), report)
		assert.Regexp(t, `\nsuite/writer-lease +ok`, report)
		assert.NotRegexp(t, `failed|skipped|`+rig.Secret, report)
		assert.Equal(t, before, site.Contents(t))
		assert.Zero(t, holder.finish("").status)
	})
}

func TestAFullDoctorFailsWhatOnlyTheSuiteFindsAndTidiesUpAfterCtrlC(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	site := rig.New(t, rig.S3)
	proxy := site.Proxy(t)
	var interrupted atomic.Pointer[process]
	proxy.Script(func(x *rig.Exchange) {
		switch {
		case x.Op == rig.List && strings.HasSuffix(x.Key, "/A"): // as if case were ignored
			x.Request.URL.RawQuery = strings.Replace(x.Request.URL.RawQuery, "%2FA", "%2Fa", 1)
		case x.Is(rig.Write, "/0100"):
			interrupted.Load().signal(ctrlC)
		}
	})
	p := start(t, proxy.URL(), "doctor", "--full")
	interrupted.Store(p)

	o := p.wait()
	requireExit(t, o, 130, "interrupted")
	assert.Regexp(t, `\nsuite/list-by-prefix +failed +the prefix ignores case`, o.stdout)
	assert.Regexp(t, `\nsuite/declaration +skipped +interrupted`, o.stdout)
	assert.NotContains(t, o.stdout, "is safe")
	assert.Empty(t, site.Keys(t))
}

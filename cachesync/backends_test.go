package cachesync_test

import (
	"hash/crc32"
	"os"
	"testing"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// The sync sees every back end through one interface, so only a few tests run on all of
// them. With -short, none runs on ministack, and few leave memory.

type siteTest = func(*testing.T, *rig.Site)

func everywhere(t *testing.T, test siteTest) {
	if testing.Short() {
		rig.On(t, []rig.Kind{rig.Memory}, test)
		return
	}
	rig.Each(t, test)
}

// inMemoryAndACloud runs everywhere if the user has asked for their own bucket to be tested.
func inMemoryAndACloud(t *testing.T, test siteTest) {
	if testing.Short() || os.Getenv("BUCKETPLANE_TEST_DATASTORE") != "" {
		everywhere(t, test)
		return
	}
	rig.On(t, []rig.Kind{rig.Memory, cloudFor(t.Name())}, test)
}

func onEachCloud(t *testing.T, test siteTest) {
	if testing.Short() {
		rig.On(t, []rig.Kind{rig.GCS}, test)
		return
	}
	rig.EachCloud(t, test)
}

// onACloud runs one case of a wide table.
func onACloud(t *testing.T, name string, test siteTest) {
	t.Run(name, func(t *testing.T) { rig.On(t, []rig.Kind{cloudFor(t.Name())}, test) })
}

// cloudFor shares the tests out between the emulators. Each test always gets the same one.
func cloudFor(test string) rig.Kind {
	if testing.Short() || crc32.ChecksumIEEE([]byte(test))%2 == 0 {
		return rig.GCS
	}
	return rig.S3
}

// eachIndex runs a test with a sharded index and, in memory, with a legacy one.
func eachIndex(t *testing.T, test siteTest) {
	t.Run("sharded", func(t *testing.T) { inMemoryAndACloud(t, test) })
	t.Run("legacy", func(t *testing.T) { rig.On(t, []rig.Kind{rig.Memory}, upgraded(test)) })
}

func eachIndexEverywhere(t *testing.T, test siteTest) {
	t.Run("sharded", func(t *testing.T) { everywhere(t, test) })
	t.Run("legacy", func(t *testing.T) { everywhere(t, upgraded(test)) })
}

func upgraded(test siteTest) siteTest {
	return func(t *testing.T, site *rig.Site) {
		site.Upgrade(t, "infra")
		test(t, site)
	}
}

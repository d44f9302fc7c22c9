package cachesync_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
)

const statePath = ".bucketplane/state.json"

// stoppedPush leaves a cache as the pinned sample of the state describes it: synced,
// then stopped in a push after its objects were written.
func stoppedPush(t *testing.T, site *rig.Site) *cache {
	c := newCache(t, site)
	c.write(files{"kept": "1", "logs/edited": "2", "logs/deleted": "3"}).push()
	c.write(files{"logs/edited": "4"}).remove("logs/deleted")
	_, err := c.over(rig.Intercept(site.Open(t), controlplane.Options{}, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if call.Is(rig.Write, ".json") {
			return controlplane.ErrAccessDenied
		}
		return do(ctx)
	})).Push(t.Context(), plainly)
	require.Error(t, err)
	return c
}

func TestTheStateIsWrittenAsPinnedAndThePinnedOneOpens(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, location := stoppedPush(t, site), site.Open(t).Location()
	data, err := os.ReadFile("../testdata/sync-state-v1.json")
	require.NoError(t, err)
	pinned := strings.Replace(string(data), "s3://acme/prod", location, 1)

	varying := regexp.MustCompile(`"stamp":"[^"]*",|[A-Z2-7]{26}|\d+:\d+:\d+`)
	written := varying.ReplaceAllString(c.state(), "")
	for _, added := range []string{`"indexIds":[""],`, `"conditionsHold":true,"directory":"",`} {
		require.Contains(t, written, added)
		written = strings.Replace(written, added, "", 1)
	}
	require.Equal(t, varying.ReplaceAllString(pinned, ""), written)

	pinned = strings.Replace(pinned, strings.Repeat("F", 26), regexp.MustCompile(`"pushId":"(\w+)"`).FindStringSubmatch(c.state())[1], 1)
	c.write(files{statePath: pinned, "logs/edited": "5"}) // only the journal tells that "4" is ours to replace
	require.Equal(t, []string{"logs/edited"}, c.push().Copied)
	requirePublished(t, site, files{"kept": "1", "logs/edited": "5"})
}

func TestAStateThatIsNotOursIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newCache(t, site)
	c.write(files{"f": "1"}).push()

	for _, other := range []*cache{c.over(localstore.OpenMemory()), (&cache{t: t, dir: c.dir, namespace: "other", disk: c.disk}).over(site.Open(t))} {
		_, err := other.Pull(t.Context(), forced)
		require.ErrorContains(t, err, `mirrors the namespace "infra"`)
	}
	for state, why := range map[string]string{`{"version":3}`: "upgrade", `{"vers`: "damaged", strings.Repeat("[", 1<<20): "damaged"} {
		_, err := c.write(files{statePath: state}).Push(t.Context(), forced)
		require.ErrorContains(t, err, why)
		require.Equal(t, state, c.everything()[statePath])
	}
	require.NoError(t, os.Truncate(c.path(statePath), 1<<30+1)) // sparse, and never read
	_, err := c.Push(t.Context(), forced)
	require.ErrorIs(t, err, controlplane.ErrTooLarge)
	require.Zero(t, c.remove(statePath).pull(), "as the message advises")
	require.Equal(t, files{"f": "1"}, c.files())
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	inside, err := localstore.Open(t.Context(), localstore.Config{Dir: dir + "/datastore"})
	require.NoError(t, err)
	link := t.TempDir() + "/link"
	require.NoError(t, os.Symlink(dir, link))
	for why, config := range map[string]cachesync.Config{
		"Dir is required":      {},
		"Concurrency":          {Dir: t.TempDir(), Concurrency: -1},
		`namespace "../x"`:     {Dir: t.TempDir(), Namespace: "../x"},
		"inside the directory": {Dir: dir},
		"keep them apart":      {Dir: link},
	} {
		_, err := cachesync.New(inside, config)
		require.ErrorContains(t, err, why)
	}
}

package anystore_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAVariableThatWasNotExpandedGetsAWarning(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		place, query, _ := strings.Cut(site.URL(), "?")
		for folder, warned := range map[string]bool{
			"${STAGE}": true, "app-${stage:-dev}": true, "$STAGE": true, "$stage": true, "$(STAGE)": true, "%25STAGE%25": true, "{{ .Stage }}": true,
			"prod": false, "us$": false, "$5": false, "{a}": false, "caf%C3%A9": false,
		} {
			url := place + "/" + folder + "?" + query
			if site.Kind == rig.Directory {
				url = "file://" + url
			}
			var log bytes.Buffer
			d, err := anystore.Open(t.Context(), url, controlplane.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			require.NoError(t, err)
			require.NoError(t, d.Close())
			assert.Equal(t, warned, strings.Contains(log.String(), "a variable that was not expanded"), "%s: %s", folder, &log)
		}
	})
}

//go:build servers && unix

package servers

import (
	"bytes"
	"io"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func (s server) carriesALargeObject(t *testing.T) {
	var log bytes.Buffer
	d, err := anystore.Open(t.Context(), s.url("large"), controlplane.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	require.NoError(t, err)
	defer d.Close()
	content := rig.Noise(21 << 20)
	first, err := d.Objects().Create(t.Context(), "f", rig.Body(content[1:]), nil)
	require.NoError(t, err)
	second, err := d.Objects().PutIfVersion(t.Context(), "f", rig.Body(content), nil, first)
	require.NoError(t, err)

	body, info, err := d.Objects().Open(t.Context(), "f")
	require.NoError(t, err)
	defer body.Close()
	data, err := io.ReadAll(body)
	require.NoError(t, err)
	require.True(t, string(data) == content)
	require.Equal(t, second, info.Version)
	require.Regexp(t, `-3$`, second, "it was not stored in three parts: %s", &log)
}

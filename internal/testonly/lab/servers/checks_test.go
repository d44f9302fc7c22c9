//go:build servers && unix

package servers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// server is a bucket on a running S3 service.
type server struct {
	endpoint, bucket string
	racers           int
	warnings         []string // the checks of doctor's that it is known to get a warning from
}

func (s server) url(prefix string) string {
	return "s3://" + s.bucket + "/" + prefix + "?endpoint=" + s.endpoint
}

func (s server) open(t *testing.T, prefix string) (*controlplane.Datastore, error) {
	d, err := anystore.Open(t.Context(), s.url(prefix), controlplane.Options{})
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, d.Close()) })
	}
	return d, err
}

func (s server) check(t *testing.T) {
	t.Run("passes the conformance suite", s.conforms)
	t.Run("is safe by the doctor", s.satisfiesTheDoctor)
	t.Run("grants rising fences to one holder at a time", s.leases)
	t.Run("gives contending processes the lease in turn", s.contenders)
	t.Run("carries a sync", s.syncs)
	t.Run("carries an object in parts and ranges", s.carriesALargeObject)
	t.Run("lets a conditional delete succeed after a rival's", s.deletesAfterARival)
}

func (s server) conforms(t *testing.T) {
	h := conformance.ForDatastore(func(context.Context) (*controlplane.Datastore, error) { return s.open(t, "conformance") }, t.TempDir())
	h.Racers = s.racers
	// conformance.Run would let a skipped case go by.
	cases := conformance.Check(t.Context(), h).Cases
	assert.NotEmpty(t, cases)
	for _, c := range cases {
		assert.Equal(t, conformance.Passed, c.Outcome, "%s: %s", c.Name, c.Reason)
	}
}

func (s server) satisfiesTheDoctor(t *testing.T) {
	var report struct {
		Safe     bool
		Findings []struct{ Check, Result, Detail string }
	}
	require.NoError(t, json.Unmarshal([]byte(succeed(t, s.url("doctor"), "doctor", "--json")), &report))
	assert.True(t, report.Safe)
	assert.NotEmpty(t, report.Findings)
	for _, f := range report.Findings {
		assert.Equal(t, map[bool]string{false: "ok", true: "warning"}[slices.Contains(s.warnings, f.Check)], f.Result, "%s: %s", f.Check, f.Detail)
	}
}

func (s server) leases(t *testing.T) {
	// The holder outlasts its TTL, so it must have renewed. Then a rival tries once.
	const script = `sleep 13; "$0" lease run --wait 0s -- true; echo "fence $BUCKETPLANE_FENCE, rival's status $?"`
	url := s.url("lease")
	assert.Equal(t, "fence 1, rival's status 4\n", succeed(t, url, "lease", "run", "--ttl", "10s", "--", "sh", "-c", script, binary))
	assert.Equal(t, "2\n", succeed(t, url, "lease", "run", "--wait", "0s", "--", "printenv", "BUCKETPLANE_FENCE"))

	var status struct {
		Fence int64
		State string
	}
	require.NoError(t, json.Unmarshal([]byte(succeed(t, url, "lease", "status", "--json")), &status))
	assert.EqualValues(t, 2, status.Fence)
	assert.Equal(t, "released", status.State)
}

func (s server) contenders(t *testing.T) {
	const script = `echo "in $BUCKETPLANE_FENCE" >> "$0"; sleep 0.1; echo "out $BUCKETPLANE_FENCE" >> "$0"`
	const turns = 3
	log, hosts := filepath.Join(t.TempDir(), "log"), cmp.Or(s.racers, 6)
	var running sync.WaitGroup
	for range hosts {
		running.Go(func() {
			for range turns {
				status, _, stderr := bucketplane(t, s.url("contenders"), "lease", "run", "--wait", "2m", "--", "sh", "-c", script, log)
				assert.Zero(t, status, stderr)
			}
		})
	}
	running.Wait()

	written, err := os.Open(log)
	require.NoError(t, err)
	defer written.Close()
	var last, in, out int
	for range hosts * turns {
		_, err := fmt.Fscanf(written, "in %d\nout %d\n", &in, &out)
		require.NoError(t, err, "two holders overlapped")
		require.Equal(t, in, out)
		require.Greater(t, in, last)
		last = in
	}
}

func (s server) syncs(t *testing.T) { s.syncsAt(t, s.url("sync")) }

func (s server) syncsAt(t *testing.T, url string) {
	here, there := t.TempDir(), t.TempDir()
	write := func(dir, name, data string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o666))
	}
	carry := func(from, to string) {
		succeed(t, url, "--namespace", "infra", "push", from)
		succeed(t, url, "--namespace", "infra", "pull", to)
	}
	for _, name := range []string{"edited", "deleted", "a b+c%é"} {
		write(here, name, name)
	}
	carry(here, there)
	write(there, "edited", "again")
	require.NoError(t, os.Remove(filepath.Join(there, "deleted")))
	carry(there, here)
	for name, want := range map[string]string{"edited": "again", "a b+c%é": "a b+c%é"} {
		data, err := os.ReadFile(filepath.Join(here, name))
		require.NoError(t, err)
		assert.Equal(t, want, string(data))
	}
	assert.NoFileExists(t, filepath.Join(here, "deleted"))

	write(here, "edited", "here")
	write(there, "edited", "there")
	succeed(t, url, "--namespace", "infra", "push", here)
	status, _, stderr := bucketplane(t, url, "--namespace", "infra", "push", there)
	assert.Equal(t, 4, status, stderr)
}

// Services differ in what they answer when the key has gone since the comparison.
func (s server) deletesAfterARival(t *testing.T) {
	d, err := s.open(t, "delete")
	require.NoError(t, err)
	v, err := d.Root().Create(t.Context(), "k", []byte("data"))
	require.NoError(t, err)
	overtaken := rig.Intercept(d, controlplane.Options{}, func(ctx context.Context, c rig.Call, do func(context.Context) error) error {
		if c.Op == rig.Delete {
			assert.NoError(t, d.Root().Delete(ctx, "k"))
		}
		return do(ctx)
	})
	assert.NoError(t, overtaken.Root().DeleteIfVersion(t.Context(), "k", v))
}

//go:build unix

package main_test

import (
	"encoding/json"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// appendLines appends each word as an entry of the log "events".
func appendLines(t *testing.T, url, fence, words string) {
	t.Helper()
	o := start(t, url, "log", "append", "events", "--lines", "--fence", fence).finish(strings.Join(strings.Fields(words), "\n"))
	require.Zero(t, o.status, o.stderr)
}

func compactEvents(t *testing.T, url, through, state string) outcome {
	return start(t, url, "log", "compact", "events", "--fence", "9", "--through", through, "--json").finish(state)
}

func TestLogsAreCompactedAndListed(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		url := site.URL()
		assert.Equal(t, `{"logs":[]}`+"\n", succeed(t, url, "log", "ls", "--json"))
		appendLines(t, url, "1", "a b c")
		requireExit(t, run(t, url, "log", "compact", "events", "--fence", "9"), 2, "needs --through")
		requireExit(t, run(t, url, "log", "compact", "events", "--through", "1"), 2, "no fence")
		requireExit(t, compactEvents(t, url, "4", ""), 1, "the last is 3")
		requireExit(t, compactEvents(t, url, "3", ""), 2, "stdin is empty")
		assert.Contains(t, succeed(t, url, "log", "status", "events"), "fence 1,", "a refusal raised the fence")

		assert.Equal(t, outcome{stdout: `{"snapshotIndex":2}` + "\n"}, compactEvents(t, url, "2", "through b"))
		for _, through := range []string{"1", "2"} {
			requireExit(t, compactEvents(t, url, through, "another"), 4, "a snapshot through entry 2 already")
		}
		assert.Equal(t, "through b", succeed(t, url, "log", "snapshot", "events"))
		requireExit(t, run(t, url, "log", "compact", "events", "--through", "3", "--fence", "2", "--empty"), 5, "fenced")

		records, bytes := 0, 0
		for key, data := range site.Contents(t) {
			if strings.Contains(key, "/logs/events/") {
				records++
				bytes += len(data)
			}
		}
		want, err := json.Marshal(map[string][]map[string]any{"logs": {{
			"name": "events", "last": 3, "fence": 9, "snapshotIndex": 2, "records": records, "bytes": bytes, "error": "",
		}}})
		require.NoError(t, err)
		assert.JSONEq(t, string(want), succeed(t, url, "log", "ls", "--json"))

		site.Plant(t, "_control/"+layout.LogNamed("broken").Slot(1), "garbled")
		listed := run(t, url, "log", "ls")
		requireExit(t, listed, 1, `the log "broken": corrupt`)
		assert.Regexp(t, `^broken: unreadable; 1 record, 7 bytes\nevents: last index 3, fence 9, snapshot index 2; `, listed.stdout)
	})
}

func TestALogThatReplicaWroteIsNotCompactedByHand(t *testing.T) {
	url := t.TempDir()
	appendLines(t, url, "1", layout.ReplicaSignature+"a b")
	requireExit(t, compactEvents(t, url, "1", "state"), 4, "package replica wrote this log")

	url = t.TempDir()
	appendLines(t, url, "1", "a b")
	require.Zero(t, compactEvents(t, url, "1", layout.ReplicaSignature).status)
	requireExit(t, compactEvents(t, url, "2", "state"), 4, "package replica wrote this log")
}

func TestACompactionMendsALogWhoseSnapshotIsGarbled(t *testing.T) {
	site := rig.New(t, rig.Directory)
	appendLines(t, site.URL(), "1", "a b")
	require.Zero(t, compactEvents(t, site.URL(), "1", "old").status)
	site.Plant(t, "_control/"+layout.LogNamed("events").Marks()+"000000000002-0000000000000000001", "garbled")
	require.Zero(t, compactEvents(t, site.URL(), "2", "new").status)
	assert.Equal(t, "new", succeed(t, site.URL(), "log", "snapshot", "events"))
}

func TestAnAppendWhoseResultCannotBePrintedSaysThatItIsCommitted(t *testing.T) {
	cmd := command(t.TempDir(), "-c", `"$0" log append events --fence 1 --unknown-exit-code 75 1</dev/null`, binary)
	cmd.Path = "/bin/sh"
	requireExit(t, launch(t, cmd).finish("a"), 75, "the write is committed")
}

func TestACompactionThatWaitsForItsInputCanBeInterrupted(t *testing.T) {
	url := t.TempDir()
	appendLines(t, url, "1", "a")
	p := start(t, url, "log", "compact", "events", "--fence", "1", "--through", "1", "--verbose")
	_, err := p.stdin.Write([]byte("half a state"))
	require.NoError(t, err)
	p.await("stderr", "opened a log")
	p.signal(syscall.SIGTERM)
	requireExit(t, p.wait(), 143, "interrupted")
	requireExit(t, run(t, url, "log", "snapshot", "events"), 3, "no snapshot")
}

func TestALargeSnapshotIsStreamedAndTheSecondReleaseLosesNothingBesideIt(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		url, state := site.URL(), strings.Repeat("0123456789", 900_000)
		released := func(input string, args ...string) outcome {
			cmd := command(url, args...)
			cmd.Path = rig.SecondRelease(t)
			return launch(t, cmd).finish(input)
		}
		for _, word := range []string{"a", "b", "c"} {
			appendLines(t, url, "1", word)
		}
		require.Zero(t, compactEvents(t, url, "2", "small").status)
		require.Zero(t, compactEvents(t, url, "3", state).status)

		requireExit(t, released("", "log", "snapshot", "events"), 1, "a record of version 2, which a newer bucketplane wrote")
		requireExit(t, released("", "log", "read", "events"), 1, "compacted")
		assert.Equal(t, outcome{stdout: "4\n"}, released("d", "log", "append", "events", "--fence", "10"))
		assert.Equal(t, outcome{stdout: "d\n"}, released("", "log", "read", "events", "--after", "3"))
		assert.Equal(t, "last index 4, fence 10, snapshot index 3\n", released("", "log", "status", "events").stdout)

		assert.True(t, state == succeed(t, url, "log", "snapshot", "events"))
		var printed struct {
			Index    int
			Encoding string
			Data     []byte
		}
		require.NoError(t, json.Unmarshal([]byte(succeed(t, url, "log", "snapshot", "events", "--json")), &printed))
		assert.Equal(t, 3, printed.Index)
		assert.Equal(t, "base64", printed.Encoding)
		assert.True(t, state == string(printed.Data))

		// That release's command cannot compact, so a program on its library does.
		compactor := command(url, url, "events", "4", "through d")
		compactor.Path = rig.SecondReleaseCompactor(t)
		require.Equal(t, outcome{}, launch(t, compactor).finish(""))
		assert.Equal(t, "through d", succeed(t, url, "log", "snapshot", "events"))
		assert.Equal(t, "d\n", succeed(t, url, "log", "read", "events", "--after", "3"))

		// The large snapshot is now the one before the newest, and must still be whole.
		site.Remove(t, "_control/"+layout.LogNamed("events").Marks()+"000000000015-0000000000000000004")
		assert.True(t, state == succeed(t, url, "log", "snapshot", "events"))
	})
}

func TestReadingAfterTheEndOfALogWarns(t *testing.T) {
	url := t.TempDir()
	appendLines(t, url, "1", "a b")
	requireExit(t, run(t, url, "log", "read", "events", "--after", "5"), 0, "the log ends at entry 2, before entry 5")
	start(t, url, "log", "read", "events", "--after", "5", "--follow").await("stderr", "the log ends at entry 2")
}

func TestAnAppendJustOverTheLimitIsRefusedBeforeTheFenceIsRaised(t *testing.T) {
	url := t.TempDir()
	appendLines(t, url, "1", "a")
	requireExit(t, start(t, url, "log", "append", "events", "--fence", "2").finish(strings.Repeat("x", 8<<20-1024-3)), 1, "too large")
	requireExit(t, start(t, url, "log", "append", "events", "--fence", "2", "--lines").finish(strings.Repeat("\n", 3<<20)), 1, "too large")
	assert.Contains(t, succeed(t, url, "log", "status", "events"), "fence 1,")
	assert.Zero(t, start(t, url, "log", "append", "events", "--fence", "2").finish(strings.Repeat("x", 8<<20-1024-4)).status)
}

func TestAWriteThatMayHaveLandedCanHaveAStatusOfItsOwn(t *testing.T) {
	t.Parallel()
	requireExit(t, run(t, t.TempDir(), "rm", "job", "--unknown-exit-code", "0"), 2, "must be from 1 to 255")
	for name, c := range map[string]struct {
		args   []string
		key    string
		status int
	}{
		"a record":                 {[]string{"put", "job"}, "job", 75},
		"an append":                {[]string{"log", "append", "events", "--fence", "1"}, "/002", 75},
		"a file":                   {[]string{"push"}, "_meta.json", 75},
		"an append that never was": {[]string{"log", "append", "events", "--fence", "1"}, "/001", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
				proxy := site.Proxy(t)
				var gone atomic.Bool
				proxy.Script(func(x *rig.Exchange) {
					if gone.Load() {
						x.Deny()
					} else if x.Mutates() && strings.HasSuffix(x.Key, c.key) {
						gone.Store(true)
						x.Forward()
						x.Drop()
					}
				})
				args := append([]string{"--unknown-exit-code", "75"}, c.args...)
				if c.args[0] == "push" {
					args = append(args, tree(t, files{"greeting": "hello"}))
				}
				requireExit(t, run(t, proxy.URL(), args...), c.status, "outcome unknown")
				requireExit(t, run(t, proxy.URL(), args...), 1, "access denied")
			})
		})
	}
}

func TestWhatAnOldClientMovedIsRefusedNamedAndReturned(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		url := site.URL()
		job := []string{"lease", "run", "--name", "nightly", "--every", "8760h", "--", "echo", "ran"}
		appendLines(t, url, "1", "a b")
		require.Equal(t, "ran\n", succeed(t, url, job...))
		site.MoveEverything(t, "infra") // whose legacy index has been deleted since

		for _, args := range [][]string{{"status"}, {"read"}, {"append", "--fence", "2"}} {
			requireExit(t, run(t, url, append([]string{"log", args[0], "events"}, args[1:]...)...), 1, "migrate --back --namespace infra")
		}
		examined := run(t, url, "doctor")
		require.Equal(t, 1, examined.status)
		assert.Contains(t, strings.Join(strings.Fields(examined.stdout), " "), "the log events, the done periods of nightly, the lease nightly into infra")

		assert.Contains(t, succeed(t, url, "migrate", "--back", "--namespace", "infra"), "moved     lineage/bucketplane/logs/events/slots/000000000/001")
		assert.Equal(t, "a\nb\n", succeed(t, url, "log", "read", "events"))
		assert.Empty(t, succeed(t, url, job...))
		require.Equal(t, 1, run(t, url, "doctor").status, "the lease has not gone past its moved fences")
		succeed(t, url, "lease", "run", "--name", "nightly", "--floor", "1", "--", "true")
		assert.Zero(t, run(t, url, "doctor").status)

		site.Plant(t, "infra/_control/"+layout.LogNamed("events").Slot(1), "another history")
		requireExit(t, run(t, url, "migrate", "--back", "--namespace", "infra"), 4, "clash at")
	})
}

func TestNamespacesAreToldFromFoldersOfFiles(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		url := site.URL()
		assert.Equal(t, `{"namespaces":[]}`+"\n", succeed(t, url, "namespaces", "--json"))
		succeed(t, url, "push", tree(t, files{"photos/cat": "a cat"}))
		succeed(t, url, "push", "--namespace", "synced", tree(t, files{"f": ""}))
		succeed(t, url, "put", "--namespace", "records", "job", os.DevNull)
		site.Upgrade(t, "upgraded")
		site.Plant(t, "registered/.namespace.json", "{}")
		assert.Equal(t, "records\nregistered\nsynced\nupgraded\n", succeed(t, url, "namespaces"))
	})
}

//go:build unix

package main_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const fenceSeven = `{"holder":"ada@host-a","hostname":"host-a","pid":41,"fence":7,"nonce":"n","ttlMs":30000,"acquiredAt":"2026-12-01T12:00:00.000Z"}`

// These fields are kept for ever: one may be added, and none renamed or removed.
func TestTheJSONFieldsArePinned(t *testing.T) {
	const noProblems = `"conflicts":[],"conflictKinds":{},"warnings":[],"failures":[]`
	const noMigration = `"migration":{"moved":[],"kept":[],"conflicts":[]}`
	site := rig.New(t, rig.Directory)
	source, target := tree(t, files{"f": "123"}), t.TempDir()
	step := func(line string, status int, want string) {
		t.Helper()
		args := strings.Fields("--json " + line)
		for i, arg := range args {
			args[i] = strings.NewReplacer("SOURCE", source, "TARGET", target).Replace(arg)
		}
		o := start(t, site.URL(), args...).finish("text")
		require.Equal(t, status, o.status, "%s: %s", line, o.stderr)
		assert.Equal(t, want+"\n", o.stdout, line)
	}

	step("ls", 0, `{"keys":[]}`)
	step("put a", 0, `{"key":"a","stored":true}`)
	step("put --if-absent a", 4, `{"key":"a","stored":false}`)
	step("ls", 0, `{"keys":["a"]}`)
	step("get a", 0, `{"key":"a","encoding":"utf-8","data":"text"}`)
	site.Plant(t, "_control/b", "\xff")
	step("get b", 0, `{"key":"b","encoding":"base64","data":"/w=="}`)
	step("rm b", 0, `{"key":"b"}`)

	step("migrate --namespace infra", 0, `{"dryRun":false,"moved":[],"kept":[],"conflicts":[]}`)
	site.Upgrade(t, "infra")
	step("migrate --namespace infra --dry-run", 0, `{"dryRun":true,"moved":["a"],"kept":[],"conflicts":[]}`)
	step("push --namespace infra SOURCE", 0,
		`{"dryRun":false,"copied":["f"],"deleted":[],`+noProblems+`,"bytes":3,"migration":{"moved":["a"],"kept":[],"conflicts":[]}}`)
	step("pull --namespace infra TARGET", 0, `{"dryRun":false,"copied":["f"],"deleted":[],`+noProblems+`,"bytes":3,`+noMigration+`}`)
	require.NoError(t, os.Symlink("f", filepath.Join(source, "link")))
	assert.Regexp(t, `"warnings":\[\{"path":"link","error":"[^"]+"\}\]`, run(t, site.URL(), "push", "--json", "--namespace", "infra", source).stdout)

	step("lease status", 0, `{"fence":0,"state":"free","holder":"","hostname":"","pid":0,"ttlMs":0,"acquiredAt":"","name":"","address":"","sinceRenewalMs":0,"forced":false,"lastDonePeriod":"","lastDoneAt":""}`)
	site.Plant(t, "_control/writer/fence-000000000007", fenceSeven)
	step("lease release --force 7", 0, `{"fence":7,"state":"released"}`)
	step("lease status", 0,
		`{"fence":7,"state":"released","holder":"ada@host-a","hostname":"host-a","pid":41,"ttlMs":30000,"acquiredAt":"2026-12-01T12:00:00.000Z","name":"","address":"","sinceRenewalMs":0,"forced":true,"lastDonePeriod":"","lastDoneAt":""}`)
	assert.Equal(t, outcome{9, "own\n", `{"fence":8,"exitCode":9,"lost":false}` + "\n"},
		run(t, site.URL(), "lease", "run", "--json", "sh", "-c", "echo own; exit 9"))

	site = rig.New(t, rig.Directory)
	step("enable-v3", 0, `{"format":3}`)
	want := `^\{"safe":true,"findings":\[`
	for check := range strings.FieldsSeq("write read list overwrite create-only swap conditional-delete delete format legacy-indexes namespaces moved-leases clock service location root-copies moved-records fences") {
		want += `\{"check":"` + check + `","result":"ok","detail":"[^"]+","next":""\},?`
	}
	assert.Regexp(t, want+`\]\}\n$`, succeed(t, site.URL(), "doctor", "--json"))
}

func TestTextFromTheBucketCannotSteerATerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b2J\u202e\x7f\nbucketplane: forged"
	quoted, err := json.Marshal(hostile)
	require.NoError(t, err)
	site := rig.New(t, rig.Directory)
	plant(t, site, files{
		"_control/" + hostile: "", "_control/record": hostile,
		"_control/writer/fence-000000000007": strings.NewReplacer(`"ada@host-a"`, string(quoted), `"host-a"`, string(quoted), "30000", "900000").Replace(fenceSeven),
		"infra/.datastore-index.json": `{"version":1,"entries":{` + string(quoted) + `:{"key":` + string(quoted) +
			`,"size":1,"lastModified":"2026-12-01T12:00:00.000Z"}}}`,
	})

	for _, line := range []string{"ls", "lease status", "lease run --wait 10ms true", "migrate --namespace infra --dry-run", "pull --namespace infra DIR"} {
		for _, format := range []string{"--json=false", "--json"} {
			o := run(t, site.URL(), strings.Fields(format+" "+strings.Replace(line, "DIR", t.TempDir(), 1))...)
			assert.Contains(t, o.stdout+o.stderr, "[2J", "%s does not show the text", line)
			assert.NotRegexp(t, "[\x1b\u009b\u202e\x7f]|\nbucketplane: forged", o.stdout+o.stderr, line)
		}
	}

	assert.Equal(t, hostile, succeed(t, site.URL(), "get", "record"), "but for the bytes that were asked for")
	encoded := succeed(t, site.URL(), "get", "--json", "record")
	assert.Regexp(t, `^[ -~]+\n$`, encoded)
	var decoded struct{ Data string }
	require.NoError(t, json.Unmarshal([]byte(encoded), &decoded))
	assert.Equal(t, hostile, decoded.Data)
}

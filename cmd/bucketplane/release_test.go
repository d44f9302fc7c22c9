//go:build unix

package main_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// These tests hold the command to what the first release did and stored. They have no
// -update, and the samples that they read must never change.

var samples = filepath.Join(rig.Root(), "testdata", "release-1")

func TestTheReleasesSamplesAreUntouched(t *testing.T) {
	sum := sha256.New()
	require.NoError(t, fs.WalkDir(os.DirFS(samples), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path == "README.md" {
			return err
		}
		data, err := os.ReadFile(filepath.Join(samples, path))
		fmt.Fprintf(sum, "%q %q\n", path, data)
		return err
	}))
	require.Equal(t, "15f77eae0a70dc088058996ca4df35628d037313cb19129168282cf9b97127e8", fmt.Sprintf("%x", sum.Sum(nil)))
}

// releasedCommand is what command.json records.
type releasedCommand struct {
	Flags map[string][]string
	Calls []struct {
		Args   []string
		Status int
		Output json.RawMessage
	}
}

func readReleasedCommand(t *testing.T) (c releasedCommand) {
	data, err := os.ReadFile(filepath.Join(samples, "command.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &c))
	return c
}

func TestEveryReleasedFlagStillExists(t *testing.T) {
	for line, flags := range readReleasedCommand(t).Flags {
		help := succeed(t, "", strings.Fields(line+" --help")...)
		for _, flag := range flags {
			assert.Regexp(t, `(?m)^ +(-\w, )?`+regexp.QuoteMeta(flag)+`[ ,]`, help[strings.Index(help, "Flags:"):], "bucketplane %s", line)
		}
	}
}

func TestEveryReleasedCallKeepsItsStatusAndItsJSONFields(t *testing.T) {
	dir := tree(t, files{"a/file": "a", "b/file": "b", "value": "value"})
	require.NoError(t, os.Symlink("file", filepath.Join(dir, "a", "link")))
	for _, call := range readReleasedCommand(t).Calls {
		cmd := command("./datastore", append([]string{"--json"}, call.Args...)...)
		cmd.Dir = dir
		o := launch(t, cmd).finish("")
		require.Equal(t, call.Status, o.status, "%v: %s", call.Args, o.stderr)
		if call.Args[0] == "lease" && call.Args[1] == "run" {
			o.stdout = o.stderr
		}
		if string(call.Output) != "null" {
			assert.Subset(t, fieldsOf(t, "", []byte(o.stdout)), fieldsOf(t, "", call.Output), "%v", call.Args)
		}
	}
}

// fieldsOf returns the path and the type of everything in a JSON value, such as
// ".warnings[].path is a string". A check of doctor's counts by its name.
func fieldsOf(t *testing.T, path string, value json.RawMessage) (fields []string) {
	var decoded any // any: the JSON's own type is what is being asked
	require.NoError(t, json.Unmarshal(value, &decoded), "%s", value)
	fields = append(fields, fmt.Sprintf("%s is a %T", path, decoded))
	if strings.HasSuffix(path, ".check") {
		fields = append(fields, path+" = "+string(value))
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) == nil {
		for name, inner := range object {
			fields = append(fields, fieldsOf(t, path+"."+name, inner)...)
		}
	}
	var array []json.RawMessage
	if json.Unmarshal(value, &array) == nil {
		for _, inner := range array {
			fields = append(fields, fieldsOf(t, path+"[]", inner)...)
		}
	}
	return fields
}

// The files of the samples' first push, and the files after their second.
var (
	firstFiles = files{
		"top.txt": "top 1\n", "data/model/run/one/result.txt": "result 1\n", "logs/kept.txt": "kept 1\n",
		"logs/edited.txt": "edited 1\n", "logs/deleted.txt": "deleted 1\n", "notes/slow.txt": "slow 1\n",
	}
	secondFiles = files{
		"top.txt": "top 1\n", "data/model/run/one/result.txt": "result 1\n", "logs/kept.txt": "kept 1\n",
		"logs/edited.txt": "edited 2\n", "notes/added.txt": "added 2\n", "notes/slow.txt": "slow 2\n",
	}
)

func copyOfSample(t *testing.T, path string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(samples, path))))
	return dir
}

func TestADatastoreOfTheReleaseOpensWhole(t *testing.T) {
	for name, open := range map[string]func(*testing.T) string{
		"directory": func(t *testing.T) string { return copyOfSample(t, "directory") },
		"bucket":    func(t *testing.T) string { return rig.LoadBucket(t, filepath.Join(samples, "bucket.json")).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			url, dir := open(t), t.TempDir()
			assert.Equal(t, "at the root", succeed(t, url, "get", "jobs/root"))
			assert.Equal(t, "in the namespace", succeed(t, url, "--namespace", "infra", "get", "jobs/nightly"))
			assert.Contains(t, succeed(t, url, "lease", "status"), "released: fence 2")
			assert.Equal(t, "3\n", succeed(t, url, "lease", "run", "--", "printenv", "BUCKETPLANE_FENCE"))
			succeed(t, url, "--namespace", "infra", "pull", dir)
			assert.Equal(t, firstFiles, read(t, dir))
		})
	}
}

func TestASyncStateOfTheReleaseFinishesItsWork(t *testing.T) {
	for _, sample := range []string{"clean", "mid-push", "mid-pull"} {
		for _, steps := range []string{"pull push", "push pull"} {
			t.Run(sample+"/"+steps, func(t *testing.T) {
				url := rig.LoadBucket(t, filepath.Join(samples, sample, "bucket.json")).URL()
				dir, peer := copyOfSample(t, sample+"/cache"), t.TempDir()
				for step := range strings.FieldsSeq(steps) {
					succeed(t, url, "--namespace", "infra", step, dir)
				}
				assert.Equal(t, secondFiles, read(t, dir))

				// The state still knows its files: an edit and a deletion are no conflict.
				require.NoError(t, os.WriteFile(filepath.Join(dir, "top.txt"), []byte("top 3\n"), 0o666))
				require.NoError(t, os.Remove(filepath.Join(dir, "logs", "kept.txt")))
				succeed(t, url, "--namespace", "infra", "push", dir)
				succeed(t, url, "--namespace", "infra", "pull", peer)
				assert.Equal(t, read(t, dir), read(t, peer))
				assert.Equal(t, "top 3\n", read(t, peer)["top.txt"])
			})
		}
	}
}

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
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// These tests hold the command to what the releases did and stored. They have no
// -update, and the samples that they read must never change.

// release names a folder of samples.
type release string

const (
	firstRelease  release = "release-1"
	secondRelease release = "release-2"
)

var checksumsOfSamples = map[release]string{
	firstRelease:  "15f77eae0a70dc088058996ca4df35628d037313cb19129168282cf9b97127e8",
	secondRelease: "39e16c7fbb45c21ab2bbdf9c9ce80e5ea5067aaf2753ade698b15787821bcc23",
}

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	for r := range checksumsOfSamples {
		t.Run(string(r), func(t *testing.T) { test(t, r) })
	}
}

func (r release) sample(path string) string {
	return filepath.Join(rig.Root(), "testdata", string(r), path)
}

func (r release) copyOf(t *testing.T, path string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(r.sample(path))))
	return dir
}

// eachDatastore runs a test on copies of the release's directory datastore and of its bucket.
func (r release) eachDatastore(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("directory", func(t *testing.T) { test(t, r.copyOf(t, "directory")) })
	t.Run("bucket", func(t *testing.T) { test(t, rig.LoadBucket(t, r.sample("bucket.json")).URL()) })
}

func TestTheReleasesSamplesAreUntouched(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		sum := sha256.New()
		require.NoError(t, fs.WalkDir(os.DirFS(r.sample(".")), ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || path == "README.md" {
				return err
			}
			data, err := os.ReadFile(r.sample(path))
			fmt.Fprintf(sum, "%q %q\n", path, data)
			return err
		}))
		require.Equal(t, checksumsOfSamples[r], fmt.Sprintf("%x", sum.Sum(nil)))
	})
}

// releasedCommand is what command.json records.
type releasedCommand struct {
	Flags map[string][]string
	Calls []struct {
		Args    []string
		Stdin   string
		Remove  string // a file to delete first
		Endless bool   // it is stopped once it has printed a line
		Status  int
		Output  json.RawMessage // the first line
	}
}

func (r release) command(t *testing.T) (c releasedCommand) {
	data, err := os.ReadFile(r.sample("command.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &c))
	return c
}

func TestEveryReleasedFlagStillExists(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for line, flags := range r.command(t).Flags {
			help := succeed(t, "", strings.Fields(line+" --help")...)
			for _, flag := range flags {
				assert.Regexp(t, `(?m)^ +(-\w, )?`+regexp.QuoteMeta(flag)+`[ ,]`, help[strings.Index(help, "Flags:"):], "bucketplane %s", line)
			}
		}
	})
}

func TestEveryReleasedCallKeepsItsStatusAndItsJSONFields(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, r release) {
		t.Parallel()
		dir := tree(t, files{"a/file": "a", "b/file": "b", "value": "value"})
		require.NoError(t, os.Symlink("file", filepath.Join(dir, "a", "link")))
		require.NoError(t, os.CopyFS(filepath.Join(dir, "sample"), os.DirFS(r.sample("directory"))))
		for _, call := range r.command(t).Calls {
			if call.Remove != "" {
				require.NoError(t, os.Remove(filepath.Join(dir, call.Remove)))
			}
			cmd := command("./datastore", append([]string{"--json"}, call.Args...)...)
			cmd.Dir = dir
			p := launch(t, cmd)
			if call.Endless {
				p.await("stdout", "\n")
				p.signal(syscall.SIGTERM)
			}
			o := p.finish(call.Stdin)
			require.Equal(t, call.Status, o.status, "%v: %s", call.Args, o.stderr)
			if call.Args[0] == "lease" && call.Args[1] == "run" {
				o.stdout = o.stderr
			}
			if string(call.Output) != "null" {
				firstLine, _, _ := strings.Cut(o.stdout, "\n")
				assert.Subset(t, fieldsOf(t, "", []byte(firstLine)), fieldsOf(t, "", call.Output), "%v", call.Args)
			}
		}
	})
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

func TestADatastoreOfTheFirstReleaseOpensWhole(t *testing.T) {
	firstRelease.eachDatastore(t, func(t *testing.T, url string) {
		dir := t.TempDir()
		assert.Equal(t, "at the root", succeed(t, url, "get", "jobs/root"))
		assert.Equal(t, "in the namespace", succeed(t, url, "--namespace", "infra", "get", "jobs/nightly"))
		assert.Contains(t, succeed(t, url, "lease", "status"), "released: fence 2")
		assert.Equal(t, "3\n", succeed(t, url, "lease", "run", "--", "printenv", "BUCKETPLANE_FENCE"))
		succeed(t, url, "--namespace", "infra", "pull", dir)
		assert.Equal(t, firstFiles, read(t, dir))
	})
}

func TestASyncStateOfTheFirstReleaseFinishesItsWork(t *testing.T) {
	for _, sample := range []string{"clean", "mid-push", "mid-pull"} {
		for _, steps := range []string{"pull push", "push pull"} {
			t.Run(sample+"/"+steps, func(t *testing.T) {
				url := rig.LoadBucket(t, firstRelease.sample(sample+"/bucket.json")).URL()
				dir, peer := firstRelease.copyOf(t, sample+"/cache"), t.TempDir()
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

//go:build unix

package main_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestEveryMistakeIsStatusTwoAndTouchesNothing(t *testing.T) {
	tests := map[string]string{ // the command line, and what the message says
		"":                                       "a command is required",
		"pul":                                    "did you mean",
		"lease":                                  "a command is required",
		"lease take":                             `unknown command "take"`,
		"help nothing":                           "unknown command",
		"completion nothing":                     "unknown command",
		"ls --colour":                            "--colour",
		"get":                                    "get KEY",
		"get a b":                                `unexpected argument "b"`,
		"get a//b":                               "empty segment",
		"put ../a":                               `".." segment`,
		"rm /a":                                  "empty segment",
		"ls ../":                                 `".." segment`,
		"ls --namespace Infra":                   `"Infra"`,
		"ls --namespace=":                        "namespace",
		"ls --datastore=":                        "empty",
		"ls --datastore acme/prod":               "neither a URL nor plainly a path",
		"ls --datastore ftp://acme":              "scheme",
		"put writer/x":                           "--force",
		"put --force --namespace infra writer/x": "leave out --namespace",
		"rm datastore-format":                    "--force",
		"rm lineage/x":                           "--force",
		"pull":                                   "DIR",
		"migrate":                                "--namespace",
		"doctor now":                             "unexpected argument",
		"lease status --namespace a/b":           "namespace",
		"lease run":                              "CMD",
		"lease run -- no-such-program-anywhere":  "no-such-program-anywhere",
		"lease run --ttl 2s -- true":             "TTL",
		"lease run --ttl 0s -- true":             "--ttl",
		"lease run --wait 5 -- true":             "--wait",
		"lease run --wait -1s -- true":           "--wait",
		"lease run --floor -1 -- true":           "--floor",
		"lease run --floor 999999999999 -- true": "--floor",
		"lease run --held-exit-code 256 -- true": "--held-exit-code",
		"lease status --name Backup":             "lease's name",
		"lease run --name= -- true":              "lease's name",
		"lease run --every 0s -- true":           "--every",
		"lease run --floor-from-log= -- true":    "log's name",
		"log append events":                      "no fence",
		"log append events --fence 0":            "from 1 to",
		"log read Events":                        "log's name",
		"log read events --after -1":             "--after",
		"lease release 7":                        "--force",
		"lease release --force":                  "FENCE",
		"lease release --force seven":            "not a fence",
		"lease release --force 0":                "not a fence",
	}
	for line, says := range tests {
		t.Run(line, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "datastore")
			o := run(t, dir, strings.Fields(line)...)
			requireExit(t, o, 2, says)
			assert.Contains(t, o.stderr, "--help' for usage")
			assert.Empty(t, o.stdout)
			assert.NoDirExists(t, dir)
		})
	}
}

func TestMistakesThatShowLateAreStatusTwoAsWell(t *testing.T) {
	url, dir := t.TempDir(), tree(t, files{"f": "1"})
	requireExit(t, run(t, url, "lease", "take", "--help"), 2, "unknown command")
	requireExit(t, run(t, url, "push", ""), 2, "DIR is empty")
	requireExit(t, run(t, url, "push", "--namespace", "data", dir), 2, `"data"`)
}

func TestThereIsNoDefaultDatastore(t *testing.T) {
	o := run(t, "", "lease", "run", "--", "echo", "ran")
	requireExit(t, o, 2, "BUCKETPLANE_DATASTORE")
	assert.Empty(t, o.stdout)
}

func TestTheFlagOverridesTheEnvironment(t *testing.T) {
	site := rig.New(t, rig.Directory)
	site.Plant(t, "_control/a", "")
	assert.Equal(t, "a\n", succeed(t, t.TempDir(), "--datastore", site.URL(), "ls"))
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for line := range strings.SplitSeq(",get,put,rm,ls,pull,push,migrate,enable-v3,doctor,lease,lease run,lease status,lease release,lease ls,lease watch,log,log append,log read,log status,log snapshot", ",") {
		t.Run(line, func(t *testing.T) {
			assert.Regexp(t, `Examples:\n(  .*\n)*  .*bucketplane .*`+line, succeed(t, "", strings.Fields(line+" --help")...))
		})
	}
}

func TestTheVersionNeedsNoDatastore(t *testing.T) {
	assert.Equal(t, "bucketplane (devel)\n", succeed(t, "", "--version"))
}

func TestAFailureOfTheServiceIsStatusOne(t *testing.T) {
	faults := map[string]func(*rig.Exchange){
		"access denied":      (*rig.Exchange).Deny,
		"Check the endpoint": func(x *rig.Exchange) { x.WebPage(http.StatusNotFound) },
	}
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		for says, fault := range faults {
			proxy.Script(fault)
			for line := range strings.SplitSeq("get a,put a,rm a,ls,migrate --namespace infra,enable-v3,lease status,lease run echo ran", ",") {
				o := run(t, proxy.URL(), strings.Fields(line)...)
				requireExit(t, o, 1, says)
				assert.Empty(t, o.stdout, line)
				assert.NotContains(t, o.stderr, rig.Secret)
			}
		}
	})
}

// Package rig is what the tests stand on: the emulators, a scripted proxy in
// front of them, and a way to stop any driver call.
//
// A test package calls [Main] from its TestMain, and [Each] or [EachCloud] from
// its tests. Everything binds and dials 127.0.0.1.
package rig

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

const (
	// ministackVar is the path of ministack's executable. make test sets it,
	// and then a missing emulator is a failure.
	ministackVar = "BUCKETPLANE_MINISTACK"
	// ownVar is the URL of a user's own bucket. [Each] then runs there too.
	ownVar = "BUCKETPLANE_TEST_DATASTORE"
)

// Main runs a package's tests in a safe environment, stops the emulators that
// they started, and exits.
func Main(m *testing.M) {
	Isolate()
	code := m.Run()
	Shutdown()
	os.Exit(code)
}

// MainSideBySide is [Main] for a package whose parallel tests mostly wait, so that many
// can run at once.
func MainSideBySide(m *testing.M) {
	must(flag.Set("test.parallel", "64"))
	if flag.Parse(); testing.Short() && flag.Lookup("test.skip").Value.String() == "" {
		must(flag.Set("test.skip", "^Example")) // they wait in real time too, and cannot call Slow
	}
	Main(m)
}

// Slow skips a test that waits in real time, or that sweeps many cases, under go test -short.
func Slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes long")
	}
}

// Isolate gives this process and its children static credentials, and keeps the
// SDKs away from metadata services and from the user's own settings. The settings
// stay if the user asked for their own S3 bucket to be tested.
func Isolate() {
	must(os.Setenv("TZ", "UTC")) // fake-gcs-server labels local time as GMT; setting time.Local would race with timers
	settings := map[string]string{"AWS_EC2_METADATA_DISABLED": "true"}
	if !strings.HasPrefix(strings.ToLower(os.Getenv(ownVar)), "s3:") {
		for _, variable := range os.Environ() {
			if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
				must(os.Unsetenv(name))
			}
		}
		settings["AWS_ACCESS_KEY_ID"], settings["AWS_SECRET_ACCESS_KEY"] = "test", Secret
		settings["AWS_CONFIG_FILE"], settings["AWS_SHARED_CREDENTIALS_FILE"] = os.DevNull, os.DevNull
	}
	for name, value := range settings {
		must(os.Setenv(name, value))
	}
	must(os.Unsetenv("BUCKETPLANE_DATASTORE"))
}

// Secret is the tests' static secret key, which no message may show.
const Secret = "static-secret-for-tests"

// Shutdown stops the processes that the rig started.
func Shutdown() {
	ministack.stop()
	stopLaunched()
}

func must(err error) {
	if err != nil {
		panic(fmt.Errorf("rig: %w", err))
	}
}

// Each runs test on a fresh site of each back end, and in the user's own bucket
// if one is named.
func Each(t *testing.T, test func(*testing.T, *Site)) {
	kinds := []Kind{S3, GCS, Directory, Memory}
	if os.Getenv(ownVar) != "" {
		kinds = append(kinds, Own)
	}
	On(t, kinds, test)
}

// EachCloud runs test on a fresh site of each emulator.
func EachCloud(t *testing.T, test func(*testing.T, *Site)) { On(t, []Kind{S3, GCS}, test) }

// EachShared runs test on each back end that processes can share.
func EachShared(t *testing.T, test func(*testing.T, *Site)) { On(t, []Kind{S3, GCS, Directory}, test) }

// On runs test as a subtest on a fresh site of each kind.
func On(t *testing.T, kinds []Kind, test func(*testing.T, *Site)) {
	t.Helper()
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) { test(t, New(t, kind)) })
	}
}

//go:build bench

// Package bench measures bucketplane beside its peers, on emulators, and prints
// the Markdown tables of docs/results.md.
//
//	go test -C internal/testonly/lab/bench -tags bench -timeout 30m
//	go test -C internal/testonly/lab/bench -tags bench -run 'Bench/(calls|lease)'
//
// A wrong result fails the run. A missed target does not, since times depend on
// the machine: the table says so. It needs Linux, for the peak memory of a process.
package bench

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"testing"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// concurrency is how many records the migration moves at once.
const concurrency = 32

func TestMain(m *testing.M) {
	if encoded := os.Getenv(jobVar); encoded != "" {
		os.Exit(serveJob(encoded))
	}
	_ = os.Unsetenv("STORAGE_EMULATOR_HOST") // it would override the explicit endpoints
	rig.Main(m)
}

func TestBench(t *testing.T) {
	fmt.Printf("Measured with %s on %s/%s, %d cores of %s.\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), processor())
	for _, section := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"calls", benchCalls},
		{"allocations", benchAllocations},
		{"connections", benchConnections},
		{"lease", benchLease},
		{"waiting", benchWaiting},
		{"cost", benchCost},
		{"log", benchLog},
		{"replica", benchReplica},
		{"database", benchDatabase},
		{"sync", benchSync},
		{"change", benchChange},
		{"tree", benchLargeTree},
		{"release", benchRelease},
		{"watch", benchWatch},
		{"migrate", benchMigrate},
		{"growth", benchGrowth},
		{"holders", benchHolders},
		{"large", benchLargeFile},
	} {
		var skipped bool
		t.Run(section.name, func(t *testing.T) {
			t.Cleanup(func() { skipped = t.Skipped() })
			section.run(t)
		})
		if skipped {
			t.Fatal("ministack is not installed: run `make bench`, which installs it")
		}
	}
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // the name is only a label
	if found := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); found != nil {
		return string(found[1])
	}
	return "an unknown processor"
}

// cloud is one of the two emulated services.
type cloud struct {
	name string
	kind rig.Kind
}

var clouds = []cloud{{"S3", rig.S3}, {"GCS", rig.GCS}}

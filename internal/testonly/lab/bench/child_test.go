//go:build bench

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// jobVar makes the test binary run one job and exit. Memory is measured that way,
// so that the servers' is not counted.
const jobVar = "BUCKETPLANE_BENCH_JOB"

var profiles = flag.String("profiles", "", "write a CPU profile of each child process into this `folder`")

type task string

const (
	idling   task = "idle"
	pushing  task = "push"
	pulling  task = "pull"
	listing  task = "list"
	weighing task = "allocations"
)

// job is the work of one child process.
type job struct {
	Task    task
	URL     string    // the datastore
	Dir     string    // for a push or a pull
	Site    *rig.Site // for allocations, with
	Client  int       // the position of the client
	Profile string
}

// outcome is what a child reports.
type outcome struct {
	Elapsed   time.Duration // without the start of the process
	Peak      int64         // resident bytes
	Items     int           // files copied, or records listed
	Allocated []int64       // bytes for each of the operations
}

func (j job) spawn(ctx context.Context) (o outcome, err error) {
	if *profiles != "" {
		j.Profile = filepath.Join(*profiles, fmt.Sprintf("%d-%s.pprof", time.Now().UnixMilli(), j.Task))
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return o, err
	}
	self, err := os.Executable()
	if err != nil {
		return o, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), jobVar+"="+string(encoded))
	printed, err := output(cmd)
	if err == nil {
		err = json.Unmarshal(printed, &o)
	}
	return o, err
}

// idlePeak returns the peak memory of a child that does nothing.
func idlePeak(t *testing.T) int64 {
	o, err := job{Task: idling}.spawn(t.Context())
	require.NoError(t, err)
	return o.Peak
}

// output runs a process that ends with this one, and puts its complaints in the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	rig.DieWithParent(cmd)
	printed, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, &complaints)
	}
	return printed, nil
}

// serveJob is the child's main function.
func serveJob(encoded string) (status int) {
	var j job
	err := json.Unmarshal([]byte(encoded), &j)
	if err == nil {
		err = j.report()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func (j job) report() error {
	if j.Profile != "" {
		f, err := os.Create(j.Profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	start := time.Now()
	o, err := j.run(context.Background())
	o.Elapsed = time.Since(start)
	if err != nil {
		return err
	}
	if o.Peak, err = peakMemory(); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(o)
}

func (j job) run(ctx context.Context) (o outcome, err error) {
	switch j.Task {
	case idling:
		return o, nil
	case weighing:
		o.Allocated, err = weigh(ctx, j.Site, j.Client)
		return o, err
	}
	d, err := anystore.Open(ctx, j.URL, controlplane.Options{})
	if err != nil {
		return o, err
	}
	defer d.Close()
	if j.Task == listing {
		keys, err := d.Root().List(ctx, "")
		return outcome{Items: len(keys)}, err
	}

	service, err := cachesync.New(d, cachesync.Config{Dir: j.Dir, Namespace: namespace})
	if err != nil {
		return o, err
	}
	sync := service.Push
	if j.Task == pulling {
		sync = service.Pull
	}
	result, err := sync(ctx, cachesync.Options{})
	for _, warning := range result.Warnings {
		err = errors.Join(err, warning.Err)
	}
	return outcome{Items: len(result.Copied)}, err
}

// peakMemory does not use getrusage, whose figure starts at the parent's.
func peakMemory() (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		return 0, errors.Join(errors.New("the peak memory of a process cannot be read: run this on Linux"), err)
	}
	kib, err := strconv.ParseInt(string(found[1]), 10, 64)
	return kib << 10, err
}

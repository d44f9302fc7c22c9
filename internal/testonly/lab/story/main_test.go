//go:build unix

package story

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/lab/pusher"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// pusherRole, as the first argument, makes the test binary a pusher.
const pusherRole = "pusher"

// ledger is the built example program.
var ledger string

func TestMain(m *testing.M) {
	var err error
	if len(os.Args) == 5 && os.Args[1] == pusherRole {
		err = pushUntilKilled(os.Args[2], os.Args[3], os.Args[4])
	} else {
		err = buildAndRun(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "bucketplane-story-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ledger = filepath.Join(dir, "ledger")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", ledger, "../ledger").CombinedOutput(); err != nil {
		return fmt.Errorf("building the ledger: %w\n%s", err, out)
	}
	rig.Isolate()
	defer rig.Shutdown()
	m.Run()
	return nil
}

// pushUntilKilled is one new checkout after another, since a cache migrates on its
// first push only.
func pushUntilKilled(url, namespace, scratch string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	d, err := anystore.Open(ctx, url, controlplane.Options{})
	if err != nil {
		return err
	}
	defer d.Close()
	for n := 0; err == nil; n++ {
		err = pushOnce(ctx, d, namespace, filepath.Join(scratch, strconv.Itoa(n)))
		time.Sleep(ttl / 2)
	}
	return err
}

func pushOnce(ctx context.Context, d *controlplane.Datastore, namespace, dir string) error {
	defer os.RemoveAll(dir)
	move, err := pusher.FirstPush(ctx, d, namespace, dir)
	if err != nil {
		return err
	}
	fmt.Println(pushed)
	sawFence := slices.ContainsFunc(move.Kept, func(key string) bool { return strings.HasPrefix(key, "writer/fence-") })
	if sawFence && len(move.Moved) > 0 {
		fmt.Println(migrated)
	}
	return nil
}

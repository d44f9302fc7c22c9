package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/quirks"
	"github.com/bucketplane/bucketplane/internal/version"
)

// RunSuite runs the conformance suite in a datastore of its own, and removes that even if ctx
// ends. It returns a finding that describes the run, one for each case, and one for the
// removal. examined is what [Examine] found.
//
// That datastore is inside d's own folder of records, where no sync, migration or lease
// looks, and where a lease's credentials may write.
func RunSuite(ctx context.Context, d *controlplane.Datastore, log *slog.Logger, examined []Finding) ([]Finding, error) {
	if examined[0].Result != OK {
		return []Finding{skipped("the datastore takes no write").named("suite")}, nil
	}
	scratchDir, err := os.MkdirTemp("", "bucketplane-doctor-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratchDir)

	folder := layout.Own + "doctor-" + strings.ToLower(rand.Text()[:12]) + "/"
	bucket, prefix := private.Of(d).Driver()
	harness := conformance.ForDatastore(func(context.Context) (*controlplane.Datastore, error) {
		return controlplane.New(bucket, controlplane.Config{ // it is never closed, since the driver is d's
			Type:         d.Provider().Type(),
			BucketURL:    strings.TrimSuffix(d.Location()+"/", prefix),
			Prefix:       prefix + layout.Control + "/" + folder,
			Capabilities: d.Provider().Capabilities(),
			Options:      controlplane.Options{Logger: log},
		})
	}, scratchDir)
	harness.Racers = 4 // some services take seconds for each racer

	log.DebugContext(ctx, "running the conformance suite", "location", d.Root().Location()+"/"+folder)
	skewed := slices.ContainsFunc(examined, func(f Finding) bool { return f.Check == "clock" && f.Result == Warning })
	findings := []Finding{describeRun(d, bucket).named("suite")}
	for _, c := range conformance.Check(ctx, harness).Cases {
		f := caseFinding(c)
		if skewed && f.Result == Failed && private.FaultOf(c).IsOverstatedAge {
			f.Result = Warning
			f.Next = "This follows from the finding clock, and the lease allows for it."
		}
		findings = append(findings, f.named("suite/"+c.Name))
	}
	return append(findings, removeFolder(ctx, d.Root(), folder).named("suite/clean-up")), pace.Ended(ctx)
}

// describeRun says what a reader of a report needs to know about it.
func describeRun(d *controlplane.Datastore, bucket driver.Bucket) Finding {
	service := d.Provider().Type()
	if remote, known := bucket.(quirks.Remote); known {
		service += " at " + cmp.Or(remote.Endpoint(), "the cloud's own endpoint")
	}
	return ok(fmt.Sprintf("bucketplane %s on %s/%s, %s; %s", version.String(), runtime.GOOS, runtime.GOARCH, time.Now().UTC().Format(time.DateOnly), service))
}

func caseFinding(c conformance.Case) Finding {
	switch {
	case c.Outcome == conformance.Passed:
		return ok("passed")
	case c.Outcome == conformance.Skipped:
		return skipped(c.Reason)
	case private.FaultOf(c).IsInterruption:
		return skipped("interrupted")
	}
	return Finding{Result: Failed, Detail: strings.Join(strings.Fields(private.FaultOf(c).What), " "),
		Next: "Run it again, to rule out a passing fault. If it fails again, do not rely on this service, and report this output."}
}

func removeFolder(ctx context.Context, root *controlplane.Store, folder string) Finding {
	ctx, cancel := pace.Outlast(ctx, 30*time.Second)
	defer cancel()
	keys, err := root.List(ctx, folder)
	var deleting errgroup.Group
	deleting.SetLimit(16)
	for _, key := range keys {
		deleting.Go(func() error { return root.Delete(ctx, key) })
	}
	if err := errors.Join(err, deleting.Wait()); err != nil {
		f := trouble(Warning, "the suite's keys could not all be removed", err)
		f.Next += " Then delete everything under " + root.Location() + "/" + folder
		return f
	}
	return ok("the throwaway prefix is removed")
}

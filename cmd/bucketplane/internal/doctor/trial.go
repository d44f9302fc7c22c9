package doctor

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// trial holds the checks of what the service does and allows. They run in the
// order of this file, and each builds on the record that the earlier ones left.
type trial struct {
	scratch  *scratch
	current  stored         // what the record holds; zero if it could not be written
	stale    driver.Version // a version that it had before
	unusable bool           // writing failed for a reason that no permission explains
}

const (
	record       = "record"
	otherService = "Use a service that does, such as Amazon S3, or GCS through gs://. Hold no lease here."
)

var ifAbsent = driver.Condition{Kind: driver.IfAbsent}

func ifVersion(v driver.Version) driver.Condition {
	return driver.Condition{Kind: driver.IfVersion, Version: v}
}

// put writes the record, and keeps track of its versions.
func (t *trial) put(ctx context.Context, condition driver.Condition) error {
	w, err := t.scratch.write(ctx, record, condition)
	if err == nil {
		t.stale = t.current.version
		t.current = w
	}
	return err
}

func (t *trial) wrote() bool { return t.current.version != "" }

func (t *trial) write(ctx context.Context) Finding {
	if err := t.put(ctx, driver.Condition{}); err != nil {
		t.unusable = !errors.Is(err, driver.ErrAccessDenied)
		return trouble(Failed, "no lease can be taken", err)
	}
	return ok("a new record is stored")
}

func (t *trial) read(ctx context.Context) Finding {
	found, err := t.scratch.read(ctx, record)
	switch {
	case err != nil && !errors.Is(err, driver.ErrNotFound):
		return trouble(Failed, "no lease can be read", err)
	case !t.wrote():
		return ok("reading is allowed")
	case found.data != t.current.data:
		return inconsistent("a read does not return what was just written")
	}
	return ok("it is read back at once")
}

func (t *trial) list(ctx context.Context) Finding {
	found, err := t.scratch.listed(ctx, record)
	switch {
	case err != nil:
		return trouble(Failed, "the highest fence cannot be found", err)
	case !t.wrote():
		return ok("listing is allowed")
	case !found:
		return inconsistent("a listing does not show what was just written")
	}
	return ok("it is listed at once")
}

func (t *trial) overwrite(ctx context.Context) Finding {
	if !t.wrote() {
		return skipped("it needs a write")
	}
	if err := t.put(ctx, driver.Condition{}); err != nil {
		return trouble(Failed, "no lease can be renewed", err)
	}
	if found, err := t.scratch.read(ctx, record); err == nil && found.data != t.current.data {
		return inconsistent("a read returns what was just replaced, so a live holder would look dead")
	}
	return ok("it can be replaced")
}

func inconsistent(detail string) Finding {
	return Finding{Result: Failed, Detail: detail,
		Next: "Reach the bucket without any cache or replica, or use a strongly consistent service."}
}

func (t *trial) createOnly(ctx context.Context) Finding {
	const rounds, racers = 2, 3 // few, since some services take seconds for each racer
	if !t.wrote() {
		return skipped("it needs a write")
	}
	switch err := t.put(ctx, ifAbsent); {
	case err == nil:
		return Finding{Result: Failed,
			Detail: "the endpoint ignores create-only, so two writers could get one fence (as MinIO before May 2024, Garage, and GCS through its S3 interface do)",
			Next:   "A lease needs the service to honour it. " + otherService}
	case errors.Is(err, driver.ErrUnsupported):
		return Finding{Result: Failed, Detail: "the endpoint has no create-only writes (like Backblaze B2): " + err.Error(),
			Next: "A lease needs the service to offer them. " + otherService}
	case !errors.Is(err, driver.ErrConflict):
		return trouble(Failed, "no lease can be taken", err)
	}
	for round := range rounds {
		winners, err := t.race(ctx, "race-"+strconv.Itoa(round), racers)
		if winners <= 1 && err != nil {
			return trouble(Failed, "a race for one key was not settled", err)
		}
		if winners != 1 {
			return Finding{Result: Failed, Detail: fmt.Sprintf("%d of %d racers created one key, and exactly one must", winners, racers),
				Next: "A lease needs the service to create atomically, which Ceph does not on a versioned bucket. " + otherService}
		}
	}
	return ok(fmt.Sprintf("a second create is refused, and one of %d racers wins", racers))
}

func (t *trial) race(ctx context.Context, name string, racers int) (winners int, err error) {
	answers := make([]error, racers)
	var running sync.WaitGroup
	for i := range answers {
		running.Go(func() { _, answers[i] = t.scratch.write(ctx, name, ifAbsent) })
	}
	running.Wait()
	for _, answer := range answers {
		if answer == nil {
			winners++
		} else if !errors.Is(answer, driver.ErrConflict) {
			err = answer
		}
	}
	return winners, err
}

func (t *trial) swap(ctx context.Context) Finding {
	const cost, next = "a push cannot update an index", "The lease does not need this. Push to another service."
	if t.stale == "" {
		return skipped("it needs an overwrite")
	}
	err := t.put(ctx, ifVersion(t.stale))
	if err == nil {
		return Finding{Result: Warning, Detail: "the endpoint ignores the condition on a swap, so pushes at the same time can lose files",
			Next: "Push one at a time, for instance under lease run."}
	}
	if errors.Is(err, driver.ErrConflict) {
		err = t.put(ctx, ifVersion(t.current.version))
	}
	switch {
	case errors.Is(err, driver.ErrConflict) || errors.Is(err, driver.ErrUnsupported):
		return Finding{Result: Warning, Detail: cost + ", since every swap is refused: " + err.Error(), Next: next}
	case err != nil:
		return trouble(Warning, cost, err)
	}
	return ok("only the current version is replaced")
}

func (t *trial) conditionalDelete(ctx context.Context) Finding {
	const cost = "a migration or a push cannot delete"
	if t.stale == "" {
		return skipped("it needs an overwrite")
	}
	err := t.scratch.delete(ctx, record, ifVersion(t.stale))
	if err == nil {
		return Finding{Result: Warning,
			Detail: "the endpoint ignores the condition on a delete (as Cloudflare R2, MinIO and Hetzner do), so a write just before one can be lost",
			Next:   "Stop whatever writes root records before a migration, and push one at a time."}
	}
	if errors.Is(err, driver.ErrConflict) {
		err = t.scratch.delete(ctx, record, ifVersion(t.current.version))
	}
	switch {
	case errors.Is(err, driver.ErrConflict) || errors.Is(err, driver.ErrUnsupported):
		return Finding{Result: Warning, Detail: cost + ", since every conditional delete is refused: " + err.Error(),
			Next: "The lease does not need this. Migrate and push on another service."}
	case err != nil:
		return trouble(Warning, cost, err)
	}
	return ok("only the current version is deleted")
}

// delete is the clean-up too. It only warns: a lease deletes nothing but old records.
func (t *trial) delete(ctx context.Context) Finding {
	const cost = "old lease records would pile up"
	left, err := t.scratch.clear(ctx)
	switch {
	case err != nil:
		f := trouble(Warning, "scratch records could not be removed, and "+cost, err)
		f.Next += " Then remove these with rm --force: " + strings.Join(left, " ")
		return f
	case t.wrote():
		return ok("the scratch records are removed")
	case t.unusable:
		return skipped("the datastore takes no write")
	}
	if err := t.scratch.delete(ctx, record, driver.Condition{}); err != nil {
		return trouble(Warning, cost, err)
	}
	return ok("deleting is allowed")
}

package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
)

// scratch is one run's own keys, reached through the bare driver, because a Store
// makes up for some of the faults that are being looked for. They are beside the
// lease's records: no migration moves them, the lease ignores them, and the
// permissions that count are the ones there.
type scratch struct {
	bucket   driver.Bucket
	log      *slog.Logger
	location string
	root     string // the whole key of the root's control folder
	stem     string // what each key starts with, under root

	mu      sync.Mutex
	written map[string]bool // the names that may hold something
}

func newScratch(d *controlplane.Datastore, log *slog.Logger) *scratch {
	bucket, prefix := private.Of(d).Driver()
	return &scratch{
		bucket:   bucket,
		log:      log,
		location: d.Root().Location(),
		root:     prefix + layout.Control + "/",
		stem:     layout.Writer + "doctor-" + strings.ToLower(rand.Text()[:12]) + "-",
		written:  map[string]bool{},
	}
}

func (s *scratch) key(name string) string { return s.root + s.stem + name }

// stored is a write that took effect.
type stored struct {
	data    string
	version driver.Version
	age     time.Duration // of one that was read
}

// write stores bytes that no other write has, so that they tell whose it was.
func (s *scratch) write(ctx context.Context, name string, condition driver.Condition) (stored, error) {
	w := stored{data: "Scratch of bucketplane doctor; it may be deleted. " + rand.Text()}
	lost, err := s.retry(ctx, func(ctx context.Context) error {
		body := io.NewSectionReader(strings.NewReader(w.data), 0, int64(len(w.data)))
		attrs, err := s.bucket.Write(ctx, s.key(name), body, driver.WriteOptions{Condition: condition})
		w.version = attrs.Version
		return err
	})
	if err == nil || lost {
		s.mu.Lock()
		s.written[name] = true
		s.mu.Unlock()
	}
	if err == nil && w.version == "" {
		return w, errors.New("the answer carries no version, so this is not an object store")
	}
	if lost && errors.Is(err, driver.ErrConflict) { // the refusal may be of our own first attempt
		if found, err := s.read(ctx, name); err != nil || found.data == w.data {
			return found, err
		}
	}
	return w, err
}

func (s *scratch) read(ctx context.Context, name string) (found stored, err error) {
	_, err = s.retry(ctx, func(ctx context.Context) error {
		body, attrs, err := s.bucket.Read(ctx, s.key(name))
		if err != nil {
			return err
		}
		defer body.Close()
		data, err := io.ReadAll(io.LimitReader(body, 1024))
		found = stored{string(data), attrs.Version, attrs.Age}
		return err
	})
	return found, err
}

// listed reports whether a listing shows name.
func (s *scratch) listed(ctx context.Context, name string) (bool, error) {
	const mostPages = 100 // a page may be empty and still have a next
	o := driver.ListOptions{Prefix: s.root + s.stem}
	for range mostPages {
		var page driver.Page
		if _, err := s.retry(ctx, func(ctx context.Context) (err error) {
			page, err = s.bucket.List(ctx, o)
			return err
		}); err != nil {
			return false, err
		}
		found := slices.ContainsFunc(page.Objects, func(a driver.Attrs) bool { return a.Key == s.key(name) })
		if o.Token = page.Next; found || o.Token == "" {
			return found, nil
		}
	}
	return false, errors.New("the listing does not end")
}

func (s *scratch) delete(ctx context.Context, name string, condition driver.Condition) error {
	_, err := s.retry(ctx, func(ctx context.Context) error {
		return s.bucket.Delete(ctx, s.key(name), driver.DeleteOptions{Condition: condition})
	})
	if errors.Is(err, driver.ErrNotFound) {
		return nil
	}
	return err
}

// clear deletes all that was written, and returns the record keys that may stay.
// It runs after every write has returned.
func (s *scratch) clear(ctx context.Context) (left []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(s.written)) {
		if failed := s.delete(ctx, name, driver.Condition{}); failed != nil {
			left = append(left, s.stem+name)
			err = failed
		}
	}
	return left, err
}

// retry sends a request until it gets an answer; being throttled or raced is none.
// lost reports that some attempt failed in a way that may have applied.
func (s *scratch) retry(ctx context.Context, send func(context.Context) error) (lost bool, err error) {
	const mostAttempts, mostLosses = 8, 3
	if err := pace.Ended(ctx); err != nil {
		return false, err
	}
	for n, losses := 1, 0; ; n++ {
		err := attempt(ctx, send)
		if err == nil || failure.Classify(err).Outcome == driver.Refused {
			return losses > 0, err
		}
		if failure.Classify(err).Outcome == driver.MayHaveApplied {
			losses++
		}
		if n == mostAttempts || losses == mostLosses || pace.Sleep(ctx, failure.Pauses.Delay(n-1)) != nil {
			return losses > 0, err
		}
		s.log.WarnContext(ctx, failure.RetryMessage, "location", s.location, "attempt", n, "error", err.Error())
	}
}

// attempt lets a request finish after ctx has ended: a write that was abandoned
// could land after the delete that is meant to remove it. The time limit allows
// for services that take seconds to settle a race.
func attempt(ctx context.Context, send func(context.Context) error) error {
	ctx, release := pace.Outlast(ctx, 3*time.Second)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return send(ctx)
}

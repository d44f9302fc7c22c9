package controlplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
)

// writeIDName is the metadata that tells one call's write from any other.
const writeIDName = ownMetadata + "write-id"

var errEmptyVersion = errors.New("the version is empty: pass one that a read or a write returned")

var ifAbsent = driver.Condition{Kind: driver.IfAbsent}

func ifVersion(v Version) driver.Condition {
	return driver.Condition{Kind: driver.IfVersion, Version: v}
}

type write struct {
	key       string
	body      *io.SectionReader
	condition driver.Condition
	metadata  map[string]string
	once      bool
	// isProbe says that only the service's own refusal counts as a conflict.
	isProbe bool
	// mayBeParted is set for an object. A record is always one request.
	mayBeParted bool
}

func (c *client) write(ctx context.Context, w write) (Version, error) {
	if w.condition == ifVersion("") {
		return "", errEmptyVersion
	}
	id := rand.Text()
	o := driver.WriteOptions{Condition: w.condition, Metadata: map[string]string{writeIDName: id}}
	maps.Copy(o.Metadata, w.metadata)

	send, rounds := c.sendWhole, 1
	gate := c.transfer.Gate
	switch {
	case c.isLarge(w.body.Size()) && w.mayBeParted && c.partWriter() != nil:
		send = c.sendInParts
	case gate != nil && !c.attemptsAreFixed:
		rounds = mostRounds
	}
	for round := 1; ; round++ {
		stored, lost, err := send(ctx, w, o)

		// A conditional write that was throttled to the end may have been losing a race all along.
		mayHaveRivals := w.condition == ifAbsent || (gate != nil && w.condition.Kind == driver.IfVersion)
		crowdedOut := err != nil && mayHaveRivals && failure.Classify(err).Outcome == driver.NotApplied
		switch {
		case err == nil || (!lost && !crowdedOut):
			return stored.Version, err
		case w.once:
			return "", unknown(err)
		}
		progress := gate.Progress()
		version, err := c.settle(ctx, w, id, lost, err)
		// If the bucket answers and the race is still open, the key is only busy with other racers.
		if err == nil || lost || errors.Is(err, ErrConflict) || gate.Progress() == progress || round == rounds {
			return version, err
		}
	}
}

// mostRounds is how often a sync's write to a busy key gets a new set of attempts.
const mostRounds = 4

// sendWhole stores a body with one request. lost is as for retry.
func (c *client) sendWhole(ctx context.Context, w write, o driver.WriteOptions) (stored driver.Attrs, lost bool, err error) {
	lost, err = c.retry(ctx, request{op: "write", key: w.key, once: w.once, upload: w.body.Size(), send: func(a *attempt) error {
		return a.sendBody(w.body, func(body *io.SectionReader) (err error) {
			stored, err = versioned(c.bucket.Write(a.ctx, w.key, body, o))
			return writeFailure(err, w.condition)
		})
	}})
	return stored, lost, err
}

// brokenCondition returns the conflict, if there is one, between a condition and a key's
// version, which is empty if the key is absent.
func brokenCondition(condition driver.Condition, current Version) error {
	switch {
	case condition.Kind == driver.IfAbsent && current != "":
		return fmt.Errorf("%w: it exists already", ErrConflict)
	case condition.Kind == driver.IfVersion && current != condition.Version:
		return fmt.Errorf("%w: it has changed", ErrConflict)
	}
	return nil
}

// writeFailure keeps ErrNotFound out of a write's answers.
func writeFailure(err error, condition driver.Condition) error {
	switch {
	case !errors.Is(err, ErrNotFound):
		return withoutFalseConflict(err, condition)
	case condition.Kind == driver.IfVersion && !failure.Classify(err).Unconfirmed:
		return fmt.Errorf("%w: it has been deleted", ErrConflict)
	}
	return noBucket(err)
}

// settle decides a write that got no clear answer, by reading back whose write
// the key holds.
func (c *client) settle(ctx context.Context, w write, id string, lost bool, cause error) (Version, error) {
	found, err := c.stat(ctx, w.key)
	switch {
	case err == nil && found.Metadata[writeIDName] == id:
		return found.Version, nil
	case err == nil && w.condition == ifAbsent && (!w.isProbe || errors.Is(cause, ErrConflict)):
		if lost {
			return "", fmt.Errorf("%w: it exists already; %w: a reply was lost, so it may have replaced this write", ErrConflict, ErrOutcomeUnknown)
		}
		return "", fmt.Errorf("%w: it exists already", ErrConflict)
	case !lost && w.condition.Kind == driver.IfVersion && (err == nil || errors.Is(err, ErrNotFound)):
		return "", cmp.Or(brokenCondition(w.condition, found.Version), cause)
	case !lost:
		return "", cause
	case err != nil && errors.Is(cause, ErrConflict):
		return "", unknown(fmt.Errorf("a reply was lost, and reading the write back failed: %w", err))
	}
	return "", unknown(cause)
}

// remove deletes a key. With a condition, each attempt compares first, because
// some services ignore the condition on a delete.
func (c *client) remove(ctx context.Context, key string, condition driver.Condition) error {
	if condition == ifVersion("") {
		return errEmptyVersion
	}
	lost := false
	_, err := c.retry(ctx, request{op: "delete", key: key, send: func(a *attempt) error {
		if condition.Kind == driver.IfVersion && !c.transfer.TrustsDeleteConditions {
			found, err := versioned(c.bucket.Stat(a.ctx, key))
			if err != nil {
				return err
			}
			if found.Version != condition.Version {
				return fmt.Errorf("%w: it has changed", ErrConflict)
			}
		}
		err := c.bucket.Delete(a.ctx, key, driver.DeleteOptions{Condition: condition})
		lost = lost || (err != nil && failure.Classify(err).Outcome == driver.MayHaveApplied)
		if errors.Is(err, ErrConflict) { // which SeaweedFS and Ceph also say of a missing key
			if _, gone := c.bucket.Stat(a.ctx, key); errors.Is(gone, ErrNotFound) {
				return gone
			}
		}
		return withoutFalseConflict(err, condition)
	}})
	switch {
	case err == nil || errors.Is(err, ErrNotFound):
		return nil
	case lost:
		return unknown(err)
	}
	return err
}

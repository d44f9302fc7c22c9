package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
)

// Some services answer a policy's refusal with the status of a failed condition. This file keeps
// that from passing for a conflict.

// withoutFalseConflict keeps ErrConflict out of the answers to a request that had no condition.
func withoutFalseConflict(err error, condition driver.Condition) error {
	if condition.Kind != driver.Always || !errors.Is(err, ErrConflict) {
		return err
	}
	return &driver.Error{
		Outcome: driver.Refused,
		Message: "refused, although it had no condition: " + wordsOf(err),
		Hint:    "Look for a policy or a proxy that refuses this request.",
	}
}

// writeObject is write, but it looks at the key before it reports a conflict. A record's write
// does not, since it must stay one request.
func (c *client) writeObject(ctx context.Context, w write) (v Version, err error) {
	most := failure.MostUnfounded
	if c.isLarge(w.body.Size()) {
		most = 2 // each time sends all of it
	}
	err = failure.RepeatWhileUnfounded(ctx, most, func() (err error) {
		v, err = c.write(ctx, w)
		if !errors.Is(err, ErrConflict) || errors.Is(err, ErrOutcomeUnknown) || w.isProbe {
			return err
		}
		found, unseen := c.stat(ctx, w.key)
		switch {
		case w.condition == ifAbsent && errors.Is(unseen, ErrNotFound):
			return fmt.Errorf("%w (%s), yet it is absent", failure.ErrUnfounded, wordsOf(err))
		case unseen == nil && w.condition == ifVersion(found.Version):
			return fmt.Errorf("%w (%s), yet it is unchanged", failure.ErrUnfounded, wordsOf(err))
		}
		return err
	})
	return v, err
}

// wordsOf returns what the service said.
func wordsOf(err error) string { return cmp.Or(failure.Classify(err).Message, err.Error()) }

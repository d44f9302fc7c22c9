package lease

import (
	"context"
	"errors"
	"slices"
	"time"
)

// State says whether the lease can be acquired.
type State string

// The states. Only [Held] keeps a contender waiting.
const (
	Free     State = "free"     // no fence has been taken
	Held     State = "held"     // not released, and not known to have expired
	Expired  State = "expired"  // its holder has been silent for its TTL
	Released State = "released" // given up, or forced
)

// Status describes the lease at one moment. The fields from Holder on are what the
// holder wrote, and are zero if its record is unreadable. They may hold any text.
type Status struct {
	// Fence is the highest fence, or 0 if the lease is [Free].
	Fence int64
	// State is the lease's state.
	State State
	// Holder names the holder, or the last one.
	Holder string
	// Hostname is the holder's host.
	Hostname string
	// PID is the holder's process.
	PID int
	// TTL is the holder's.
	TTL time.Duration
	// AcquiredAt is by the holder's own clock.
	AcquiredAt time.Time
	// Address is where the holder said that it can be reached, if it did.
	Address string
}

// Inspect returns the lease's status, and writes nothing. Its errors are the store's.
// Without an [AgeReader], a dead holder shows as [Held] until this handle has watched
// it for its TTL. It does not look for moved records, and cannot check the store's ages
// without writing, so [Expired] is only advice.
func (l *Lease) Inspect(ctx context.Context) (Status, error) {
	now, err := l.look(ctx)
	return now.Status, err
}

// inspection is a status, and what a watcher needs to foresee its change.
type inspection struct {
	Status
	top int64
	due time.Time // when a holder could first be found expired
}

func (l *Lease) look(ctx context.Context) (now inspection, err error) {
	for range looks {
		if now, err = l.inspect(ctx); !errors.Is(err, errLookAgain) {
			break
		}
	}
	return now, err
}

func (l *Lease) inspect(ctx context.Context) (inspection, error) {
	now, err := l.list(ctx)
	if err != nil {
		return inspection{}, err
	}
	if now.highest() == 0 {
		return inspection{Status: Status{State: Free}, top: now.top}, nil
	}
	l.forget(now)
	fences, released := now.open(), now.highest() <= now.released
	if released {
		fences = []int64{now.highest()}
	}
	verdicts, err := l.observe(ctx, now, fences)
	if err != nil {
		return inspection{}, err
	}
	shown, state := verdicts[len(verdicts)-1], Held
	switch live := slices.IndexFunc(verdicts, func(v verdict) bool { return !v.expired(trustingAges) }); {
	case released:
		state = Released
	case live < 0:
		state = Expired
	case shown.expired(trustingAges):
		shown = verdicts[live] // a lower fence with a longer TTL
	}
	status := shown.status(now.highest())
	status.State = state
	return inspection{status, now.top, shown.due(trustingAges)}, nil
}

func (v verdict) status(fence int64) Status {
	s := Status{Fence: fence, State: Held, Holder: v.record.Holder, Hostname: v.record.Hostname, PID: v.record.PID, TTL: v.record.ttl(0), Address: v.record.Address}
	s.AcquiredAt, _ = time.Parse(time.RFC3339, v.record.AcquiredAt) // zero if it is garbled
	return s
}

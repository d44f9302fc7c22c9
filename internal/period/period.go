// Package period divides time into the periods of a scheduled job. It reads no clock.
package period

import "time"

// Period is the period that some moment is in.
type Period struct {
	moment time.Time
	every  time.Duration
	zone   *time.Location
}

// Of returns the period of a moment. A nil zone is UTC.
func Of(moment time.Time, every time.Duration, zone *time.Location) Period {
	// By the wall clock, the hour that is repeated when the clocks go back would count only once.
	if zone == nil || every <= time.Hour {
		zone = time.UTC
	}
	return Period{moment: moment, every: every, zone: zone}
}

// Name is stored in the bucket, and hosts of different releases must spell it alike.
func (p Period) Name() string {
	return p.startOf(p.moment).Format(time.RFC3339Nano) + "/" + p.every.String()
}

// startOf returns what the zone's wall clock reads at the start of t's period, as a time in UTC.
func (p Period) startOf(t time.Time) time.Time {
	_, offset := t.In(p.zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second).Truncate(p.every)
}

// Contains reports whether t is in the period.
func (p Period) Contains(t time.Time) bool { return p.startOf(t).Equal(p.startOf(p.moment)) }

// Follows reports whether t is in an earlier period.
func (p Period) Follows(t time.Time) bool { return t.Before(p.moment) && !p.Contains(t) }

// Limit shortens a wait that begins at the period's moment, so that it ends with the period.
func (p Period) Limit(wait time.Duration) time.Duration {
	if p.Contains(p.moment.Add(wait)) {
		return wait
	}
	// The clocks may change before the end, or jump over it, so it is found by halving.
	inside, outside := time.Duration(0), wait
	for outside-inside > 1 {
		middle := inside + (outside-inside)/2
		if p.Contains(p.moment.Add(middle)) {
			inside = middle
		} else {
			outside = middle
		}
	}
	return outside
}

// UnrecordedError says that a period's job has succeeded, and that the bucket does not know it.
type UnrecordedError struct{ Cause error }

func (e *UnrecordedError) Error() string {
	return "the work was done, but may be run again, since its period could not be marked: " + e.Cause.Error()
}

func (e *UnrecordedError) Unwrap() error { return e.Cause }

package rig

import (
	"net/http"
	"time"
)

// ShiftDate is a script for a gateway that stamps replies with its own clock, which is
// ahead of the storage's by the given time, or behind it.
func ShiftDate(ahead time.Duration) func(*Exchange) {
	return func(x *Exchange) {
		x.Forward().Header.Set("Date", time.Now().Add(ahead).UTC().Format(http.TimeFormat))
	}
}

// Unavailable answers 503.
func (x *Exchange) Unavailable() {
	x.Fail(http.StatusServiceUnavailable, "ServiceUnavailable", "Please try again")
}

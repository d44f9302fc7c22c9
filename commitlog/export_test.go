package commitlog

import "math"

// SendNoCopies leaves the handle in debt for ever, so that it cannot pay for a copy of a slow request.
func (l *Log) SendNoCopies() { l.timings.owed = math.MaxInt32 }

package lease

import (
	"time"

	"github.com/bucketplane/bucketplane/internal/pace"
)

const (
	defaultTTL = 30 * time.Second
	minTTL     = 3 * time.Second
	maxTTL     = 365 * 24 * time.Hour

	// detachedLimit is how long an acquire goes on, after its caller has given up,
	// to leave the lease free.
	detachedLimit = 2 * time.Second
	// windDownLimit is how long a release waits for a renewal or a prune in flight.
	windDownLimit = time.Second
	// releaseLimit bounds the write of the release mark.
	releaseLimit = 10 * time.Second

	// longestLook is the most that a waiter or a watcher lets pass between its cheap looks, and
	// the next two are the most between their listings.
	longestLook       = 2 * time.Second
	waiterListsEvery  = 30 * time.Second
	watcherListsEvery = 20 * time.Second
	// standBack lets a waiter look, and then take the few round trips to its create.
	standBack = longestLook + time.Second
	// courtesyLimit bounds the requests that tell a holder that it is wanted.
	courtesyLimit = 2 * time.Second
	// outageWarningsEvery is the least time between a standby's warnings of a failing bucket.
	outageWarningsEvery = 5 * time.Minute

	// Serve pauses once this many holds in a row have each lasted less than briefHold.
	briefHoldsBeforePause = 3
	briefHold             = time.Second
)

// briefHoldPauses are those pauses. With its jitter, the first is 250 ms at least.
var briefHoldPauses = pace.Backoff{First: 500 * time.Millisecond, Most: 5 * time.Second}

// outagePauses are those between a daemon's tries at a bucket that is failing.
var outagePauses = pace.Backoff{First: 250 * time.Millisecond, Most: 5 * time.Second}

// timing holds the fractions of a TTL that a holder lives by. After a good write at
// 0, a renewal goes out at 1/3. If that hangs it is given up at 7/12, which leaves
// the next one time to finish before the hold ends at 4/5.
type timing time.Duration

func (ttl timing) renewAfter() time.Duration   { return time.Duration(ttl) / 3 }
func (ttl timing) attemptLimit() time.Duration { return time.Duration(ttl) / 4 }
func (ttl timing) retryAfter() time.Duration   { return time.Duration(ttl) / 12 }
func (ttl timing) holdFor() time.Duration      { return time.Duration(ttl) - time.Duration(ttl)/5 }

// markFor is how long a failing store is waited out, to mark a period as done.
func (ttl timing) markFor() time.Duration { return min(time.Duration(ttl), time.Minute) }

// lookEvery is how often a waiter or a watcher looks.
func (ttl timing) lookEvery() time.Duration { return min(time.Duration(ttl)/6, longestLook) }

// watchEvery is how often the watchdog reads the wall clock. No timer fires for
// the time that a machine spends suspended.
func (ttl timing) watchEvery() time.Duration { return min(time.Duration(ttl)/20, time.Second) }

// instant is one moment on both of this host's clocks.
type instant struct{ monotonic, wall time.Time }

func (l *Lease) now() instant { return instant{time.Now(), l.wall()} }

// since returns the time from then to now by whichever clock says more: the
// monotonic one stands while a machine is suspended, and the wall clock can be set back.
func (now instant) since(then instant) time.Duration {
	return max(now.monotonic.Sub(then.monotonic), now.wall.Sub(then.wall))
}

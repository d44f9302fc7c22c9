package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/ages"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/quirks"
)

// The checks in this file are about which service has been reached, and its clocks.

func (s *survey) location(context.Context) Finding {
	bucket, _ := private.Of(s.datastore).Driver()
	if checker, known := bucket.(quirks.SettingsChecker); known {
		for _, mistake := range checker.Mistakes() {
			return Finding{Result: Failed, Detail: mistake.What, Next: mistake.Fix}
		}
	}
	if mistake, found := quirks.UnexpandedVariable(s.datastore.Location()); found {
		return Finding{Result: Warning, Detail: mistake.What, Next: mistake.Fix}
	}
	return ok("no known mistake in the datastore's address")
}

// clock compares a new record's age with the time that has really passed. It only warns,
// since a lease makes the same check before each takeover.
func (t *trial) clock(ctx context.Context) Finding {
	const cost = "the bucket's clock cannot be checked"
	if !t.wrote() {
		return skipped("it needs a write")
	}
	sent := time.Now()
	if _, err := t.scratch.write(ctx, "clock", driver.Condition{}); err != nil {
		return trouble(Warning, cost, err)
	}
	// An honest age shows within the headers' resolution, and usually much sooner.
	for patience := time.Now().Add(ages.Resolution + time.Second); ; {
		asked := time.Now()
		found, err := t.scratch.read(ctx, "clock")
		switch ahead := found.age - time.Since(sent); {
		case err != nil:
			return trouble(Warning, cost, err)
		case ahead > 0:
			return Finding{Result: Warning,
				Detail: fmt.Sprintf("a new record looks %s old: replies are dated by a clock about %s ahead of the storage's, as behind a gateway",
					found.age.Round(time.Second), (ahead + time.Second).Round(time.Second)),
				Next: "This version allows for it, but the first release takes a live holder's lease here. Set the gateway's and the storage's clocks and time zones."}
		case found.age > 0:
			return ok("a record's age follows the time that has passed")
		case asked.After(patience):
			return Finding{Result: Warning,
				Detail: "a record does not age: replies carry no date, or one from a clock behind the storage's",
				Next:   "A dead holder must be watched for its TTL, so --wait 0s may never take over. Set the gateway's and the storage's clocks and time zones."}
		}
		if pace.Sleep(ctx, 250*time.Millisecond) != nil {
			return skipped("interrupted")
		}
	}
}

// service comes after the other trials, which are what the driver has learnt from.
func (t *trial) service(context.Context) Finding {
	if reporter, known := t.scratch.bucket.(quirks.Reporter); known && len(reporter.Quirks()) > 0 {
		return ok("handled: " + strings.Join(reporter.Quirks(), "; "))
	}
	return ok("it needs no special treatment")
}

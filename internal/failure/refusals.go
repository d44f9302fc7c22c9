package failure

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bucketplane/bucketplane/internal/pace"
)

// ErrUnfounded marks a write that was refused as if it had lost a race, although a look
// afterwards found no rival's write. Some services answer a policy's refusal in that way.
var ErrUnfounded = errors.New("the service refuses the write as if another had come first")

// MostUnfounded is how many such refusals in a row are beyond coincidence.
const MostUnfounded = 8

// RepeatWhileUnfounded calls write until its error does not match [ErrUnfounded], since a
// rival's write may have been undone before the look. After most calls, the error is final.
func RepeatWhileUnfounded(ctx context.Context, most int, write func() error) error {
	pauses := pace.Backoff{First: 50 * time.Millisecond, Most: 500 * time.Millisecond}
	for calls := 1; ; calls++ {
		err := write()
		if !errors.Is(err, ErrUnfounded) {
			return err
		}
		if calls == most {
			return Permanent(fmt.Errorf("%w: look for a policy or a proxy that refuses writes, and run bucketplane doctor", err))
		}
		if err := pace.Sleep(ctx, pauses.Delay(calls-1)); err != nil {
			return err
		}
	}
}

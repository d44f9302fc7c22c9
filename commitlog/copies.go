package commitlog

import (
	"context"
	"errors"
	"time"

	"github.com/bucketplane/bucketplane/internal/failure"
)

// Now and then a request stalls for seconds, and everything in a log waits behind it. So a
// request for a slot that is slow is sent again beside the first. Its bytes are the same, so it
// does not matter which of the two lands, or whether both do.

// slotRequest reads or creates a slot. It returns the slot under that name, which has the number 0
// if there is none. It may be running twice at once.
type slotRequest func(context.Context) (slot, error)

// reply is what one sending of a request came to.
type reply struct {
	slot slot
	err  error
	took time.Duration
}

func (request slotRequest) send(ctx context.Context) reply {
	start := time.Now()
	s, err := request(ctx)
	return reply{slot: s, err: err, took: time.Since(start)}
}

// start sends the request in the background. Nobody need take the reply.
func (request slotRequest) start(ctx context.Context) <-chan reply {
	replied := make(chan reply, 1)
	go func() { replied <- request.send(ctx) }()
	return replied
}

// sendWithCopy sends a request, and a copy of it if it is slow.
func (l *Log) sendWithCopy(ctx context.Context, class requestClass, request slotRequest) (slot, error) {
	var r reply
	if patience, known := l.timings.begin(class); known {
		r = l.copyAfter(ctx, patience, request)
	} else {
		r = request.send(ctx)
	}
	if r.err == nil {
		l.timings.record(class, r.took)
	}
	return r.slot, r.err
}

func (l *Log) copyAfter(ctx context.Context, patience time.Duration, request slotRequest) reply {
	sending, giveUp := context.WithCancel(ctx)
	defer giveUp()
	first := request.start(sending)

	slow := time.NewTimer(patience)
	defer slow.Stop()
	select {
	case r := <-first:
		return r
	case <-slow.C:
	}
	if !l.timings.spendCopy() {
		return <-first
	}

	l.logger.DebugContext(ctx, "sending a copy of a slow request", "log", l.name, "after", patience)
	second := request.start(failure.WithoutRetries(sending))
	select {
	case r := <-first:
		if r.err == nil {
			return r
		}
		if other := <-second; other.err == nil {
			return other
		}
		return r
	case r := <-second:
		if r.err == nil {
			return r
		}
		if errors.Is(r.err, failure.ErrKeyBusy) {
			// The service lets nobody else write the key while the first is stuck.
			giveUp()
			return request.send(ctx)
		}
		return <-first
	}
}

package histories

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

type fault string

const (
	none       fault = ""
	dropBefore fault = "drop before the effect"
	dropAfter  fault = "drop after the effect"
	errorAfter fault = "500 after the effect"
	late       fault = "late effect"
	hangBefore fault = "hang before the effect"
	hangAfter  fault = "hang after the effect"
	throttle   fault = "throttle"
	deny       fault = "403"
	kill       fault = "kill" // of a client's process, in the middle of a call
)

var requestFaults = []fault{dropBefore, dropAfter, errorAfter, late, hangBefore, hangAfter, throttle, deny}

// losesReply reports whether the client is left without a clear answer.
func (f fault) losesReply() bool { return f != none && f != throttle && f != deny }

// lateness is spread around the first pause between attempts, so that a late
// request lands before its retry, after it, or after its call has returned.
func lateness() time.Duration { return rand.N(250 * time.Millisecond) }

// injector makes one driver call under a fault, and says whether the fault struck.
type injector func(ctx context.Context, f fault, do func(context.Context) error) (struck bool, err error)

// throughProxy injects faults into HTTP. The proxy must serve one client only.
func throughProxy(p *rig.Proxy) injector {
	var armed atomic.Pointer[fault]
	p.Script(func(x *rig.Exchange) {
		if f := armed.Swap(nil); f != nil {
			f.strike(x, p.Kind)
		}
	})
	return func(ctx context.Context, f fault, do func(context.Context) error) (bool, error) {
		armed.Store(&f)
		err := do(ctx)
		return armed.Swap(nil) == nil, err
	}
}

func (f fault) strike(x *rig.Exchange, kind rig.Kind) {
	switch f {
	case dropBefore:
		x.Drop()
	case dropAfter:
		if x.Forward(); x.Op == rig.Read {
			x.Cut()
		} else {
			x.Drop()
		}
	case errorAfter:
		x.Forward()
		x.Fail(http.StatusInternalServerError, "InternalError", "Try again")
	case late:
		x.Drop()
		time.Sleep(lateness())
		x.Forward()
	case hangBefore:
		x.Hang()
	case hangAfter:
		x.Forward()
		x.Hang()
	case deny:
		x.Deny()
	case throttle:
		switch {
		case kind == rig.GCS:
			x.Fail(http.StatusTooManyRequests, "", "Rate limit exceeded")
		case x.Condition != driver.Always:
			x.Fail(http.StatusConflict, "ConditionalRequestConflict", "Try again")
		default:
			x.Fail(http.StatusServiceUnavailable, "SlowDown", "Reduce your request rate")
		}
	}
}

// atDriver injects the same faults around a driver that has no network. Late
// requests join stragglers.
func atDriver(stragglers *sync.WaitGroup) injector {
	return func(ctx context.Context, f fault, do func(context.Context) error) (bool, error) {
		switch f {
		case none:
			return true, do(ctx)
		case throttle:
			return true, &driver.Error{Outcome: driver.NotApplied, Message: string(f)}
		case deny:
			return true, &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrAccessDenied}
		case dropAfter, errorAfter, hangAfter:
			_ = do(ctx) // this is the reply that is lost
		case late:
			stragglers.Go(func() {
				time.Sleep(lateness())
				_ = do(context.WithoutCancel(ctx))
			})
		}
		if f == hangBefore || f == hangAfter {
			<-ctx.Done()
		}
		return true, &driver.Error{Outcome: driver.MayHaveApplied, Message: string(f)}
	}
}

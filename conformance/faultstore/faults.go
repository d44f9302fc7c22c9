package faultstore

import (
	"context"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// Fault is what happens to a request. Calling send delivers it to the bucket and returns
// the bucket's answer; a fault may do that at once, later, or never. What the fault returns
// is what the datastore gets, and [driver.Error] says how that is understood.
//
// A test can write its own, for instance to let a rival act just before a write lands.
type Fault func(ctx context.Context, r Request, send func(context.Context) error) error

func dropped() error {
	return &driver.Error{Outcome: driver.MayHaveApplied, Message: "the connection dropped (an injected fault)"}
}

// LoseReply lets the request take effect, and then drops the connection.
func LoseReply() Fault {
	return func(ctx context.Context, _ Request, send func(context.Context) error) error {
		_ = send(ctx) // this is the answer that is lost
		return dropped()
	}
}

// LoseRequest drops the connection before the request arrives. The sender cannot tell
// this from [LoseReply].
func LoseRequest() Fault {
	return func(context.Context, Request, func(context.Context) error) error { return dropped() }
}

// LandLate drops the connection at once, and lets the request take effect after d.
func LandLate(d time.Duration) Fault {
	return func(ctx context.Context, _ Request, send func(context.Context) error) error {
		time.AfterFunc(d, func() { _ = send(context.WithoutCancel(ctx)) }) // nobody is left to hear the answer
		return dropped()
	}
}

// Throttle turns the request away as a busy service does, so that it is sent again.
func Throttle() Fault {
	return func(context.Context, Request, func(context.Context) error) error {
		return &driver.Error{Outcome: driver.NotApplied, Message: "slow down (an injected fault)"}
	}
}

// Deny refuses the request with [driver.ErrAccessDenied].
func Deny() Fault {
	return func(context.Context, Request, func(context.Context) error) error {
		return &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrAccessDenied, Message: "an injected fault"}
	}
}

// Delay holds the request up for d on its way. If its sender gives up first, it never arrives.
func Delay(d time.Duration) Fault {
	return func(ctx context.Context, _ Request, send func(context.Context) error) error {
		if err := pace.Sleep(ctx, d); err != nil {
			return err
		}
		return send(ctx)
	}
}

package rig

import (
	"context"
	"strings"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
)

// Op is a kind of request.
type Op = faultstore.Op

// The kinds of request. Other is anything that a driver should never send.
const (
	Read           = faultstore.Read
	Stat           = faultstore.Stat
	Write          = faultstore.Write
	Delete         = faultstore.Delete
	List           = faultstore.List
	BeginUpload    = faultstore.BeginUpload
	WritePart      = faultstore.WritePart
	AbortUpload    = faultstore.AbortUpload
	Other       Op = "other"
)

// Call is one request to a bucket, as a driver or the proxy sees it.
type Call faultstore.Request

// Is reports whether the call is of that kind, for a key that contains part.
func (c Call) Is(op Op, part string) bool { return c.Op == op && strings.Contains(c.Key, part) }

// Mutates reports whether the call is a write or a delete.
func (c Call) Mutates() bool { return c.Op == Write || c.Op == Delete }

// Hook is a [faultstore.Fault] that sees every call, and chooses for itself.
type Hook func(ctx context.Context, call Call, do func(context.Context) error) error

// Intercept returns a second handle on d whose driver calls go through hook.
func Intercept(d *controlplane.Datastore, o controlplane.Options, hook Hook) *controlplane.Datastore {
	handle := faultstore.Open(d, o)
	handle.Inject(faultstore.Rule{Fault: func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
		return hook(ctx, Call(r), send)
	}})
	return handle.Datastore
}

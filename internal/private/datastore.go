// Package private gives this module's packages what the public types keep from users, such as the
// driver behind a datastore, which would be a way round the key rules.
//
// Each of those types embeds a struct of this package, under an unexported name. That gives it a
// method which only this package can call, and adds nothing to its API.
package private

import (
	"context"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// Insides is what a controlplane.Datastore does for this module alone.
type Insides interface {
	// Driver returns the driver, and the prefix (empty, or ending in a slash).
	Driver() (bucket driver.Bucket, prefix string)
	// HasAnswered reports whether the bucket has ever shown this handle that it exists.
	HasAnswered() bool
	// Abort discards the parts of an upload that an earlier process began.
	Abort(ctx context.Context, upload Upload) error
	// RecordSizes lists the root's records under a prefix, and gives the bytes of each, by its key.
	RecordSizes(ctx context.Context, prefix string) (map[string]int64, error)
	// PartSize points at the least size of the parts, for a test to change before the first
	// request. An object of over twice that size is uploaded in parts, and downloaded in ranges
	// of an eighth of it. A faultstore handle starts with its bucket's size.
	PartSize() *int64
	// Transfer returns how the datastore's requests are made, and WithTransfer returns a view of it
	// whose requests are made otherwise. See [With].
	Transfer() Transfer
	WithTransfer(t Transfer) Datastore
}

// Datastore stands for *controlplane.Datastore, whose package imports this one.
type Datastore interface{ insides() Insides }

// InDatastore is what that embeds.
type InDatastore struct{ of Insides }

// NewInDatastore returns the field for a datastore with those insides.
func NewInDatastore(of Insides) InDatastore { return InDatastore{of} }

func (d InDatastore) insides() Insides { return d.of }

// Of returns a datastore's insides.
func Of(d Datastore) Insides { return d.insides() }

// With returns a view of a datastore whose [Transfer] has been changed. It shares all else with
// the datastore, and needs no closing.
func With[D Datastore](d D, change func(*Transfer)) D {
	t := Of(d).Transfer()
	change(&t)
	return Of(d).WithTransfer(t).(D)
}

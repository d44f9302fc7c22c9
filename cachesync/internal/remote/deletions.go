package remote

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// manyDeletions is how many repay a test of the service.
const manyDeletions = 64

// ForDeletions returns the context in which to delete so many objects. Some services ignore
// the condition on a delete, so each usually looks at its object first. Before many, the
// service is tested on a scratch key, and if it honours the condition, the looks are left out.
func (x *Index) ForDeletions(ctx context.Context, count int) context.Context {
	b, scratch := x.bucket, layout.IndexFolder+"check-"+rand.Text()
	if count < manyDeletions || x.metaVersion == "" {
		return ctx
	}
	if _, err := b.writeBytes(ctx, scratch, nil, ""); err != nil {
		return ctx
	}
	withoutLooks := failure.TrustingDeleteConditions(ctx)
	err := b.objects.DeleteIfVersion(withoutLooks, b.folder+scratch, x.metaVersion) // another object's version
	if err != nil {
		_ = b.objects.Delete(ctx, b.folder+scratch) // every program ignores a key that stays behind
	}
	if errors.Is(err, controlplane.ErrConflict) {
		return withoutLooks
	}
	return ctx
}

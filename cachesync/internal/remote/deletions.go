package remote

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/private"
)

// manyDeletions is how many repay a test of the service.
const manyDeletions = 64

// ForDeletions returns the view of the bucket in which to delete so many objects. Some services ignore
// the condition on a delete, so each usually looks at its object first. Before many, the
// service is tested on a scratch key, and if it honours the condition, the looks are left out.
func (x *Index) ForDeletions(ctx context.Context, count int) *Bucket {
	b, scratch := x.bucket, layout.IndexFolder+"check-"+rand.Text()
	if count < manyDeletions || x.metaVersion == "" {
		return b
	}
	if _, err := b.writeBytes(ctx, scratch, nil, ""); err != nil {
		return b
	}
	withoutLooks := b.With(func(t *private.Transfer) { t.TrustsDeleteConditions = true })
	err := withoutLooks.objects.DeleteIfVersion(ctx, b.folder+scratch, x.metaVersion) // another object's version
	if err != nil {
		_ = b.objects.Delete(ctx, b.folder+scratch) // every program ignores a key that stays behind
	}
	if errors.Is(err, controlplane.ErrConflict) {
		return withoutLooks
	}
	return b
}

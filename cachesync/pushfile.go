package cachesync

import (
	"context"
	"errors"
	"io"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
)

// send writes the objects. Deletes go first, so that a file can become a folder
// and the reverse.
func (r *run) send(ctx context.Context, v *view, changes []*change) error {
	var deletes, uploads []*change
	var bytes int64
	for _, c := range changes {
		c.seen = v.entry(c)
		bytes += c.here.size
		if c.here.sha256 == "" {
			deletes = append(deletes, c)
		} else {
			uploads = append(uploads, c)
		}
	}
	r.gauge.begin(len(changes), bytes)
	push := func(ctx context.Context, c *change) error {
		c.share = share{&r.gauge, c.here.size}
		defer c.share.done()
		return r.pushFile(ctx, c)
	}
	if err := each(ctx, r.config.Concurrency, deletes, push); err != nil {
		return err
	}
	r.refuseClashes(v, deletes, uploads)
	return each(ctx, r.config.Concurrency, uploads, push)
}

// pushFile brings one object in line with its file, unless it has changed too. The
// object decides that, not its entry: the conditional write is the one step at
// which two pushes of a path meet.
func (r *run) pushFile(ctx context.Context, c *change) error {
	// If the index has no news, the write's condition is check enough.
	c.there = object{content: content{sha256: c.base.SHA256}, version: c.base.Version}
	sure := !c.journalled && !c.indexOnly && c.base.agreesWith(c.seen) && (c.base.SHA256 == "" || c.base.Version != "")

	for range rounds {
		if !sure {
			if err := r.lookAt(ctx, c); err != nil || c.unread {
				return err
			}
		}
		sure = false
		if r.state.wrote(c.there) || (c.Delete && c.there.sha256 == "") { // an unfinished push got this far
			c.agree("")
		}

		switch {
		case c.indexOnly:
			return nil
		case c.there.sha256 == c.here.sha256:
			c.agree(c.here.stamp)
			return nil
		case c.here.sha256 == c.base.SHA256: // only the bucket has news
			return nil
		case c.there.sha256 != c.base.SHA256 && !r.Force:
			r.conflict(c.path)
			return nil
		}
		if err := r.carryOver(ctx, c); !errors.Is(err, controlplane.ErrConflict) {
			return err
		}
	}
	r.conflict(c.path)
	return r.lookAt(ctx, c)
}

// lookAt finds out c.there. An object that cannot be read fails its own path only.
func (r *run) lookAt(ctx context.Context, c *change) (err error) {
	c.there, err = r.look(ctx, c.path, c.seen)
	c.unread = err != nil
	return r.remoteTrouble(c.path, err)
}

// agree takes the object as the last-synced state of the path.
func (c *change) agree(stamp string) {
	c.base = synced{SHA256: c.there.sha256, Stamp: stamp, Version: c.there.version, Shard: c.base.Shard}
}

// carryOver uploads or deletes, on condition that the object is still c.there.
func (r *run) carryOver(ctx context.Context, c *change) (err error) {
	var v controlplane.Version
	switch {
	case r.DryRun:
	case c.here.sha256 != "":
		v, err = r.upload(ctx, c)
	case c.there.version != "": // an inherited object stays at the root, and only loses its entry
		err = r.objects.DeleteIfVersion(ctx, r.base+c.path, c.there.version)
	}
	if isRefusal(err) && ctx.Err() == nil { // one key or file must not hold up the rest
		refusal := err
		if err = r.lookAt(ctx, c); !c.unread {
			r.fail(c.path, refusal)
		}
		return err
	}
	if err != nil {
		return err
	}

	c.there, c.wrote = object{content: content{sha256: c.here.sha256, size: c.here.size}, version: v}, true
	c.agree(c.here.stamp)
	if c.here.sha256 == "" {
		r.deleted(c.path)
	} else {
		r.copied(c.path, c.here.size)
	}
	return nil
}

// isRefusal reports a write that certainly stored nothing, and would fail again.
func isRefusal(err error) bool {
	return err != nil && failure.Classify(err).Outcome == driver.Refused &&
		!errors.Is(err, controlplane.ErrConflict) && !errors.Is(err, controlplane.ErrOutcomeUnknown)
}

// upload sends the bytes that were hashed. A file that will not give them is a refusal.
func (r *run) upload(ctx context.Context, c *change) (controlplane.Version, error) {
	f, _, err := r.tree.open(c.path)
	if err != nil {
		return "", &driver.Error{Outcome: driver.Refused, Err: err}
	}
	defer f.Close()
	body := io.NewSectionReader(&hashedBytes{file: f, content: c.here.content, share: &c.share}, 0, c.here.size)
	return r.write(ctx, c.path, body, map[string]string{hashMetadata: c.here.sha256, pushMetadata: r.state.PushID}, c.there.version)
}

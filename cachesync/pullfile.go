package cachesync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/durable"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// The functions here return an error only to stop the whole pull. What concerns one
// path goes into the result.

var (
	errNoObject = errors.New("it has an index entry and no object, as after a push that did not finish; skipped")
	errNoEntry  = errors.New("its index entry is gone but its object is not, as after a push that did not finish; kept")
	errMismatch = errors.New("its object matches neither its index entry nor its own hash; not pulled")
)

// checkEntry refuses an entry that cannot be a file in the directory.
func (r *run) checkEntry(path string, entries map[string]*incoming) error {
	if err := r.checkPath(path); err != nil {
		return err
	}
	for folder := range parents(path) {
		if entries[folder] != nil {
			return fmt.Errorf("the index has %q both as a file and as this one's folder", folder)
		}
	}
	return nil
}

func (r *run) pullDeletion(ctx context.Context, in *incoming) error {
	unfinished, _ := r.state.journalled(in.path)
	here, err := r.tree.examine(ctx, in.path, in.base)
	switch {
	case err != nil:
		return r.localTrouble(ctx, in.path, err)
	case here.sha256 == "":
		r.agree(in, object{}, "")
		return nil
	case unfinished.Delete: // our own unfinished push may have deleted it, and it is back since
		return nil
	}

	switch _, err := r.objects.Stat(ctx, r.base+in.path); {
	case err == nil:
		r.warn(in.path, errNoEntry)
		return nil
	case !errors.Is(err, controlplane.ErrNotFound):
		return r.remoteTrouble(in.path, err)
	case here.sha256 != in.base.SHA256 && !r.Force:
		r.conflict(in.path)
		return nil
	}
	if err := r.overwrite(ctx, in, here, "", object{}); err != nil {
		return r.localTrouble(ctx, in.path, err)
	}
	r.deleted(in.path)
	return nil
}

// pullFile brings one entry in. deleted holds what this pull has deleted, or on a
// dry run would have.
func (r *run) pullFile(ctx context.Context, in *incoming, deleted map[string]bool) error {
	here, err := r.tree.examine(ctx, in.path, in.base)
	if err != nil {
		return r.localTrouble(ctx, in.path, err)
	}
	if wanted, err := r.wantsDownload(ctx, in, here); !wanted {
		return r.remoteTrouble(in.path, err)
	}
	if other, err := r.tree.obstacle(in.path, here, deleted); err != nil {
		return r.localTrouble(ctx, in.path, err)
	} else if other != "" {
		r.clash(in.path, other)
		return nil
	}
	if r.DryRun {
		r.copied(in.path, in.entry.Size)
		return nil
	}

	temp, name, err := r.tree.createTemp()
	if err != nil {
		return err
	}
	defer func() {
		_ = temp.Close()
		if !in.done {
			_ = r.tree.root.Remove(name) // or the next run does
		}
	}()
	got, err := r.download(ctx, in, temp)
	switch {
	case err != nil:
		return r.remoteTrouble(in.path, err)
	case got.sha256 == "":
		r.warn(in.path, errNoObject)
		return nil
	case got.sha256 == here.sha256:
		r.agree(in, got, here.stamp)
		return r.tree.root.Remove(name)
	}
	if err := durable.Close(temp); err != nil {
		return err
	}
	if err := r.overwrite(ctx, in, here, name, got); err != nil {
		return r.localTrouble(ctx, in.path, err)
	}
	r.copied(in.path, got.size)
	return nil
}

// wantsDownload decides between the two sides. If the file has changed here too,
// it goes by the object, since the entry may be behind.
func (r *run) wantsDownload(ctx context.Context, in *incoming, here local) (bool, error) {
	if in.base.SHA256 == "" && here.sha256 != "" && here.sha256 == in.entry.SHA256 {
		r.agree(in, object{content: here.content}, here.stamp)
		return false, nil
	}
	if _, unfinished := r.state.journalled(in.path); here.sha256 == in.base.SHA256 && !unfinished {
		return true, nil
	}
	defer r.takeSlot()()
	there, err := r.look(ctx, in.path, in.entry)
	switch {
	case err != nil:
		return false, err
	case there.sha256 == "":
		r.warn(in.path, errNoObject)
	case there.sha256 == here.sha256:
		r.agree(in, there, here.stamp)
	case there.sha256 == in.base.SHA256 || r.state.wrote(there):
		// The only news is ours, and a push will carry it.
	case here.sha256 == in.base.SHA256 || r.Force:
		return true, nil
	default:
		r.conflict(in.path)
	}
	return false, nil
}

// download fetches a path's object into temp, and returns it only if its entry or
// its own metadata vouches for it.
func (r *run) download(ctx context.Context, in *incoming, temp *os.File) (object, error) {
	defer r.takeSlot()()
	path, e := in.path, in.entry
	w, used := io.MultiWriter(temp, &in.share), false
	rewind := func() (io.Writer, error) {
		if !used {
			used = true
			return w, nil
		}
		_, err := temp.Seek(0, io.SeekStart)
		return w, errors.Join(err, temp.Truncate(0))
	}
	for range rounds {
		got, err := r.own(path, e, func(key string) (object, error) { return r.receive(ctx, key, rewind) })
		if err != nil || got.sha256 == "" || describes(e, got.content) {
			return got, err
		}
		info, err := r.objects.Stat(ctx, r.base+path)
		switch {
		case err != nil && !errors.Is(err, controlplane.ErrNotFound):
			return object{}, err
		case info.Version != got.version: // it has moved on again
		case info.Metadata[hashMetadata] == got.sha256:
			return got, nil
		default:
			return object{}, errMismatch
		}
	}
	return object{}, errMismatch
}

// overwrite puts the bucket's side in place of the local one.
func (r *run) overwrite(ctx context.Context, in *incoming, was local, temp string, with object) error {
	file := in.syncedAs(with, "") // a file this new has no stamp to trust
	if !r.DryRun {
		if err := r.tree.replace(ctx, in.path, was, temp, file); err != nil {
			return err
		}
	}
	r.state.pulled(in.path, file)
	in.done = file.agreesWith(in.entry)
	return nil
}

// agree notes that both sides hold the same. If the entry says otherwise, the path is
// looked at again by every pull: its object can change back without the shard doing so.
func (r *run) agree(in *incoming, on object, stamp string) {
	file := in.syncedAs(on, stamp)
	r.state.record(in.path, file)
	in.done = file.agreesWith(in.entry)
}

func (in *incoming) syncedAs(o object, stamp string) synced {
	return synced{SHA256: o.sha256, Stamp: stamp, Version: o.version, Entry: identify(in.entry), Shard: in.strayShard()}
}

// localTrouble reports a path that the directory would not give up or take.
func (r *run) localTrouble(ctx context.Context, path string, err error) error {
	switch {
	case ctx.Err() != nil:
		return pace.Ended(ctx)
	case errors.Is(err, errChanged):
		r.conflict(path)
	default:
		r.fail(path, err)
	}
	return nil
}

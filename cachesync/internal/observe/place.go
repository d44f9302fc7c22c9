package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// Pulled returns the lines of a killed pull's log that the files show to have been carried out.
func (o *Observer) Pulled(ctx context.Context, log []state.LogLine) []state.LogLine {
	if o.State.Index == index.KindNone { // the state was removed, and the log means nothing
		return nil
	}
	return slices.DeleteFunc(log, func(line state.LogLine) bool {
		local, err := o.Tree.Examine(ctx, line.Path)
		return err != nil || local.SHA256 != line.Base.SHA256
	})
}

// Place finds what has become of the directory since its state was stored.
func (o *Observer) Place(ctx context.Context) (p plan.Place, err error) {
	if p.Directory, err = o.Tree.Identity(); err != nil {
		if errors.Is(err, fs.ErrNotExist) && o.DryRun {
			return p, nil // it was never synced
		}
		return p, err
	}
	folders := paths.FoldersOf(maps.Keys(o.State.Journal))
	for folder := range o.State.Files.Folders() {
		folders[folder] = true
	}
	p.Mounts = o.Tree.MountsAmong(folders)
	p.RecordedDirectory = o.State.Directory
	p.RecordedMounts = o.State.Mounts
	for folder := range folders {
		if p.Mounts[folder] != p.RecordedMounts[folder] {
			p.Remounted = append(p.Remounted, folder)
		}
	}
	slices.Sort(p.Remounted)
	isSame := p.Directory == p.RecordedDirectory
	if isSame && len(p.Remounted) == 0 {
		return p, nil
	}

	p.StateFolderSeemsCopied = o.stateFolderSeemsCopied()
	remounted := paths.SetOf(p.Remounted)
	known := slices.AppendSeq(slices.Collect(o.State.Files.Paths()), maps.Keys(o.State.Journal))
	slices.Sort(known)
	for _, path := range slices.Compact(known) {
		if isSame && !remounted.Covers(path) {
			continue
		}
		c := o.newChange(path)
		c.Found = o.Tree.StampOf(path)
		if isSame {
			c.Local, c.LocalErr = o.Tree.Examine(ctx, path)
		}
		p.Doubted = append(p.Doubted, c)
	}
	return p, pace.Ended(ctx)
}

// stateFolderSeemsCopied is for a state with no stamps, such as a pull leaves. Every sync
// leaves an empty temporary folder, which git does not carry, and a copy that keeps times
// has a state that is older than its folder.
func (o *Observer) stateFolderSeemsCopied() bool {
	_, noTemp := o.Root.Lstat(paths.Temp)
	stored, noState := o.Root.Lstat(paths.State)
	folder, noFolder := o.Root.DescribeFolder(paths.StateFolder)
	return errors.Join(noTemp, noState, noFolder) != nil || stored.ModTime().Before(folder.Created)
}

// confirmMounts fails if a folder has been unmounted since the call began.
func (o *Observer) confirmMounts() error {
	for folder := range o.State.Mounts {
		if !o.Unmounted[folder] && !o.Tree.IsStillMounted(folder) {
			return fmt.Errorf("%q was unmounted while it was being read; nothing was sent", folder)
		}
	}
	return nil
}

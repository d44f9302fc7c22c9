package observe

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/index"
)

// FileState says whether an ignore file is there.
type FileState int

// The states of an ignore file.
const (
	FilePresent FileState = iota
	FileMissing
	FileDeletedByPull
)

// ReadRules reads the directory's ignore file, which a pull may just have deleted.
func (o *Observer) ReadRules(deletedByPull bool) (plan.Rules, error) {
	data, file, err := o.readIgnoreFile(".")
	if err != nil {
		return plan.Rules{}, sentinel.Mark(sentinel.ErrInvalidIgnore, fmt.Errorf("%s cannot be read, so nothing is synced: %w", ignore.File, err))
	}
	read, err := ignore.Parse(data, o.Patterns)
	if err != nil {
		return plan.Rules{}, err
	}
	var rules plan.Rules
	if file == FilePresent {
		rules.FileSHA256 = fmt.Sprintf("%x", sha256.Sum256(data))
	} else if deletedByPull {
		file = FileDeletedByPull
	}
	var isKept bool
	rules.InForce, isKept = o.Watch.Steady(".", read, file)
	base := o.State.Files[ignore.File]
	wasThere := (base.Exists() && !base.Ignored) || ignore.HadOwnFile(o.State.IgnoreRules)
	rules.Vanished = file == FileMissing && (isKept || wasThere)
	return rules, nil
}

// Adoption returns what it takes to go by new rules.
func (o *Observer) Adoption(rules plan.Rules, forWatch bool) plan.Adoption {
	a := plan.Adoption{Rules: rules, Previous: o.State.IgnoreRules, Bases: o.State.Files, Missing: paths.Set{}, ForWatch: forWatch}
	if rules.InForce.ID == a.Previous {
		return a
	}
	for path, base := range o.State.Files {
		if base.Ignored && o.Tree.StampOf(path) == "" {
			a.Missing[path] = true
		}
	}
	return a
}

func (o *Observer) readIgnoreFile(folder string) ([]byte, FileState, error) {
	name := path.Join(folder, ignore.File)
	if _, err := o.Root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil, FileMissing, nil
	}
	f, err := disk.Open(o.Root, name)
	if err != nil {
		return nil, FilePresent, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, ignore.MostBytes+1))
	if len(data) > ignore.MostBytes {
		return nil, FilePresent, errors.New("it is over 1 MiB")
	}
	return data, FilePresent, err
}

// readFolderRules reads the ignore file of each folder that has a new file. That includes the
// directory's own, since a checkout may have brought it and a secret while the scan went on.
func (o *Observation) readFolderRules() {
	folders := paths.Set{}
	for _, c := range o.Snapshot.Changes {
		if c.Found != "" && !c.Base.Exists() {
			folders["."] = true
			for folder := range paths.Parents(c.Path) {
				folders[folder] = true
			}
		}
	}
	o.Snapshot.Rules.InFolders = map[string]plan.FolderRules{}
	for folder := range folders {
		rules := o.readRulesOf(folder)
		if rules.Err != nil || rules.ID != "" {
			o.Snapshot.Rules.InFolders[folder] = rules
		}
	}
}

func (o *Observation) readRulesOf(folder string) (rules plan.FolderRules) {
	data, file, err := o.readIgnoreFile(folder)
	switch {
	case err != nil:
		rules.Err = err
	case folder == ".":
		if file == FilePresent && fmt.Sprintf("%x", sha256.Sum256(data)) != o.Rules.FileSHA256 {
			rules.Rules, rules.Err = ignore.Parse(data, o.Patterns)
		}
	default:
		if rules.Rules, rules.Err = ignore.Parse(data, nil); rules.Err == nil {
			rules.Rules, _ = o.Watch.Steady(folder, rules.Rules, file)
		}
	}
	return rules
}

// fetchBucketRules reads the bucket's ignore file, and for a pull also finds what that would expose.
func (o *Observation) fetchBucketRules(ctx context.Context) (err error) {
	fetched := &plan.Fetched{}
	o.Snapshot.Rules.Bucket = fetched
	if entry := o.Snapshot.Rules.Entry; entry.Exists() {
		file := &earlyFile{entry: index.Entry{Size: ignore.MostBytes}}
		fetched.Object, err = o.Bucket.Download(ctx, ignore.File, entry, file.destination())
		fetched.Data = file.data.Bytes()
	}
	if errors.Is(err, io.ErrShortWrite) {
		fetched.Err = errors.New("it is over 1 MiB")
		return nil
	}
	if err != nil {
		fetched.Err, err = o.classify(ctx, err)
		return err
	}
	fetched.Rules, fetched.Invalid = ignore.Parse(fetched.Data, o.Patterns)
	if o.Snapshot.Goal == plan.Pull && fetched.Invalid == nil && o.Rules.InForce.ID != "" {
		fetched.Exposes, err = o.findExposed(ctx, fetched.Rules)
	}
	return err
}

// findExposed returns a file that was never synced, and that only the rules in force ignore.
func (o *Observation) findExposed(ctx context.Context, next ignore.Rules) (exposed string, err error) {
	err = o.Tree.Scan(ctx, worktree.Scan{
		Enter: func(string) {},
		Skip: func(path string, isFolder bool) bool {
			return plan.IsReserved(path, isFolder) || next.Ignores(path, isFolder)
		},
		Visit: func(f worktree.Found) error {
			if f.Err == nil && o.Rules.InForce.Ignores(f.Path, false) && !o.State.Files[f.Path].Exists() {
				exposed = f.Path
				return fs.SkipAll
			}
			return nil
		},
	})
	if exposed != "" {
		return exposed, nil
	}
	return "", err
}

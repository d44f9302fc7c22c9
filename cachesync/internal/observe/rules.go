package observe

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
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

var errTooLong = errors.New("it is over 1 MiB")

// ReadRules reads the directory's ignore file, after a pull has deleted some paths.
func (o *Observer) ReadRules(deletedByPull []string, forWatch bool) (plan.Rules, error) {
	for _, deleted := range deletedByPull {
		if path.Base(deleted) == ignore.File {
			o.Watch.RulesToGoBy(path.Dir(deleted), ignore.Rules{}, FileDeletedByPull)
		}
	}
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
		rules.FileSHA256 = hashOf(data)
	}
	var isKept bool
	rules.InForce, isKept = o.Watch.RulesToGoBy(".", read, file)
	base := o.State.Files.Of(ignore.File)
	wasThere := (base.Exists() && !base.Ignored) || ignore.HadOwnFile(o.State.IgnoreRules)
	rules.Vanished = file == FileMissing && (isKept || wasThere)
	rules.AreLost = rules.Vanished && forWatch && !isKept
	return rules, nil
}

// areRulesAsRead reports whether the directory's ignore file is still the one that the call has read.
func (o *Observer) areRulesAsRead() bool {
	data, file, err := o.readIgnoreFile(".")
	if file != FilePresent {
		return o.Rules.FileSHA256 == ""
	}
	return err == nil && hashOf(data) == o.Rules.FileSHA256
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// Adoption returns what it takes to go by new rules.
func (o *Observer) Adoption(rules plan.Rules, forWatch bool) plan.Adoption {
	a := plan.Adoption{Rules: rules, Previous: o.State.IgnoreRules, Bases: o.State.Files, Missing: paths.Set{}, ForWatch: forWatch}
	if rules.InForce.ID == a.Previous {
		return a
	}
	for path, base := range o.State.Files.All() {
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
		return nil, FilePresent, errTooLong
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
		if file == FilePresent && hashOf(data) != o.Rules.FileSHA256 {
			rules.Rules, rules.Err = ignore.Parse(data, o.Patterns)
		}
	default:
		if rules.Rules, rules.Err = ignore.Parse(data, nil); rules.Err == nil {
			rules.Rules, _ = o.Watch.RulesToGoBy(folder, rules.Rules, file)
		}
	}
	return rules
}

// fetchRules reads an ignore file as the bucket or the trash has it. If it is to be taken, it also
// finds what that would expose.
func (o *Observation) fetchRules(ctx context.Context, name string) (err error) {
	s := &o.Snapshot
	fetched := &plan.Fetched{}
	if s.Rules.Incoming == nil {
		s.Rules.Incoming = map[string]*plan.Fetched{}
	}
	s.Rules.Incoming[name] = fetched
	c := &plan.Change{Entry: s.Rules.Entry}
	if s.Goal != plan.Push {
		c = s.Change(name)
	}
	if len(c.Kept) > 0 {
		fetched.Data, _, fetched.Err = o.readIgnoreFile(path.Dir(c.Kept[len(c.Kept)-1].Name()))
	} else if c.Entry.Exists() {
		err = o.downloadRules(ctx, name, c.Entry, fetched)
	}
	if err != nil || fetched.Err != nil {
		return err
	}
	folder := path.Dir(name)
	now := o.Rules.InForce
	if folder == "." {
		fetched.Rules, fetched.Invalid = ignore.Parse(fetched.Data, o.Patterns)
	} else {
		fetched.Rules, fetched.Invalid = ignore.Parse(fetched.Data, nil)
		now = o.readRulesOf(folder).Rules
	}
	if s.Goal != plan.Push && fetched.Invalid == nil && now.ID != "" {
		fetched.Exposes, err = o.findExposed(ctx, folder, now, fetched.Rules)
	}
	return err
}

func (o *Observation) downloadRules(ctx context.Context, name string, entry index.Entry, into *plan.Fetched) (err error) {
	var file rulesBuffer
	into.Object, err = o.Bucket.Download(ctx, name, entry, remote.Destination{InOrder: &file, Reset: file.reset})
	into.Data = file.data.Bytes()
	if errors.Is(err, io.ErrShortWrite) {
		into.Err = errTooLong
		return nil
	}
	if err != nil {
		into.Err, err = o.classify(ctx, err)
	}
	return err
}

// rulesBuffer takes the download of an ignore file, unless that is too long.
type rulesBuffer struct{ data bytes.Buffer }

func (b *rulesBuffer) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > ignore.MostBytes {
		return 0, io.ErrShortWrite
	}
	return b.data.Write(p)
}

func (b *rulesBuffer) reset() error {
	b.data.Reset()
	return nil
}

// findExposed returns a file that was never synced, and that a folder's rules ignore now, and its next ones do not.
func (o *Observation) findExposed(ctx context.Context, folder string, now, next ignore.Rules) (exposed string, err error) {
	inner := func(path string) string { return strings.TrimPrefix(path, folder+"/") }
	scan := worktree.Scan{
		Enter: func(string) {},
		Skip: func(path string, isFolder bool) bool {
			isIgnoredAnyway := folder != "." && o.Rules.InForce.Ignores(path, isFolder)
			return isIgnoredAnyway || plan.IsReserved(path, isFolder) || (!paths.IsAtOrBelow(folder, path) && next.Ignores(inner(path), isFolder))
		},
		Visit: func(f worktree.Found) error {
			if f.Err == nil && now.Ignores(inner(f.Path), false) && !o.State.Files.Of(f.Path).Exists() {
				exposed = f.Path
				return fs.SkipAll
			}
			return nil
		},
	}
	if folder != "." {
		scan.Only = paths.Set{folder: true}
	}
	if err := o.Tree.Scan(ctx, scan); exposed == "" {
		return "", err
	}
	return exposed, nil
}

package cachesync

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// An ignored path keeps its base, so that when it is no longer ignored, an edit that either
// side has made meanwhile is carried over, or is a conflict.

// loadIgnoreRules reads the rules that hold from now on.
func (s *session) loadIgnoreRules() error {
	file, err := readIgnoreFile(s.root)
	if err != nil {
		return sentinel.Mark(ErrInvalidIgnore, fmt.Errorf("%s cannot be read, so nothing is synced: %w", ignore.File, err))
	}
	rules, err := ignore.Parse(file, s.config.Ignore)
	if err == nil {
		s.adoptRules(s.watch.steadied(rules))
	}
	return err
}

// adoptRules brings the state in line with the rules.
func (d *directory) adoptRules(rules ignore.Rules) {
	if d.rules = rules; rules.ID == d.state.IgnoreRules {
		return
	}
	d.state.ForgetCaughtUp() // a shard may have news of a path that is no longer ignored
	for path, base := range d.state.Files {
		wasIgnored := base.Ignored
		base.Ignored = d.rules.Ignores(path, false)
		d.state.SetBase(path, base)
		if wasIgnored && !base.Ignored && d.tree.StampOf(path) == "" { // to remove an ignored file is no deletion
			d.state.Forget(path)
		}
	}
	d.state.SetIgnoreRules(d.rules.ID)
}

func readIgnoreFile(root disk.FS) ([]byte, error) {
	if _, err := root.Lstat(ignore.File); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	f, err := disk.Open(root, ignore.File)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, ignore.MostBytes+1))
	if len(data) > ignore.MostBytes {
		return nil, errors.New("it is over 1 MiB")
	}
	return data, err
}

// skipsIgnored reports whether a path is ignored, and notes that for a status.
func (s *session) skipsIgnored(path string, isFolder bool) bool {
	ignored := s.rules.Ignores(path, isFolder)
	if ignored && s.onlyLooks {
		s.report.skip(s.rules.Explain(path, isFolder))
	}
	return ignored
}

var errReserved = errors.New("its name is reserved by the bucket's format, and is never synced")

func isReserved(path string, isFolder bool) bool {
	if isFolder {
		path += "/"
	}
	return paths.NeverSynced(path)
}

// skipsReserved is skipsIgnored for the names that are never synced.
func (s *session) skipsReserved(path string, isFolder bool) bool {
	reserved := isReserved(path, isFolder)
	if reserved && s.onlyLooks && path != paths.StateFolder {
		s.report.skip(path, errReserved)
	}
	return reserved
}

// warnOfSkipping is for a path that the user may expect to be synced.
func (s *session) warnOfSkipping(path string, why error) {
	s.report.warn(path, why)
	s.report.skip(path, why)
}

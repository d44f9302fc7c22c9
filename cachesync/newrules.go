package cachesync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// The ignore file is synced, so a peer can change it. If that alone could end the ignoring of a
// file here, a peer's slip would upload this directory's secrets.

// guardIgnoredFiles holds back a change of the ignore file that would let a push send a file which
// is ignored now. It returns the rules that will hold after the pull.
func guardIgnoredFiles(ctx context.Context, s *session, changes []*change) (ignore.Rules, error) {
	i := slices.IndexFunc(changes, func(c *change) bool { return c.Path == ignore.File && !c.heldBack })
	if i < 0 || s.options.Force {
		return s.rules, nil
	}
	c := changes[i]
	if local, err := s.tree.Examine(ctx, c.Path); err != nil || local.SHA256 != c.base.SHA256 {
		return s.rules, nil // the pull will not replace it
	}
	fetched := &earlyFile{entry: index.Entry{Size: ignore.MostBytes}}
	if c.Entry.Exists() {
		if _, err := s.bucket.Download(ctx, c.Path, c.Entry, fetched.destination()); err != nil {
			if trouble, err := s.bucket.Classify(ctx, err); trouble == remote.WholeSync && !errors.Is(err, io.ErrShortWrite) {
				return s.rules, err
			}
			c.heldBack = true
			s.report.fail(c.Path, err)
			return s.rules, nil
		}
	}
	rules, why := ignore.Parse(fetched.data.Bytes(), s.config.Ignore)
	if why == nil {
		why = findExposed(ctx, s, rules)
	}
	if why == nil || ctx.Err() != nil {
		return rules, pace.Ended(ctx)
	}
	c.heldBack = true
	s.report.conflictBecause(c.Path, fmt.Errorf("the bucket's version is not taken, since %w; force a pull of this path to take it all the same", why))
	return s.rules, nil
}

// findExposed names a file that was never synced, and that only the current rules ignore.
func findExposed(ctx context.Context, s *session, next ignore.Rules) error {
	if s.rules.ID == "" {
		return nil
	}
	return s.tree.Scan(ctx, worktree.Scan{
		Enter: func(string) {},
		Skip: func(path string, isFolder bool) bool {
			return isReserved(path, isFolder) || next.Ignores(path, isFolder)
		},
		Visit: func(f worktree.Found) error {
			if f.Err == nil && s.rules.Ignores(f.Path, false) && !s.state.Files[f.Path].Exists() {
				return fmt.Errorf("it would no longer ignore %q, which would then be uploaded", f.Path)
			}
			return nil
		},
	})
}

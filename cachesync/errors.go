package cachesync

import "github.com/bucketplane/bucketplane/cachesync/internal/sentinel"

// The sentinels, for [errors.Is]. Each says what the caller should do next. A conflict gives
// [controlplane.ErrConflict], and a request that the bucket refuses gives one of that
// package's other sentinels.
var (
	// ErrBusy means that another process is syncing the directory, or that other writers
	// kept this one from updating the index. Try again soon.
	ErrBusy = sentinel.ErrBusy
	// ErrBucketUnavailable means that requests failed in a way that may pass, as in an outage.
	// Try again later.
	ErrBucketUnavailable = sentinel.ErrBucketUnavailable
	// ErrTooManyDeletions means that a [DeleteLimit] refused the call, before it changed
	// anything. A person must restore the files, or raise the limit.
	ErrTooManyDeletions = sentinel.ErrTooManyDeletions
	// ErrFinishedInPart means that everything was synced except the paths in [Result].Failures.
	// The error also matches their causes.
	ErrFinishedInPart = sentinel.ErrFinishedInPart
	// ErrNeedsRepair means that something other than a sync has removed or overwritten an
	// object, or a part of the index. See [Service.Repair].
	ErrNeedsRepair = sentinel.ErrNeedsRepair
	// ErrStateMismatch means that the directory's state is damaged, or was made with another
	// namespace or index. A person must correct the settings, or remove the state.
	ErrStateMismatch = sentinel.ErrStateMismatch
	// ErrInvalidIgnore means that the ignore file cannot be read, or that it or
	// [Config].Ignore has a pattern that cannot work. Nothing is synced until that is mended.
	ErrInvalidIgnore = sentinel.ErrInvalidIgnore
)

package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cachesync"
)

// syncFlags holds the flags of the commands that work on a directory. Each command adds those
// that it has.
type syncFlags struct {
	config    cachesync.Config
	dryRun    bool
	maxDelete deleteLimit
	// noBar is for a command that shows no progress.
	noBar bool
	bar   progressBar
}

// addSyncFlags adds the flags that all of those commands have.
func addSyncFlags(cmd *cobra.Command) *syncFlags {
	f := &syncFlags{}
	cmd.Flags().StringArrayVar(&f.config.Ignore, "exclude", nil, "leave out the paths that match this `PATTERN`, as in a .gitignore, in this run only (repeatable)")
	cmd.Flags().IntVar(&f.config.Concurrency, "concurrency", 0, "have at most `N` requests under way (default: as many as help)")
	return f
}

func (f *syncFlags) addDryRun(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "list what would happen, and change nothing")
}

func (f *syncFlags) addNoTrash(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.config.NoTrash, "no-trash", false, "keep no copy of what is deleted or replaced")
}

func (f *syncFlags) addChecksum(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.config.Checksum, "checksum", false, "hash every file, also if its size and times are unchanged")
}

func (f *syncFlags) addMaxDelete(cmd *cobra.Command, byDefault string) {
	cmd.Flags().Var(&f.maxDelete, "max-delete", "refuse to delete more than `N` files, or N% of them (default: "+byDefault+")")
}

// deleteLimit is the value of --max-delete.
type deleteLimit struct {
	given string
	limit cachesync.DeleteLimit
}

func (d *deleteLimit) String() string { return d.given }
func (d *deleteLimit) Type() string   { return "limit" }

func (d *deleteLimit) Set(given string) error {
	number, isPercent := strings.CutSuffix(given, "%")
	n, err := strconv.Atoi(number)
	if err != nil || n < 0 || (isPercent && n > 100) {
		return errors.New("give a number of files, such as 50, or a share from 0% to 100%")
	}
	if d.given, d.limit = given, cachesync.DeleteAtMost(n); isPercent {
		d.limit = cachesync.DeleteAtMostPercent(n)
	}
	return nil
}

// heapPadding makes Go collect garbage less often during a sync. It collects each time the
// heap doubles, which from a small heap is all the time. The padding counts as part of the heap,
// but is never touched, so it costs only the garbage that waits longer: about its own size.
var heapPadding []byte //nolint:unused // it only has to stay reachable

// service returns the service for a directory, as the flags describe it.
func (a *app) service(f *syncFlags, dir string) (*cachesync.Service, error) {
	switch {
	case strings.TrimSpace(dir) == "":
		return nil, mistake(errors.New("DIR is empty"))
	case f.config.Concurrency < 0:
		return nil, mistake(errors.New("--concurrency must not be negative"))
	}
	heapPadding = make([]byte, 32<<20)
	config := f.config
	config.Dir, config.Namespace, config.Logger = dir, a.namespace, a.logger()
	if canDraw() && !f.dryRun && !f.noBar && !a.verbose {
		config.Progress = f.bar.show
	}
	service, err := cachesync.New(a.datastore, config)
	if err != nil {
		return nil, mistake(err)
	}
	return service, nil
}

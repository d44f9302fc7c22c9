package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/internal/layout"
)

type directoryStatus struct {
	Local         changes                           `json:"local"`
	Remote        changes                           `json:"remote"`
	Conflicts     []string                          `json:"conflicts"`
	ConflictKinds map[string]cachesync.ConflictKind `json:"conflictKinds"`
	Skipped       []problem                         `json:"skipped"`
	Warnings      []problem                         `json:"warnings"`
	Failures      []problem                         `json:"failures"`
	Damage        []problem                         `json:"damage"`
	LastSyncAt    string                            `json:"lastSyncAt"`
}

type changes struct {
	Added   []string `json:"added"`
	Edited  []string `json:"edited"`
	Deleted []string `json:"deleted"`
}

func (a *app) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [flags] DIR",
		Short: "Show how a directory differs from the datastore",
		Long: `Show what has changed here and in the bucket since the last sync, each conflict's
kind, and what is skipped and why. It changes nothing, and works beside a running
sync. Differences and conflicts give status 0; damage gives 1.`,
		Example: `  bucketplane --namespace infra status ./cache
  bucketplane --namespace infra status --verify ./cache`,
		Args: arguments(1, 1),
	}
	flags := addSyncFlags(cmd)
	flags.addChecksum(cmd)
	verify := cmd.Flags().Bool("verify", false, "also compare the bucket's index with its objects, and with --checksum download those to check their bytes")
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		service, err := a.service(flags, args[0])
		if err != nil {
			return err
		}
		status, err := service.Status(ctx, cachesync.StatusOptions{Verify: *verify})
		if err != nil && len(status.Damage) == 0 {
			return a.syncExit(ctx, err, false, "")
		}
		result := describeStatus(status)
		return cmp.Or(a.print(result, result.lines(status.LastSyncAt)...), err)
	})
	return cmd
}

func describeStatus(s cachesync.Status) directoryStatus {
	changesOf := func(c cachesync.Changes) changes { return changes{array(c.Added), array(c.Edited), array(c.Deleted)} }
	result := directoryStatus{
		Local: changesOf(s.Local), Remote: changesOf(s.Remote),
		Conflicts: array(s.Conflicts), ConflictKinds: map[string]cachesync.ConflictKind{},
		Skipped: problemsOf(s.Skipped), Warnings: problemsOf(s.Warnings), Failures: problemsOf(s.Failures), Damage: problemsOf(s.Damage),
	}
	maps.Copy(result.ConflictKinds, s.ConflictKinds)
	if !s.LastSyncAt.IsZero() {
		result.LastSyncAt = layout.Timestamp(s.LastSyncAt)
	}
	return result
}

// lines puts what needs care last, where it is seen under a long list.
func (r directoryStatus) lines(lastSync time.Time) (lines []string) {
	section := func(title string, items []string) {
		if len(items) > 0 {
			lines = append(lines, title+":")
		}
		for _, item := range items {
			lines = append(lines, "  "+item)
		}
	}
	explained := func(problems []problem) (items []string) {
		for _, p := range problems {
			items = append(items, p.line())
		}
		return items
	}
	var conflicts []problem
	for _, path := range r.Conflicts {
		conflicts = append(conflicts, problem{path, conflictKinds[r.ConflictKinds[path]]})
	}

	section("Skipped", explained(r.Skipped))
	skipped := len(lines)
	section("Changed here", r.Local.lines())
	section("Changed in the bucket", r.Remote.lines())
	section("Conflicts", explained(conflicts))
	section("Warnings", explained(r.Warnings))
	section("Cannot be synced", explained(r.Failures))
	section("Damage in the bucket", explained(r.Damage))
	if len(lines) == skipped {
		lines = append(lines, "In step with the bucket.")
	}
	if lastSync.IsZero() {
		return append(lines, "No complete sync is on record.")
	}
	return append(lines, fmt.Sprintf("Last complete sync: %s, %s ago.", r.LastSyncAt, time.Since(lastSync).Round(time.Second)))
}

func (c changes) lines() []string {
	return slices.Concat(labelled("added", c.Added), labelled("edited", c.Edited), labelled("deleted", c.Deleted))
}

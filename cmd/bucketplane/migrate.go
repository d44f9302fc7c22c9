package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/marker"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/migrate"
)

type migration struct {
	Moved     []string `json:"moved"`
	Kept      []string `json:"kept"`
	Conflicts []string `json:"conflicts"`
}

func migrationOf(r migrate.Report) migration {
	return migration{array(r.Moved), array(r.Kept), array(r.Conflicts)}
}

type migrateResult struct {
	DryRun bool `json:"dryRun"`
	migration
}

type enableV3Result struct {
	Format int `json:"format"`
}

func (a *app) migrate() *cobra.Command {
	var o migrate.Options
	var back bool
	cmd := &cobra.Command{
		Use:   "migrate --namespace NAME [--back] [--dry-run]",
		Short: "Move the root's records into an upgraded namespace",
		Long: `Move the root's records into a namespace that was upgraded from a solo datastore,
as its first push does. The lease and the other datastore-wide records stay.

It does nothing unless the namespace has a legacy index, and is safe to repeat.
If the namespace holds other bytes under a key, both stay and the exit status is 4.

With --back, return the logs and the jobs' done periods that an old client moved into
the namespace. Stop their writers first. A log that differs from what the root holds
is left where it is, and the exit status is 4. A lease's records are never returned.
Do not use it on a folder that is a datastore of its own, which would lose its logs.`,
		Example: `  bucketplane migrate --namespace infra --dry-run
  bucketplane migrate --namespace infra
  bucketplane migrate --namespace infra --back`,
		Args: arguments(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			if a.namespace == "" {
				return mistake(errors.New("migrate needs --namespace"))
			}
			move, explainConflicts := migrate.RootToNamespace, migrationConflicts
			if back {
				move = migrate.BackToRoot
				explainConflicts = returnConflicts
			}
			report, err := move(ctx, a.datastore, a.namespace, o)
			moved, kept := "moved", "kept"
			if o.DryRun {
				moved = "move"
				kept = "keep"
			}
			lines := slices.Concat(labelled(moved, report.Moved), labelled(kept, report.Kept), labelled("conflict", report.Conflicts))
			if err := cmp.Or(err, a.print(migrateResult{o.DryRun, migrationOf(report)}, lines...)); err != nil {
				return err
			}
			if back && len(report.Moved)+len(report.Conflicts) == 0 {
				say(fmt.Sprintf("nothing to return: the namespace %q holds no log and no done period", a.namespace))
			} else if len(lines) == 0 {
				confirm("Nothing to move: the namespace has no legacy index, or the root has no records.")
			}
			if len(report.Conflicts) > 0 {
				return exit{status: exitRefused, cause: errors.New(explainConflicts(report))}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&back, "back", false, "return the logs and done periods that an old client moved into the namespace")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "list what would happen, and change nothing")
	return cmd
}

func migrationConflicts(r migrate.Report) string {
	return fmt.Sprintf("the root and the namespace hold different bytes under %s: remove whichever is stale with rm, then run migrate",
		text.Some(r.Conflicts))
}

func returnConflicts(r migrate.Report) string {
	return fmt.Sprintf("the root and the namespace clash at %s, so nothing of such a log was moved.\n"+
		"It was written in both places, or the root's copy has been compacted too far to compare them. "+
		"Either may hold entries that the other lacks: docs/swamp.md says how to read each, and to remove one.", text.Some(r.Conflicts))
}

func (a *app) enableV3() *cobra.Command {
	return &cobra.Command{
		Use:   "enable-v3",
		Short: "Opt the datastore in to format 3, for good",
		Long: `Mark the datastore as format 3. This cannot be undone, and pull and push refuse
it from then on. Running it again succeeds.

It refuses, with exit status 4, a datastore that has another marker, a file index,
or root records that are not datastore-wide. Stop format-2 clients first.`,
		Example: `  bucketplane --datastore s3://acme/v3 enable-v3`,
		Args:    arguments(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			if err := migrate.EnableV3(ctx, a.datastore.Provider(), a.datastore, migrate.V3Options{}); err != nil {
				return exitIf(err, controlplane.ErrConflict, exitRefused)
			}
			confirm(a.datastore.Location() + " is format 3.")
			return a.print(enableV3Result{marker.V3})
		}),
	}
}

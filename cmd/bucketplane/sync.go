package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
)

type syncResult struct {
	DryRun    bool      `json:"dryRun"`
	Copied    []string  `json:"copied"`
	Deleted   []string  `json:"deleted"`
	Conflicts []string  `json:"conflicts"`
	Warnings  []problem `json:"warnings"`
	Failures  []problem `json:"failures"`
	Bytes     int64     `json:"bytes"`
	Migration migration `json:"migration"`
}

type problem struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

// direction is what tells a pull from a push.
type direction struct {
	run          func(*cachesync.Service, context.Context, cachesync.Options) (cachesync.Result, error)
	copy, copied string // its verb
	winner       string // under --force
}

const syncRules = `

A file that changed on one side is carried over, and so is a deletion. One that
changed on both is left alone, the rest goes on, and the exit status is 4.
What was last synced is kept in DIR/.bucketplane/. It is safe to interrupt.`

func (a *app) pull() *cobra.Command {
	return a.sync(direction{(*cachesync.Service).Pull, "download", "Downloaded", "the bucket's"}, &cobra.Command{
		Use:   "pull [--dry-run] [--force] DIR",
		Short: "Bring the datastore's changes into a directory",
		Long:  "Bring the changes to a namespace's files into DIR. It never writes to the bucket." + syncRules,
		Example: `  bucketplane --namespace infra pull ./cache
  bucketplane --namespace infra pull --dry-run ./cache`,
	})
}

func (a *app) push() *cobra.Command {
	return a.sync(direction{(*cachesync.Service).Push, "upload", "Uploaded", "the directory's"}, &cobra.Command{
		Use:   "push [--dry-run] [--force] DIR",
		Short: "Send a directory's changes to the datastore",
		Long: `Send DIR's changes to a namespace. The first push into a namespace that was
upgraded from a solo datastore also does what "migrate" does.` + syncRules,
		Example: `  bucketplane --namespace infra push ./cache
  bucketplane lease run -- bucketplane --namespace infra push ./cache`,
	})
}

func (a *app) sync(d direction, cmd *cobra.Command) *cobra.Command {
	var o cachesync.Options
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "list what would happen, and change nothing")
	cmd.Flags().BoolVar(&o.Force, "force", false, "settle conflicts with "+d.winner+" version")
	cmd.Args = arguments(1, 1)
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		if strings.TrimSpace(args[0]) == "" {
			return mistake(errors.New("DIR is empty"))
		}
		config := cachesync.Config{Dir: args[0], Namespace: a.namespace}
		var bar progressBar
		if canDraw() && !o.DryRun {
			config.Progress = bar.show
		}
		service, err := cachesync.New(a.datastore, config)
		if err != nil {
			return mistake(err)
		}
		result, err := d.run(service, ctx, o)
		bar.erase()

		printing := a.report(d, o, result)
		if err == nil || len(result.Copied)+len(result.Deleted) > 0 {
			confirm(d.summary(o, result))
		}
		switch {
		case ctx.Err() != nil || len(result.Failures) > 0:
		case len(result.Conflicts) > 0 && errors.Is(err, controlplane.ErrConflict):
			return exit{status: exitRefused, cause: fmt.Errorf("%w\nHere, --force would keep %s version", err, d.winner)}
		case layout.IsReserved(a.namespace) && errors.Is(err, controlplane.ErrInvalidKey):
			return mistake(err)
		}
		return cmp.Or(err, printing)
	})
	return cmd
}

// report names every path that needs care on stderr, and prints the result.
func (a *app) report(d direction, o cachesync.Options, r cachesync.Result) error {
	result := syncResult{
		DryRun: o.DryRun, Copied: array(r.Copied), Deleted: array(r.Deleted), Conflicts: array(r.Conflicts),
		Warnings: sayProblems("warning", r.Warnings), Failures: sayProblems("failed", r.Failures),
		Bytes: r.Bytes, Migration: migrationOf(r.Migration),
	}
	for _, path := range r.Conflicts {
		say("conflict: " + text.Printable(path))
	}
	if len(r.Migration.Conflicts) > 0 {
		say("warning: " + migrationConflicts(r.Migration))
	}
	if !o.DryRun {
		return a.print(result)
	}
	return a.print(result, slices.Concat(labelled("move", r.Migration.Moved), labelled(d.copy, r.Copied),
		labelled("delete", r.Deleted), labelled("conflict", r.Conflicts))...)
}

func sayProblems(label string, found []cachesync.Problem) []problem {
	problems := []problem{}
	for _, p := range found {
		say(fmt.Sprintf("%s: %s: %v", label, text.Printable(p.Path), p.Err))
		problems = append(problems, problem{p.Path, p.Err.Error()})
	}
	return problems
}

func (d direction) summary(o cachesync.Options, r cachesync.Result) string {
	copied, deleted, moved := d.copied, "deleted", "moved"
	if o.DryRun {
		copied, deleted, moved = "Would "+d.copy, "delete", "move"
	}
	if len(r.Copied)+len(r.Deleted)+len(r.Migration.Moved) == 0 {
		return "Nothing to " + d.copy + "."
	}
	parts := []string{fmt.Sprintf("%s %s (%s)", copied, count(len(r.Copied), "file"), size(r.Bytes))}
	if len(r.Deleted) > 0 {
		parts = append(parts, deleted+" "+count(len(r.Deleted), "file"))
	}
	if len(r.Migration.Moved) > 0 {
		parts = append(parts, moved+" "+count(len(r.Migration.Moved), "root record")+" into the namespace")
	}
	return strings.Join(parts, ", ") + "."
}

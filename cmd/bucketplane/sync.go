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

// direction is what tells a pull, a push and a restore apart in messages.
type direction struct {
	copy, copied string // its verb
	winner       string // under --force, if it has that flag
}

// syncCall is one call of a service, with the command's flags.
type syncCall struct {
	direction
	dryRun, noTrash bool
	run             func(context.Context, *cachesync.Service) (cachesync.Result, error)
}

const syncRules = `

A file that changed on one side is carried over, and so is a deletion. One that
changed on both is left alone, the rest goes on, and the exit status is 4.
What was last synced is kept in DIR/.bucketplane/. It is safe to interrupt.`

func (a *app) pull() *cobra.Command {
	call := &syncCall{direction: direction{"download", "Downloaded", "the bucket's"}}
	cmd := &cobra.Command{
		Use:   "pull [--dry-run] [--force] [--no-trash] DIR",
		Short: "Bring the datastore's changes into a directory",
		Long: `Bring the changes to a namespace's files into DIR. It never writes to the bucket.
What it deletes or replaces stays in DIR/.bucketplane/trash/ for 7 days.` + syncRules,
		Example: `  bucketplane --namespace infra pull ./cache
  bucketplane --namespace infra pull --dry-run ./cache`,
	}
	call.addTrashFlag(cmd)
	return a.pullOrPush(cmd, call, (*cachesync.Service).Pull)
}

func (a *app) push() *cobra.Command {
	return a.pullOrPush(&cobra.Command{
		Use:   "push [--dry-run] [--force] DIR",
		Short: "Send a directory's changes to the datastore",
		Long: `Send DIR's changes to a namespace. The first push into a namespace that was
upgraded from a solo datastore also does what "migrate" does.` + syncRules,
		Example: `  bucketplane --namespace infra push ./cache
  bucketplane lease run -- bucketplane --namespace infra push ./cache`,
	}, &syncCall{direction: direction{"upload", "Uploaded", "the directory's"}}, (*cachesync.Service).Push)
}

func (call *syncCall) addTrashFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&call.noTrash, "no-trash", false, "keep no copy of what is deleted or replaced")
}

func (call *syncCall) addDryRunFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&call.dryRun, "dry-run", false, "list what would happen, and change nothing")
}

func (a *app) pullOrPush(cmd *cobra.Command, call *syncCall, method func(*cachesync.Service, context.Context, cachesync.Options) (cachesync.Result, error)) *cobra.Command {
	call.addDryRunFlag(cmd)
	force := cmd.Flags().Bool("force", false, "settle conflicts with "+call.winner+" version")
	call.run = func(ctx context.Context, s *cachesync.Service) (cachesync.Result, error) {
		return method(s, ctx, cachesync.Options{DryRun: call.dryRun, Force: *force})
	}
	cmd.Args = arguments(1, 1)
	cmd.RunE = a.action(func(ctx context.Context, args []string) error { return a.runSync(ctx, call, args[0]) })
	return cmd
}

func (a *app) runSync(ctx context.Context, call *syncCall, dir string) error {
	if strings.TrimSpace(dir) == "" {
		return mistake(errors.New("DIR is empty"))
	}
	config := cachesync.Config{Dir: dir, Namespace: a.namespace, NoTrash: call.noTrash}
	var bar progressBar
	if canDraw() && !call.dryRun {
		config.Progress = bar.show
	}
	service, err := cachesync.New(a.datastore, config)
	if err != nil {
		return mistake(err)
	}
	result, err := call.run(ctx, service)
	bar.erase()
	if _, ok := errors.AsType[exit](err); ok {
		return err
	}

	printing := a.reportSync(call, result)
	if err == nil || len(result.Copied)+len(result.Deleted) > 0 {
		confirm(call.summary(result))
	}
	switch {
	case ctx.Err() != nil || len(result.Failures) > 0:
	case len(result.Conflicts) > 0 && errors.Is(err, controlplane.ErrConflict):
		if call.winner != "" {
			err = fmt.Errorf("%w\nHere, --force would keep %s version", err, call.winner)
		}
		return exit{status: exitRefused, cause: err}
	case layout.IsReserved(a.namespace) && errors.Is(err, controlplane.ErrInvalidKey):
		return mistake(err)
	}
	return cmp.Or(err, printing)
}

// reportSync names every path that needs care on stderr, and prints the result.
func (a *app) reportSync(call *syncCall, r cachesync.Result) error {
	result := syncResult{
		DryRun: call.dryRun, Copied: array(r.Copied), Deleted: array(r.Deleted), Conflicts: array(r.Conflicts),
		Warnings: sayProblems("warning", r.Warnings), Failures: sayProblems("failed", r.Failures),
		Bytes: r.Bytes, Migration: migrationOf(r.Migration),
	}
	for _, path := range r.Conflicts {
		say("conflict: " + text.Printable(path))
	}
	if len(r.Migration.Conflicts) > 0 {
		say("warning: " + migrationConflicts(r.Migration))
	}
	if !call.dryRun {
		return a.print(result)
	}
	return a.print(result, slices.Concat(labelled("move", r.Migration.Moved), labelled(call.copy, r.Copied),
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

func (call *syncCall) summary(r cachesync.Result) string {
	copied, deleted, moved := call.copied, "deleted", "moved"
	if call.dryRun {
		copied, deleted, moved = "Would "+call.copy, "delete", "move"
	}
	if len(r.Copied)+len(r.Deleted)+len(r.Migration.Moved) == 0 {
		return "Nothing to " + call.copy + "."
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

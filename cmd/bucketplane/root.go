package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/version"
)

const (
	datastoreVariable = "BUCKETPLANE_DATASTORE"
	fenceVariable     = "BUCKETPLANE_FENCE"
)

// app holds what all commands share.
type app struct {
	url       string
	namespace string
	leaseName string
	json      bool
	verbose   bool
	// unknownStatus is the exit status for a write that may have landed, or 0 if none was given.
	unknownStatus int

	started   bool                    // cobra has accepted the command line
	datastore *controlplane.Datastore // open while an action runs
}

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "bucketplane",
		Short: "Records, file sync and a fenced writer lease in a shared bucket",
		Long: `Records, file sync and a fenced writer lease in a shared bucket.

Name the datastore with --datastore or ` + datastoreVariable + `:
  s3://bucket/prefix?region=&endpoint=&forcePathStyle=&sse=&kmsKeyId=
  gs://bucket/prefix?endpoint=
  /dir  ./dir  file:///dir      (a directory needs no set-up)
Credentials come from each cloud's default chain.

Exit status: 0 done; 1 failed; 2 wrong usage; 3 no such record; 4 refused
because it exists, is held, conflicts or would delete too much; 5 lease lost,
or fenced; 128+n signal n.`,
		Example: `  bucketplane --datastore ./demo-datastore lease run -- printenv BUCKETPLANE_FENCE
  bucketplane --datastore s3://acme/prod doctor
  bucketplane --datastore gs://acme/prod --namespace infra push ./cache`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("bucketplane {{.Version}}\n")
	root.SetFlagErrorFunc(explainDuration)
	flags := root.PersistentFlags()
	flags.StringVar(&a.url, "datastore", "", "the datastore's `URL` or directory (default $"+datastoreVariable+")")
	flags.StringVar(&a.namespace, "namespace", "", "the `name` of the namespace for records and files (default: the root)")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVar(&a.verbose, "verbose", false, "say on stderr what is happening, retries and waits included")
	flags.IntVar(&a.unknownStatus, "unknown-exit-code", 0, "the exit status `N` if a write failed and may have landed all the same (default 1)")

	addGroup(root, "One writer at a time:", a.db(), a.lease(), a.log())
	addGroup(root, "Files:", a.sync(), a.pull(), a.push(), a.status(), a.restore(), a.repair())
	addGroup(root, "Records:", a.get(), a.put(), a.rm(), a.ls(), a.namespaces())
	addGroup(root, "Checks and help:", a.doctor())
	root.SetHelpCommandGroupID("Checks and help:")
	root.SetCompletionCommandGroupID("Checks and help:")
	addGroup(root, "Migrations, only for a bucket that is shared with swamp:", a.migrate(), a.enableV3())
	root.InitDefaultCompletionCmd()
	requireSubcommands(root)
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "help" {
			cmd.Args = helpTopic
		}
	}
	return root
}

// explainDuration replaces the parser's error for a duration, which does not name the units.
func explainDuration(_ *cobra.Command, err error) error {
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok || invalid.GetFlag().Value.Type() != "duration" {
		return err
	}
	return fmt.Errorf("--%s is %q, and must be a duration such as 90s, 10m or 1h30m; write a day as 24h", invalid.GetFlag().Name, invalid.GetValue())
}

// addGroup adds commands that the help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// requireSubcommands makes a missing or unknown subcommand a mistake, where cobra
// would print the help and succeed.
func requireSubcommands(cmd *cobra.Command) {
	if !cmd.HasSubCommands() {
		return
	}
	cmd.Args = cobra.ArbitraryArgs
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			fmt.Fprint(os.Stderr, cmd.UsageString())
			return errors.New("a command is required")
		}
		return unknownCommand(cmd, args[0])
	}
	for _, sub := range cmd.Commands() {
		requireSubcommands(sub)
	}
}

func unknownCommand(parent *cobra.Command, name string) error {
	if near := parent.SuggestionsFor(name); len(near) > 0 {
		return fmt.Errorf("unknown command %q (did you mean %s?)", name, strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q", name)
}

func helpTopic(cmd *cobra.Command, args []string) error {
	parent, rest, err := cmd.Root().Find(args)
	if err == nil && len(rest) > 0 {
		return unknownCommand(parent, rest[0])
	}
	return err
}

// arguments accepts from least to most arguments, and shows the right form otherwise.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		form := cmd.Parent().CommandPath() + " " + cmd.Use
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", form)
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q: %s", args[most], form)
		}
		return nil
	}
}

// action returns a command's RunE, which checks the shared flags and opens the
// datastore first. A flag that is given empty is a mistake and not a default,
// since it is most likely an unset variable.
func (a *app) action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		a.started = true
		if cmd.Flags().Changed("unknown-exit-code") && (a.unknownStatus < 1 || a.unknownStatus > 255) {
			return mistake(fmt.Errorf("--unknown-exit-code is %d, and must be from 1 to 255", a.unknownStatus))
		}
		if cmd.Flags().Changed("namespace") {
			if err := layout.CheckNamespace(a.namespace); err != nil {
				return mistake(err)
			}
		}
		if cmd.Flags().Changed("name") {
			if err := layout.CheckName("lease's name", a.leaseName); err != nil {
				return mistake(err)
			}
		}
		if !cmd.Flags().Changed("datastore") {
			if a.url = os.Getenv(datastoreVariable); a.url == "" {
				return mistake(errors.New("no datastore: pass --datastore, or set " + datastoreVariable +
					", to s3://bucket/prefix, gs://bucket/prefix or ./dir"))
			}
		}
		if a.datastore, err = anystore.Open(cmd.Context(), a.url, controlplane.Options{Logger: a.logger()}); err != nil {
			return mistake(err)
		}
		defer a.datastore.Close()
		return run(cmd.Context(), args)
	}
}

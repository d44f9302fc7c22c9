package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/probe"
)

type getResult struct {
	Key      string `json:"key"`
	Encoding string `json:"encoding"`
	Data     string `json:"data"`
}

type putResult struct {
	Key    string `json:"key"`
	Stored bool   `json:"stored"`
}

type rmResult struct {
	Key string `json:"key"`
}

type lsResult struct {
	Keys []string `json:"keys"`
}

// onRecords is action for a command on the records of the root or of --namespace.
func (a *app) onRecords(run func(context.Context, *controlplane.Store, []string) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, args []string) (err error) {
		store := a.datastore.Root()
		if a.namespace != "" {
			store, err = a.datastore.Namespace(a.namespace)
		}
		if err == nil {
			err = run(ctx, store, args)
		}
		return exitIf(err, controlplane.ErrInvalidKey, exitUsage)
	})
}

func (a *app) get() *cobra.Command {
	return &cobra.Command{
		Use:   "get KEY",
		Short: "Print a record",
		Long:  "Print a record's bytes exactly as they are stored. A missing record is exit status 3.",
		Example: `  bucketplane get datastore-format
  bucketplane --namespace infra get jobs/nightly > nightly.json`,
		Args: arguments(1, 1),
		RunE: a.onRecords(func(ctx context.Context, store *controlplane.Store, args []string) error {
			data, err := store.Get(ctx, args[0])
			switch {
			case err != nil:
				return exitIf(err, controlplane.ErrNotFound, exitNotFound)
			case !a.json:
				_, err = os.Stdout.Write(data)
				return err
			}
			encoding, encoded := encodeBytes(data)
			return a.print(getResult{args[0], encoding, encoded})
		}),
	}
}

func (a *app) put() *cobra.Command {
	var ifAbsent, force bool
	cmd := &cobra.Command{
		Use:   "put [--if-absent] KEY [FILE]",
		Short: "Store a record",
		Long: `Store FILE as a record, of 8 MiB at most. Without FILE, or with -, read stdin.

A record at the root can be adopted by a namespace that was upgraded from a solo
datastore, unless it is datastore-wide: writer/..., lineage/... or datastore-format.`,
		Example: `  echo ready | bucketplane put jobs/nightly
  bucketplane put --if-absent jobs/nightly nightly.json`,
		Args: arguments(1, 2),
		RunE: a.onRecords(func(ctx context.Context, store *controlplane.Store, args []string) error {
			key := args[0]
			if err := a.checkPut(key, force); err != nil {
				return mistake(err)
			}
			data, err := readInput(ctx, args[1:])
			if err != nil {
				return err
			}
			stored := true
			if ifAbsent {
				stored, err = probe.PutIfAbsent(ctx, store, key, data)
			} else {
				err = store.Put(ctx, key, data)
			}
			if err != nil {
				return err
			}
			if err := a.print(putResult{key, stored}); err != nil || stored {
				return err
			}
			return exit{status: exitRefused, cause: fmt.Errorf("the record %q exists already, and is unchanged", key)}
		}),
	}
	cmd.Flags().BoolVar(&ifAbsent, "if-absent", false, "store it only if KEY holds no record; otherwise exit with 4")
	cmd.Flags().BoolVar(&force, "force", false, "allow a datastore-wide KEY")
	return cmd
}

// checkPut finds mistakes before anyone has typed the record in.
func (a *app) checkPut(key string, force bool) error {
	if err := layout.CheckKey(key, 0); err != nil {
		return fmt.Errorf("put %q: %w", key, err)
	}
	if a.namespace != "" && controlplane.IsDatastoreWide(key) {
		return fmt.Errorf("%q is datastore-wide, so it belongs at the root: leave out --namespace", key)
	}
	return checkForced(key, force)
}

func checkForced(key string, force bool) error {
	if controlplane.IsDatastoreWide(key) && !force {
		return fmt.Errorf("%q is datastore-wide, and changing it by hand can let two writers in: pass --force if you mean it", key)
	}
	return nil
}

func (a *app) rm() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "rm KEY",
		Short: "Delete a record",
		Long: `Delete a record. Deleting a missing one succeeds.

To free a stuck lease use "lease release": deleting its records can grant a fence twice.`,
		Example: `  bucketplane rm jobs/nightly`,
		Args:    arguments(1, 1),
		RunE: a.onRecords(func(ctx context.Context, store *controlplane.Store, args []string) error {
			if err := checkForced(args[0], force); err != nil {
				return mistake(err)
			}
			if err := store.Delete(ctx, args[0]); err != nil {
				return err
			}
			return a.print(rmResult{args[0]})
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "allow a datastore-wide KEY")
	return cmd
}

func (a *app) ls() *cobra.Command {
	return &cobra.Command{
		Use:   "ls [PREFIX]",
		Short: "List records",
		Long:  "List the keys that start with PREFIX, a plain string, sorted and one on each line.",
		Example: `  bucketplane ls writer/
  bucketplane --namespace infra ls --json`,
		Args: arguments(0, 1),
		RunE: a.onRecords(func(ctx context.Context, store *controlplane.Store, args []string) error {
			keys, err := store.List(ctx, append(args, "")[0])
			if err != nil {
				return err
			}
			return a.print(lsResult{array(keys)}, keys...)
		}),
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

type dbFileResult struct {
	File string `json:"file"`
}

func (a *app) dbImport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import NAME FILE",
		Short: "Make an ordinary SQLite file a new database",
		Long: `Copy FILE, with what its -wal file holds, into a database that is new or empty, all or
nothing. FILE is checked first, and is not changed. If the database has tables, or its
lease stays held, the exit status is 4.`,
		Example: `  bucketplane db import shop shop.db`,
		Args:    arguments(2, 2),
	}
	wait := addWaitFlag(cmd)
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		name, path := args[0], args[1]
		if _, err := os.Stat(path); err != nil { // before a lease is taken under what may be the file's name
			return err
		}
		err := a.writeDatabase(ctx, name, *wait, func(db *sqlitedb.DB) error {
			return exitIf(db.Import(ctx, path), controlplane.ErrConflict, exitRefused)
		})
		if err != nil {
			return err
		}
		confirm("Imported " + path + ".")
		return afterTheWork(a.print(dbFileResult{path}))
	})
	return cmd
}

func (a *app) dbExport() *cobra.Command {
	return &cobra.Command{
		Use:   "export NAME FILE",
		Short: "Save a database as an ordinary SQLite file",
		Long: `Write the database to FILE, which appears whole or not at all, and which only its owner
may read. It works beside a service that has the database open. If FILE exists, it is
left alone, and the exit status is 4.`,
		Example: `  bucketplane db export shop backup.db`,
		Args:    arguments(2, 2),
		RunE: a.action(func(ctx context.Context, args []string) error {
			name, path := args[0], args[1]
			if path == "" || path == "-" {
				return mistake(errors.New("db export needs the name of a file"))
			}
			if err := requireNoDatabaseAt(path); err != nil {
				return err
			}
			err := writeWhole(path, func(file *os.File) error {
				return a.readDatabase(ctx, name, func(db *sqlitedb.DB) error { return db.Export(ctx, file) })
			})
			if err != nil {
				return err
			}
			confirm("Exported to " + path + ".")
			return a.print(dbFileResult{path})
		}),
	}
}

// requireNoDatabaseAt also refuses the side files of an earlier one, which SQLite would apply to the new.
func requireNoDatabaseAt(path string) error {
	for _, suffix := range []string{"", "-wal", "-journal"} {
		if _, err := os.Lstat(path + suffix); err == nil {
			return exit{status: exitRefused, cause: fmt.Errorf("%q exists already: remove it, or export under another name", path+suffix)}
		}
	}
	return nil
}

// writeWhole gives a database's file its name only once it is complete and on the disk.
func writeWhole(path string, write func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".bucketplane-export-*")
	if err != nil {
		return fmt.Errorf("write %q: %w", path, err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := requireNoDatabaseAt(path); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

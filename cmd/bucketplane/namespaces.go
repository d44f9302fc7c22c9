package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/internal/folders"
)

type namespacesResult struct {
	Namespaces []string `json:"namespaces"`
}

func (a *app) namespaces() *cobra.Command {
	return &cobra.Command{
		Use:     "namespaces",
		Short:   "List the namespaces",
		Long:    "List the namespaces that hold synced files or records, or that swamp has registered.",
		Example: `  bucketplane namespaces`,
		Args:    arguments(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			all, err := folders.All(ctx, a.datastore.Objects())
			if err != nil {
				return err
			}
			var names []string
			for _, folder := range all[1:] {
				found, err := a.isNamespace(ctx, folder)
				if err != nil {
					return err
				}
				if found {
					names = append(names, folder.Name)
				}
			}
			if len(names) == 0 {
				confirm("There are no namespaces.")
			}
			return a.print(namespacesResult{array(names)}, names...)
		}),
	}
}

// isNamespace tells a namespace from a folder of the root's own files.
func (a *app) isNamespace(ctx context.Context, folder folders.Folder) (bool, error) {
	if folder.Legacy || folder.Sharded || folder.Registered {
		return true, nil
	}
	store, err := a.datastore.Namespace(folder.Name)
	if err != nil {
		return false, err
	}
	records, err := store.List(ctx, "")
	return len(records) > 0, err
}

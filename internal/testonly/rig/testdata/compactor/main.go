// Compactor is built against the second release, whose command cannot compact a log.
//
//	compactor URL LOG THROUGH STATE
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"strconv"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
)

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url, name, through, state string) error {
	index, err := strconv.ParseInt(through, 10, 64)
	if err != nil {
		return err
	}
	datastore, err := anystore.Open(ctx, url, controlplane.Options{})
	if err != nil {
		return err
	}
	defer datastore.Close()
	l, err := commitlog.New(datastore.Provider(), name, commitlog.Options{})
	if err != nil {
		return err
	}
	fence, err := l.Floor(ctx)
	if err != nil {
		return err
	}
	w, err := l.Open(ctx, fence)
	if err != nil {
		return err
	}
	return errors.Join(w.Compact(ctx, index, []byte(state)), w.Close(ctx))
}

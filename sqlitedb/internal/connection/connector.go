// Package connection wraps SQLite's driver for database/sql, so that each statement runs on the
// right state of a replicated file, and returns only once what it saw and did is committed.
package connection

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"

	sqlite "github.com/ncruces/go-sqlite3/driver"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/source"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/state"
)

// Connector makes the connections to one database.
type Connector struct {
	Node     *replica.Node
	Machine  *state.Machine
	Pipeline *state.Pipeline
	NewDisk  pages.NewDisk
	// ReadOnly says that the node never leads.
	ReadOnly bool
	// Stale makes connections that only read, from this host's copy as it is.
	Stale bool
}

// Driver returns one that opens nothing, since a database has no name to open it by.
func (c Connector) Driver() driver.Driver { return noDriver{} }

type noDriver struct{}

func (noDriver) Open(string) (driver.Conn, error) {
	return nil, errors.New("a replicated database is opened with sqlitedb.Open")
}

// Connect makes no request.
func (c Connector) Connect(ctx context.Context) (driver.Conn, error) {
	s := &session{Connector: c, fileSystemName: "bucketplane-" + rand.Text()}
	s.file = &databaseFile{privateFile: privateFile{failure: &s.cause}}
	vfs.Register(s.fileSystemName, fileSystem{database: s.file, newDisk: c.NewDisk})
	err := s.viewCommitted(ctx, c.Node.ReadStale)
	if err == nil {
		err = s.open(ctx)
		s.releaseView()
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return &Conn{session: s}, nil
}

func (s *session) open(ctx context.Context) error {
	address := "file:" + databaseName + "?vfs=" + s.fileSystemName
	if s.Stale {
		address += "&mode=ro"
	}
	connector, err := (&sqlite.SQLite{}).OpenConnector(address)
	if err != nil {
		return err
	}
	inner, err := connector.Connect(ctx)
	if err != nil {
		return err
	}
	s.inner = inner.(sqlite.Conn)
	return errors.Join(source.RegisterModules(s.inner.Raw()), s.inner.Raw().SetAuthorizer(s.authorize))
}

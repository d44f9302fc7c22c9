// Package sqlitedb is a SQLite database for hosts that share only a bucket. A commit returns
// only once it is in the bucket, behind a lease's fence, so two hosts can never both write, and a
// host that dies loses no commit. You get a plain [database/sql.DB].
//
// # What is not promised
//
//   - Quick commits. Each takes a write to the bucket, which concurrent ones share.
//   - A database larger than one host's disk: every host holds all of it.
//   - Writes on more than one host. The others get a [*replica.NotLeaderError].
//   - That the rows and errors inside a write transaction are true, unless its commit returns nil.
//
// # How it works
//
// The database's file is the machine of a [replica.Node]. A write transaction runs on the leader,
// and the pages that it has changed become a command. So random(), triggers and changes of schema
// need no care. SQLite is github.com/ncruces/go-sqlite3, which needs no cgo. docs/sqlite.md has more.
package sqlitedb

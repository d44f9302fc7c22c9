// Package layout names the places in a datastore, and holds the rules for keys
// and namespaces. docs/formats.md describes the same things for readers.
package layout

import "time"

// Names under the datastore's prefix, or under a namespace's folder.
const (
	Control      = "_control"
	IndexFolder  = "_index/"
	Meta         = IndexFolder + "_meta.json"
	LegacyIndex  = ".datastore-index.json"
	Registration = ".namespace.json"
	SyncLock     = ".datastore.lock"
)

// Keys of the datastore-wide records, under the root's Control.
const (
	Writer  = "writer/"
	Lineage = "lineage/"
	Marker  = "datastore-format"
	Probe   = Writer + "create-only-probe"
	// Own holds the records that only bucketplane knows. swamp ignores this folder.
	Own      = Lineage + "bucketplane/"
	AgeCheck = Own + "age-check"
	Logs     = Own + "logs/"
	Leases   = Own + "leases/"
	Done     = Own + "done/"
)

// Size limits, in bytes.
const (
	MaxKey    = 1024
	MaxRecord = 8 << 20
	MaxObject = 1 << 40
	// MaxSingleWrite is the most that a service takes in one request.
	MaxSingleWrite = 5 << 30
)

// Base returns the folder of a namespace's files. The solo namespace is "".
func Base(namespace string) string {
	if namespace == "" {
		return ""
	}
	return namespace + "/"
}

// Timestamp spells a time as every stored record does.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// Package capability is how a datastore provider says what it is safe for.
//
// A capability is a statement about behaviour that no method set can show. A
// provider earns one by passing package conformance, then declares it.
package capability

import (
	"fmt"
	"strings"
)

// Set is a provider's declaration. The zero value declares nothing. Name the
// fields in a literal: more may be added.
type Set struct {
	// DatastoreWideLease declares that the provider's control-plane store is at
	// the datastore's root whatever namespace is in use, and that its sync
	// service never moves or copies the datastore-wide records.
	DatastoreWideLease bool
}

// Require returns nil if s declares all that need does, and otherwise a
// [*MissingError]. datastoreType names the provider in the message.
func (s Set) Require(need Set, datastoreType string) error {
	var missing []string
	if need.DatastoreWideLease && !s.DatastoreWideLease {
		missing = append(missing, "datastoreWideLease")
	}
	if missing == nil {
		return nil
	}
	return &MissingError{DatastoreType: datastoreType, Missing: missing}
}

// MissingError reports that a provider does not declare what its caller needs.
type MissingError struct {
	// DatastoreType is the provider's type, such as "s3".
	DatastoreType string
	// Missing names the capabilities, such as "datastoreWideLease".
	Missing []string
}

// Error names the datastore type and the capabilities, and says what to do.
func (e *MissingError) Error() string {
	return fmt.Sprintf("datastore type %q does not declare %s: update the provider to a version that does (its author declares it after passing package conformance)",
		e.DatastoreType, strings.Join(e.Missing, ", "))
}

package capability_test

import (
	"fmt"

	"github.com/bucketplane/bucketplane/capability"
)

func ExampleSet_Require() {
	need := capability.Set{DatastoreWideLease: true}
	fmt.Println(capability.Set{DatastoreWideLease: true}.Require(need, "s3"))
	fmt.Println(capability.Set{}.Require(need, "ftp"))
	// Output:
	// <nil>
	// datastore type "ftp" does not declare datastoreWideLease: update the provider to a version that does (its author declares it after passing package conformance)
}

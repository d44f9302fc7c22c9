// This file is added to the example in the story's build, so that a short story has many
// snapshots, some of them in parts.
package main

import "github.com/bucketplane/bucketplane/internal/layout"

func init() {
	layout.UsualLogSizes.WholeSnapshot = 4 << 10
	layout.UsualLogSizes.Part = 32 << 10
}

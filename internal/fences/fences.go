// Package fences says when a lease is about to run out of fences, and what to do about it.
package fences

import "github.com/bucketplane/bucketplane/internal/layout"

// NearTheEnd reports whether a fence is within a million of the largest. Counting never gets
// there, so such a fence comes from a mistake.
func NearTheEnd(fence int64) bool { return fence >= layout.MaxFence-1_000_000 }

// Remedy is the advice for a lease, or a floor, that is near the end.
const Remedy = "Such a number is usually a timestamp or a mistyped fence. Fences never go down, so if it has been stored, " +
	"stop every writer, reset the resource's fence or start a log under a new name, and take a lease under a new name (--name, or Options.Name)."

package rig

import (
	"math/rand/v2"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/inprocess"
	"github.com/bucketplane/bucketplane/internal/private"
)

// WithParts makes d treat an object of over twice that many bytes as large: it is uploaded in
// parts of that size, or of the least that the service takes, and downloaded in ranges of at
// most that size. Call it before d is used. A faultstore handle takes the size from its bucket.
func WithParts(d *controlplane.Datastore, size int64) *controlplane.Datastore {
	*private.Of(d).PartSize() = size
	return d
}

// UnfinishedParts returns how many parts a bucket in memory holds that are no object's.
func UnfinishedParts(bucket *controlplane.Datastore) int {
	memory, _ := private.Of(bucket).Driver()
	return memory.(*inprocess.Memory).UnfinishedParts()
}

// Noise returns that many bytes, always the same, in which no stretch is like another.
func Noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return string(data)
}

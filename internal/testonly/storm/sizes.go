package storm

import (
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// WithLogSizes returns a provider whose logs, and the replicas on them, have other sizes.
func WithLogSizes(p controlplane.Provider, sizes layout.LogSizes) controlplane.Provider {
	return sized{p, sizes}
}

type sized struct {
	controlplane.Provider
	sizes layout.LogSizes
}

func (s sized) LogSizes() layout.LogSizes { return s.sizes }

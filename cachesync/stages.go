package cachesync

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
)

// stages commits the uploads of a long push while it goes on. Peers then see them early, and
// if the push is stopped, the next one need not ask about them.
type stages struct {
	*session
	index *remote.Index

	mu   sync.Mutex
	done []*change // and not yet committed
}

// uploadInStages carries out the uploads. It returns those that are still to be committed,
// together with the earlier changes if no stage has taken them along.
func uploadInStages(ctx context.Context, e *executor, x *remote.Index, earlier, uploads []*change) ([]*change, error) {
	s := &stages{session: e.session, index: x, done: slices.Clone(earlier)}
	uploading, stopUploads := context.WithCancel(ctx)
	defer stopUploads()
	ended, committed := make(chan struct{}), make(chan error)
	go func() {
		err := s.commitUntil(ctx, ended)
		stopUploads()
		committed <- err
	}()

	e.whenDone = s.add
	err := e.carryOutAll(uploading, uploads)
	e.whenDone = nil
	close(ended)
	err = cmp.Or(<-committed, err)
	return s.done, err
}

func (s *stages) add(c *change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done = append(s.done, c)
}

// commitUntil spends a tenth of the time on commits at most, since each rewrites whole shards.
func (s *stages) commitUntil(ctx context.Context, ended <-chan struct{}) error {
	for pause := s.tuning.stagePause; ; {
		select {
		case <-ended:
			return nil
		case <-time.After(pause):
		}
		start := time.Now()
		if err := s.commitStage(ctx); err != nil {
			return err
		}
		pause = max(s.tuning.stagePause, 9*time.Since(start))
	}
}

// commitStage leaves the files of a database for the end, so that they are indexed together.
func (s *stages) commitStage(ctx context.Context) error {
	var stage []*change
	s.mu.Lock()
	stage, s.done = split(s.done, func(c *change) bool { return c.objectKnown && !c.isInDatabase })
	s.mu.Unlock()
	if len(stage) == 0 || s.options.DryRun {
		return nil
	}
	if err := commit(ctx, s.session, s.index, stage); err != nil {
		return err
	}
	for _, c := range stage {
		s.state.Finish(c.Path)
	}
	s.rememberIndex(s.index)
	return s.save()
}

package apply

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// stages commits the uploads of a long push while it goes on. Peers then see them early, and
// if the push is stopped, the next one need not ask about them. A stage takes whole units, so the
// files of a database are indexed together.
type stages struct {
	*run

	mu   sync.Mutex
	sent []*unit // and not yet committed
}

// uploadInStages carries out the uploads. It returns those that are still to be committed,
// together with the earlier units if no stage has taken them along.
func (r *run) uploadInStages(ctx context.Context, earlier, uploads []*unit) ([]*unit, error) {
	s := &stages{run: r, sent: earlier}
	uploading, stopUploads := context.WithCancel(ctx)
	defer stopUploads()
	ended := make(chan struct{})
	committed := make(chan error)
	go func() {
		err := s.commitUntil(ctx, ended)
		stopUploads()
		committed <- err
	}()

	err := r.sideBySide(uploading, uploads, s.upload)
	close(ended)
	err = cmp.Or(<-committed, err)
	return s.sent, err
}

func (s *stages) upload(ctx context.Context, u *unit) error {
	if err := s.sendUnit(ctx, u); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(s.sent, u)
	return nil
}

// commitUntil spends a tenth of the time on commits at most, since each rewrites whole shards.
func (s *stages) commitUntil(ctx context.Context, ended <-chan struct{}) error {
	for pause := s.StagePause; ; {
		select {
		case <-ended:
			return nil
		case <-time.After(pause):
		}
		start := time.Now()
		if err := s.commitStage(ctx); err != nil {
			return err
		}
		pause = max(s.StagePause, 9*time.Since(start))
	}
}

func (s *stages) commitStage(ctx context.Context) error {
	s.mu.Lock()
	stage := slices.DeleteFunc(jobsOf(s.sent), func(j *job) bool { return !j.isSettled() })
	s.sent = nil
	s.mu.Unlock()
	if len(stage) == 0 {
		return nil
	}
	unlock := s.lockState()
	defer unlock()
	if err := s.commit(ctx, stage); err != nil {
		return err
	}
	for _, j := range stage {
		s.State.Finish(j.Path)
		j.isFinished = true
	}
	s.rememberIndex(s.seen.Index)
	return s.Save()
}

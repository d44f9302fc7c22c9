package session

import (
	"context"

	"github.com/bucketplane/bucketplane/cachesync/internal/apply"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/report"
)

// pushSmallEdits is a watch's [apply.Applier.Meanwhile]. It reports only what it has copied. The
// watch's next sync looks at the same paths again, and tells of any trouble.
func (s *session) pushSmallEdits(ctx context.Context, beside *apply.Applier, isBusy func(path string) bool) (mayHaveWritten bool) {
	edits := s.task.Watch.TakeEdits(isBusy)
	if len(edits.Paths) == 0 {
		return false
	}
	observer := *s.observer
	observer.Tree = beside.Tree
	request := s.request
	request.Goal = plan.Push

	var sent report.Report
	seen, err := observer.ObserveSmallEdits(ctx, request, edits, isBusy)
	if err == nil && len(seen.Snapshot.Changes) > 0 {
		var p plan.Plan
		if p, err = makePlan(ctx, seen, ""); err == nil && len(p.Units) > 0 {
			s.Log.DebugContext(ctx, "sending small edits beside a transfer", "paths", len(p.Units))
			mayHaveWritten = true
			_, err = beside.Apply(ctx, &p, seen, &sent)
			if p.Migrate {
				s.pushed.Update(func(o *report.Outcome) { o.Migration = sent.Outcome().Migration })
			}
		}
	}
	if err != nil {
		s.Log.DebugContext(ctx, "some edits wait for the end of the transfer", "error", err.Error())
	}
	s.pushed.AddCopies(sent.Outcome())
	return mayHaveWritten
}

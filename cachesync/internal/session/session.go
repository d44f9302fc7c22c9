package session

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/apply"
	"github.com/bucketplane/bucketplane/cachesync/internal/observe"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/report"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/internal/flow"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
)

// session is one call, with the directory locked and a state that is true of it.
type session struct {
	*apply.Applier
	observer *observe.Observer
	task     Task
	// request is that of the direction which is under way, but for its goal.
	request plan.Request
	// report is that of the direction which is under way, and pushed that of a sync's push.
	report, pushed *report.Report
}

// inSession waits for the service's turn, and runs work in a session.
func (r *Runner) inSession(ctx context.Context, t Task, rep *report.Report, work func(context.Context, *session) error) error {
	if err := pace.Ended(ctx); err != nil {
		return err
	}
	if !t.forStatus {
		select {
		case r.turn <- struct{}{}:
			defer func() { <-r.turn }()
		case <-ctx.Done():
			return pace.Ended(ctx)
		}
	}
	s, err := r.open(t, rep)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	return work(ctx, s)
}

func (r *Runner) open(t Task, rep *report.Report) (*session, error) {
	s := &session{task: t, report: rep, request: plan.Request{
		Force: t.Force, Limit: t.Limit, Selected: t.Selected, NoTrash: r.NoTrash, ForStatus: t.forStatus, ForWatch: t.Watch != nil,
	}}
	warn := func(path string, err error) { s.report.Warn(path, err) }
	opening := apply.Opening{
		Disk: r.Disk, Dir: r.Dir, Datastore: r.Datastore.Location(), Namespace: r.Namespace,
		MustExist: t.NeedsDir, MostRecentBases: r.MostRecentBases, Warn: warn,
	}
	var watch observe.Watch = observe.NoWatch{}
	switch {
	case t.forStatus:
		opening.Access = state.Unlocked
	case t.DryRun:
		opening.Access = state.ReadOnly
	case t.Watch != nil:
		watch = t.Watch
		opening.Admit = t.Watch.Admit
		opening.Resident = t.Watch.Resident()
	}
	dir, err := apply.Open(opening)
	if err != nil {
		return nil, err
	}
	gated := private.With(r.Datastore, func(t *private.Transfer) { t.Gate = flow.NewGate(r.Ceiling) }) // for this call's requests, and nobody else's
	concurrency := cmp.Or(r.Ceiling, flow.MostRequests)
	bucket := remote.New(remote.Config{Datastore: gated, Namespace: r.Namespace, Concurrency: concurrency, LockTTL: r.LockTTL, Log: r.Log, Warn: warn})
	s.observer = &observe.Observer{
		Root: dir.Root, Tree: dir.Tree, State: dir.State, Bucket: bucket, Watch: watch, Log: r.Log, Namespace: r.Namespace,
		Concurrency: concurrency, Patterns: r.Ignore, Checksum: r.Checksum, DryRun: t.DryRun, RepairPause: r.RepairPause,
	}
	s.Applier = &apply.Applier{
		Directory: dir, Datastore: gated, Log: r.Log, Meter: &apply.Meter{Report: r.Progress},
		Ceiling: r.Ceiling, StagePause: r.StagePause, BatchFrom: r.BatchFrom,
	}
	if t.Watch != nil {
		s.observer.Memory = t.Watch.Memory()
		s.Meanwhile = s.pushSmallEdits
	}
	return s, nil
}

// catchUp has the state take in what a killed pull did, what has become of the directory, and the
// ignore rules.
func (s *session) catchUp(ctx context.Context) error {
	log, wasKilled, err := s.ReadLog()
	if err != nil {
		return err
	}
	s.Correct(plan.Corrections{Pulled: s.observer.Pulled(ctx, log)})

	isOlder := s.State.Directory == "" && s.State.Index != index.KindNone
	place, err := s.observer.Place(ctx)
	if err != nil {
		return err
	}
	settled, unmounted := plan.Settle(place)
	s.correct(settled)
	s.observer.Unmounted = unmounted
	if err := s.Begin(wasKilled || isOlder); err != nil {
		return err
	}
	return s.readRules(nil)
}

// correct applies a plan that has no steps.
func (s *session) correct(p plan.Plan) {
	s.report.Tell(p.Holds...)
	s.Correct(p.Corrections)
}

func (s *session) readRules(deletedByPull []string) error {
	rules, err := s.observer.ReadRules(deletedByPull, s.request.ForWatch)
	if err == nil {
		s.adoptRules(rules)
	}
	return err
}

func (s *session) adoptRules(rules plan.Rules) {
	s.correct(plan.Adopt(s.observer.Adoption(rules, s.request.ForWatch)))
	s.observer.Rules = rules
}

func (s *session) observe(ctx context.Context, goal plan.Goal) (*observe.Observation, error) {
	request := s.request
	request.Goal = goal
	return s.observer.Observe(ctx, request)
}

// makePlan answers the plan's questions, unless one is on the topic to stop at.
func makePlan(ctx context.Context, seen *observe.Observation, stopAt plan.Topic) (plan.Plan, error) {
	const mostQuestions = 10 // each answer adds its facts for good, and there are few kinds
	for range mostQuestions {
		p := plan.Make(&seen.Snapshot)
		if p.Question.Topic == "" || p.Question.Topic == stopAt {
			return p, p.Refusal
		}
		if err := seen.Answer(ctx, p.Question); err != nil {
			return plan.Plan{}, err
		}
	}
	return plan.Plan{}, errors.New("the plan keeps asking for facts, which is a bug: nothing was changed")
}

// carryOut observes, plans and applies one direction.
func (s *session) carryOut(ctx context.Context, goal plan.Goal) (plan.Plan, error) {
	seen, err := s.observe(ctx, goal)
	if err != nil {
		return plan.Plan{}, err
	}
	return s.planAndApply(ctx, seen)
}

func (s *session) planAndApply(ctx context.Context, seen *observe.Observation) (plan.Plan, error) {
	if s.task.Watch != nil && !seen.ScanBegan.IsZero() {
		s.task.Watch.NoteFullScan(seen.Rules.InForce, seen.ScanBegan)
	}
	p, err := makePlan(ctx, seen, "")
	if err == nil && p.HasWork() && seen.IsRecalled() {
		if err := seen.ListAgain(ctx); err != nil {
			return plan.Plan{}, err
		}
		p, err = makePlan(ctx, seen, "")
	}
	s.report.Tell(p.Holds...)
	switch {
	case err != nil:
		return p, err
	case s.task.DryRun:
		return p, s.Rehearse(ctx, &p, seen, s.report)
	}
	givenUp, err := s.Apply(ctx, &p, seen, s.report)
	if err == nil && s.task.Watch != nil {
		seen.RememberStuck(p.Stuck(&seen.Snapshot, givenUp))
	}
	return p, err
}

// pullThenPush refuses before the pull what the push would, while nothing has been changed yet.
func (s *session) pullThenPush(ctx context.Context) error {
	news, err := s.observe(ctx, plan.Pull)
	if err != nil {
		return err
	}
	if len(news.Snapshot.Changes) > 0 && !s.task.forStatus && !s.IsMissing() {
		if err := s.checkPush(ctx, news); err != nil {
			return err
		}
	}
	pull, err := s.planAndApply(ctx, news)
	if err == nil {
		err = s.takeRulesOf(pull)
	}
	if err != nil || s.IsMissing() {
		return err
	}
	if s.task.DryRun {
		pulled := s.report.Outcome()
		s.request.PlannedToPull = paths.SetOf(slices.Concat(pulled.Copied, pulled.Deleted))
	}
	s.turnTo(s.pushed)
	_, err = s.carryOut(ctx, plan.Push)
	return err
}

// checkPush plans a push as far as that goes without a request, and returns its refusal.
func (s *session) checkPush(ctx context.Context, news *observe.Observation) error {
	seen, err := s.observe(ctx, plan.Push)
	if err != nil || !plan.MayRefusePush(&seen.Snapshot) {
		return err
	}
	seen.Snapshot.PlannedToPull = paths.Set{}
	for _, c := range news.Snapshot.Changes {
		seen.Snapshot.PlannedToPull[c.Path] = !c.Entry.Exists()
	}
	_, err = makePlan(ctx, seen, plan.AboutEntries)
	return err
}

// takeRulesOf goes by the rules that a pull has brought, or on a dry run would have.
func (s *session) takeRulesOf(pull plan.Plan) error {
	if !s.task.DryRun {
		return s.readRules(s.report.Outcome().Deleted)
	}
	if pull.NewRules != nil {
		rules := s.observer.Rules
		rules.InForce = *pull.NewRules
		rules.Vanished = false
		s.adoptRules(rules)
	}
	return nil
}

// pushThenPull makes no request if the directory turns out to have nothing new.
func (s *session) pushThenPull(ctx context.Context) (idle bool, err error) {
	pulled := s.report
	s.turnTo(s.pushed)
	push, err := s.carryOut(ctx, plan.Push)
	if idle = len(push.Units)+len(push.Holds) == 0; err != nil || idle {
		return err == nil, err
	}
	s.turnTo(pulled)
	pull, err := s.carryOut(ctx, plan.Pull)
	if err != nil {
		return false, err
	}
	return false, s.takeRulesOf(pull)
}

// turnTo ends one direction of a sync, and begins the other.
func (s *session) turnTo(next *report.Report) {
	s.request.Conflicted = paths.SetOf(s.report.Outcome().Conflicts())
	s.report = next
}

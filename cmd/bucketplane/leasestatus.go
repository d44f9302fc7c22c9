package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/lease"
)

type statusResult struct {
	Fence      int64       `json:"fence"`
	State      lease.State `json:"state"`
	Holder     string      `json:"holder"`
	Hostname   string      `json:"hostname"`
	PID        int         `json:"pid"`
	TTLMs      int64       `json:"ttlMs"`
	AcquiredAt string      `json:"acquiredAt"`

	Name           string `json:"name"`
	Address        string `json:"address"`
	SinceRenewalMs int64  `json:"sinceRenewalMs"`
	Forced         bool   `json:"forced"`

	LastDonePeriod string `json:"lastDonePeriod"`
	LastDoneAt     string `json:"lastDoneAt"`

	line      string
	sinceDone time.Duration
	doneErr   error // why the last success could not be read
}

// describeLease adds the last success of the lease's job to the description of its holder.
func (a *app) describeLease(ctx context.Context, l *lease.Lease, name string, s lease.Status) (statusResult, error) {
	r, err := a.describeHolder(ctx, name, s)
	if err != nil {
		return r, err
	}
	last, found, err := l.LastSuccess(ctx)
	if errors.Is(err, controlplane.ErrAccessDenied) { // Credentials may cover the lease's own folder alone.
		r.doneErr = err
		r.line += "; not allowed to read which periods are done"
		return r, nil
	}
	if found {
		r.LastDonePeriod = last.Period
		r.LastDoneAt = layout.Timestamp(last.DoneAt)
		r.sinceDone = last.Age
		r.line += fmt.Sprintf("; last done for the period %s, at %s", text.Excerpt(last.Period), r.LastDoneAt)
	}
	return r, err
}

// requireDoneWithin is a monitor's check of a job.
func (r statusResult) requireDoneWithin(limit time.Duration) error {
	switch {
	case r.doneErr != nil:
		return r.doneErr
	case r.LastDoneAt == "":
		return exit{status: exitRefused, cause: errors.New("no run with --every has succeeded under this lease")}
	case r.sinceDone > limit:
		return exit{status: exitRefused, cause: fmt.Errorf("no run has succeeded within %s: the last was %s ago", limit, r.sinceDone.Round(time.Second))}
	}
	return nil
}

// describeHolder adds to a status what changes during a hold, and what only its records tell.
func (a *app) describeHolder(ctx context.Context, name string, s lease.Status) (statusResult, error) {
	r := statusResult{Fence: s.Fence, State: s.State, Holder: s.Holder, Hostname: s.Hostname, PID: s.PID, TTLMs: s.TTL.Milliseconds(),
		Name: name, Address: s.Address, line: fmt.Sprintf("%s: %s", s.State, describe(s))}
	if !s.AcquiredAt.IsZero() {
		r.AcquiredAt = layout.Timestamp(s.AcquiredAt)
	}
	// first returns the first of a fence's records that is there, or an empty one.
	first := func(kinds ...layout.LeaseRecord) (controlplane.Record, error) {
		for _, kind := range kinds {
			record, err := a.datastore.Root().Read(ctx, layout.LeaseNamed(name).Key(kind, s.Fence))
			if !errors.Is(err, controlplane.ErrNotFound) && !errors.Is(err, controlplane.ErrTooLarge) {
				return record, err
			}
		}
		return controlplane.Record{}, nil
	}
	switch s.State {
	case lease.Free:
		r.line = "free: the lease has no records"
		return r, nil
	case lease.Released:
		record, err := first(layout.Released)
		var mark struct{ By string }
		if r.Forced = json.Unmarshal(record.Data, &mark) == nil && mark.By == "force"; r.Forced {
			r.line += "; released by force"
		}
		return r, err
	}
	record, err := first(layout.Heartbeat, layout.Fence)
	r.SinceRenewalMs = record.Age.Milliseconds()
	r.line += fmt.Sprintf("; last renewed %s ago", record.Age.Round(100*time.Millisecond))
	if s.TTL > 0 && record.Age > s.TTL*2/5 { // a holder renews every third of its TTL
		r.line += ", which is overdue"
	}
	if s.State == lease.Expired {
		r.line += " (by the bucket's clock, which doctor checks)"
	}
	return r, err
}

// describe tells a fence and who took it.
func describe(s lease.Status) string {
	if s.Holder == "" {
		return fmt.Sprintf("fence %d, holder unknown", s.Fence)
	}
	line := fmt.Sprintf("fence %d, taken by %s (pid %d on %s) at %s, TTL %s",
		s.Fence, text.Excerpt(s.Holder), s.PID, text.Excerpt(s.Hostname), layout.Timestamp(s.AcquiredAt), s.TTL)
	if s.Address != "" {
		line += ", address " + text.Excerpt(s.Address)
	}
	return line
}

func (a *app) inspect(ctx context.Context, name string) (statusResult, error) {
	l, err := lease.New(a.datastore.Provider(), lease.Options{Name: name})
	if err != nil {
		return statusResult{}, err
	}
	s, err := l.Inspect(ctx)
	if err != nil {
		return statusResult{}, err
	}
	return a.describeLease(ctx, l, name, s)
}

func (a *app) leaseStatus() *cobra.Command {
	var doneWithin time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the highest fence, its state and its holder",
		Long: `Show the highest fence, its holder, and its state: free, held, expired or released.
A healthy holder renews every third of its TTL, and one that has not is called
overdue. For a job that runs with --every, it also shows the last success.

It writes nothing, and exits with 0 in every state, unless --done-within is given.`,
		Example: `  bucketplane lease status
  bucketplane lease status --name backup --json
  bucketplane lease status --name backup --done-within 28h`,
		Args: arguments(0, 0),
	}
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		monitoring := cmd.Flags().Changed("done-within")
		if monitoring && doneWithin <= 0 {
			return mistake(fmt.Errorf("--done-within is %s, and must be more than 0s", doneWithin))
		}
		r, err := a.inspect(ctx, a.leaseName)
		if err != nil {
			return err
		}
		if err := a.print(r, r.line); err != nil || !monitoring {
			return err
		}
		return r.requireDoneWithin(doneWithin)
	})
	cmd.Flags().DurationVar(&doneWithin, "done-within", 0, "exit with 4 if no run with --every has succeeded for this long")
	return a.withName(cmd)
}

func (a *app) leaseWatch() *cobra.Command {
	return a.withName(&cobra.Command{
		Use:     "watch",
		Short:   "Show the lease's status now, and at each change",
		Example: `  bucketplane lease watch --json`,
		Args:    arguments(0, 0),
		RunE: a.onLease(func(ctx context.Context, l *lease.Lease, _ []string) error {
			for s, err := range l.Watch(ctx) {
				var r statusResult
				if err == nil {
					r, err = a.describeLease(ctx, l, a.leaseName, s)
				}
				if err == nil {
					err = a.print(r, r.line)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}),
	})
}

type leasesResult struct {
	Leases []statusResult `json:"leases"`
}

func (a *app) leaseList() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Short:   "Show the writer lease and every named one",
		Example: `  bucketplane lease ls`,
		Args:    arguments(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			keys, err := a.datastore.Root().List(ctx, layout.Leases)
			if err != nil {
				return err
			}
			names := []string{""}
			for _, key := range keys {
				if name, _, inFolder := strings.Cut(strings.TrimPrefix(key, layout.Leases), "/"); inFolder && layout.IsNamespace(name) {
					names = append(names, name)
				}
			}
			slices.Sort(names)
			names = slices.Compact(names)

			leases, lines := make([]statusResult, len(names)), make([]string, len(names))
			group, ctx := errgroup.WithContext(ctx)
			group.SetLimit(16)
			for i, name := range names {
				group.Go(func() (err error) {
					leases[i], err = a.inspect(ctx, name)
					lines[i] = fmt.Sprintf("%-16s  %s", cmp.Or(name, "(writer)"), leases[i].line)
					return err
				})
			}
			if err := group.Wait(); err != nil {
				return err
			}
			return a.print(leasesResult{leases}, lines...)
		}),
	}
}

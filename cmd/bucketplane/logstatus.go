package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/private"
)

type logStatusResult struct {
	Last          int64 `json:"last"`
	Fence         int64 `json:"fence"`
	SnapshotIndex int64 `json:"snapshotIndex"`
}

func (s logStatusResult) line() string {
	return fmt.Sprintf("last index %d, fence %d, snapshot index %d", s.Last, s.Fence, s.SnapshotIndex)
}

func (a *app) logStatus() *cobra.Command {
	return &cobra.Command{
		Use:     "status NAME",
		Short:   "Show a log's last index, its fence and its snapshot's index",
		Example: `  bucketplane log status events`,
		Args:    arguments(1, 1),
		RunE: a.onLog(func(ctx context.Context, l *commitlog.Log) error {
			s, err := l.Inspect(ctx)
			if err != nil {
				return err
			}
			line := logStatusResult(s).line()
			if s.Fence == 0 {
				line += ": the log has never been opened"
			}
			return a.print(logStatusResult(s), line)
		}),
	}
}

type logSummary struct {
	Name string `json:"name"`
	logStatusResult
	Records int   `json:"records"`
	Bytes   int64 `json:"bytes"`
	// Error is why the log's status is unknown, or empty.
	Error string `json:"error"`
}

type logsResult struct {
	Logs []logSummary `json:"logs"`
}

func (a *app) logLs() *cobra.Command {
	return &cobra.Command{
		Use:   "ls",
		Short: "List the logs, with their status and their size",
		Long: `List each log with its last index, its fence, its snapshot's index, and the records
and bytes that it has in the bucket. If one cannot be read, the exit status is 1.`,
		Example: `  bucketplane log ls`,
		Args:    arguments(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			sizes, err := private.Of(a.datastore).RecordSizes(ctx, layout.Logs)
			if err != nil {
				return err
			}
			result := logsResult{Logs: summarise(sizes)}
			var lines []string
			var failures []error
			for i := range result.Logs {
				summary := &result.Logs[i]
				status := "unreadable"
				if err := a.inspectLog(ctx, summary); err != nil {
					failures = append(failures, err)
					summary.Error = err.Error()
				} else {
					status = summary.line()
				}
				lines = append(lines, fmt.Sprintf("%s: %s; %s, %d bytes", summary.Name, status, count(summary.Records, "record"), summary.Bytes))
			}
			if len(lines) == 0 {
				confirm("There are no logs.")
			}
			return cmp.Or(a.print(result, lines...), errors.Join(failures...))
		}),
	}
}

// summarise adds up the records of each log, and sorts the logs by name.
func summarise(sizes map[string]int64) []logSummary {
	byName := map[string]logSummary{}
	for key, size := range sizes {
		name, ok := layout.OwnerOf(layout.Logs, key)
		if !ok || layout.CheckName("log's name", name) != nil {
			continue
		}
		summary := byName[name]
		summary.Name = name
		summary.Records++
		summary.Bytes += size
		byName[name] = summary
	}
	summaries := []logSummary{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		summaries = append(summaries, byName[name])
	}
	return summaries
}

func (a *app) inspectLog(ctx context.Context, summary *logSummary) error {
	l, err := a.openLog(summary.Name)
	if err != nil {
		return err
	}
	status, err := l.Inspect(ctx)
	summary.logStatusResult = logStatusResult(status)
	return err
}

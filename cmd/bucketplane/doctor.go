package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/doctor"
)

type doctorResult struct {
	Safe     bool      `json:"safe"`
	Findings []finding `json:"findings"`
}

type finding struct {
	Check  string        `json:"check"`
	Result doctor.Result `json:"result"`
	Detail string        `json:"detail"`
	Next   string        `json:"next"`
}

func (a *app) doctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Find out whether the datastore is safe for a lease",
		Long: `Try each permission and each conditional request on scratch records, which are
then removed. Check the address and the bucket's clock, and name the service's
quirks. Look for legacy indexes, unregistered namespaces, and lease records that
an old client moved. It is safe to run beside a holder.

The exit status is 1 only if a lease would be unsafe or cannot work.`,
		Example: `  bucketplane --datastore 's3://acme/prod?endpoint=https://storage.example.com' doctor
  bucketplane doctor --json`,
		Args: arguments(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			findings, err := doctor.Examine(ctx, a.datastore, a.logger())
			result := doctorResult{Safe: err == nil && doctor.Safe(findings)}
			const row = "%-18s  %-7s  %s"
			lines := []string{fmt.Sprintf(row, "CHECK", "RESULT", "DETAIL")}
			for _, f := range findings {
				result.Findings = append(result.Findings, finding(f))
				lines = append(lines, fmt.Sprintf(row, f.Check, f.Result, f.Detail))
				if f.Next != "" {
					lines = append(lines, fmt.Sprintf(row, "", "", "Next: "+f.Next))
				}
			}
			if result.Safe {
				lines = append(lines, "", a.datastore.Location()+" is safe for a lease.")
			}
			if err := cmp.Or(err, a.print(result, lines...)); err != nil || result.Safe {
				return err
			}
			return errors.New("a lease in " + a.datastore.Location() + " would be unsafe or cannot work: see the checks that failed")
		}),
	}
}

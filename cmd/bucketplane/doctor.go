package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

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
	var full bool
	cmd := &cobra.Command{
		Use:   "doctor [--full]",
		Short: "Find out whether the datastore is safe for a lease",
		Long: `Try each permission and each conditional request on scratch records, which are
then removed. Check the address and the bucket's clock, and name the service's
quirks. Look for legacy indexes, unregistered namespaces, and lease records that
an old client moved. It is safe to run beside a holder.

With --full, also run the whole conformance suite under a throwaway prefix, and
remove that afterwards. It makes about 3,000 requests. What it prints holds no
secret, and can be pasted into a report.

The exit status is 1 only if a lease would be unsafe or cannot work, or if a case
of the suite fails.`,
		Example: `  bucketplane --datastore 's3://acme/prod?endpoint=https://storage.example.com' doctor
  bucketplane doctor --full --json`,
		Args: arguments(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			findings, err := doctor.Examine(ctx, a.datastore, a.logger())
			if full && err == nil {
				confirm("Running the conformance suite, which can take a minute.")
				var cases []doctor.Finding
				cases, err = doctor.RunSuite(ctx, a.datastore, a.logger(), findings)
				findings = append(findings, cases...)
			}
			result := doctorResult{Safe: err == nil && doctor.Safe(findings)}
			width := 0
			for _, f := range findings {
				width = max(width, len(f.Check))
			}
			row := "%-" + strconv.Itoa(width) + "s  %-7s  %s"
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
	cmd.Flags().BoolVar(&full, "full", false, "also run the conformance suite, under a throwaway prefix")
	return cmd
}

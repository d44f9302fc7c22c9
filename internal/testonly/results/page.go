package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	longRunsHeading   = "## The long runs\n"
	benchmarksHeading = "## Benchmarks\n"
)

type page struct {
	introduction         string
	longRuns, benchmarks []section
}

type section struct{ title, body string }

func parsePage(text string) (*page, error) {
	introduction, rest, hasLongRuns := strings.Cut(text, longRunsHeading)
	longRuns, benchmarks, hasBenchmarks := strings.Cut(rest, benchmarksHeading)
	if !hasLongRuns || !hasBenchmarks {
		return nil, errors.New("stdin is not the page of results")
	}
	return &page{introduction, sectionsIn(longRuns), sectionsIn(benchmarks)}, nil
}

func sectionsIn(text string) (sections []section) {
	for _, one := range strings.Split(text, "\n### ")[1:] {
		title, body, _ := strings.Cut(one, "\n")
		sections = append(sections, section{title, strings.TrimSpace(body)})
	}
	return sections
}

// takeIn is given a target's output, whose first line names the commit that was tested.
func (p *page) takeIn(target, output string) error {
	commit, output, _ := strings.Cut(output, "\n")
	kind, _, _ := strings.Cut(target, "-")
	if kind == "bench" {
		tables := sectionsIn("\n" + withoutTestLines(output))
		if len(tables) == 0 {
			return errors.New("it has no table")
		}
		if target == kind { // a whole run also drops the tables that no longer exist
			p.benchmarks = nil
		}
		for _, table := range tables {
			table.body += fmt.Sprintf("\n\nAt commit %s.", commit)
			p.benchmarks = replace(p.benchmarks, table)
		}
		return nil
	}

	summarize := summaries[kind]
	if summarize == nil {
		return errors.New("it is not the output of a long run")
	}
	summary := summarize(output)
	if summary == "" {
		return errors.New("it has no figures")
	}
	p.longRuns = replace(p.longRuns, section{"`make " + target + "`", fmt.Sprintf("Passed at commit %s.\n\n%s", commit, summary)})
	return nil
}

// replace adds a section whose title is new at the end.
func replace(sections []section, with section) []section {
	i := slices.IndexFunc(sections, func(s section) bool { return s.title == with.title })
	if i < 0 {
		return append(sections, with)
	}
	sections[i] = with
	return sections
}

func (p *page) String() string {
	return p.introduction + longRunsHeading + join(p.longRuns) + "\n" + benchmarksHeading + join(p.benchmarks)
}

func join(sections []section) string {
	var text strings.Builder
	for _, s := range sections {
		fmt.Fprintf(&text, "\n### %s\n\n%s\n", s.title, s.body)
	}
	return text.String()
}

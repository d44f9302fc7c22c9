// Mutate measures how much the tests notice. It makes small changes to some packages, one at a
// time and without touching their files, and names each change with which the tests still pass.
//
//	go run ./internal/testonly/mutate -count 200 -tests ./cachesync ./cachesync/internal/plan
//
// Under a change that is caught it names the test that failed, so that a failure with another
// cause, such as a busy machine, can be told apart. If none is named, the program crashed.
// The same seed takes the same sample of the same source. The status is 1 if too few are caught.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

var (
	count   = flag.Int("count", 200, "how many mutations to try, not counting those that do not compile")
	seed    = flag.Uint64("seed", 1, "which sample to take")
	only    = flag.String("only", "", "try only the mutations whose descriptions match this `regexp`")
	tests   = flag.String("tests", "", "`folders` of packages whose tests run after those of the mutated package")
	options = flag.String("flags", "-test.short", "`flags` for each test program")
	timeout = flag.Duration("timeout", 2*time.Minute, "how long a package's tests may take before they count as hung")
	limit   = flag.Duration("limit", time.Hour, "start no mutation after this long")
	least   = flag.Int("least", 90, "the `percentage` that must be caught")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Args())
	stop()
	if err != nil {
		log.Fatal("mutate: ", err)
	}
}

func run(ctx context.Context, folders []string) error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	all, err := mutationsIn(folders)
	if err != nil {
		return err
	}
	rand.New(rand.NewPCG(*seed, 0)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })

	began := time.Now()
	for _, folder := range append(strings.Fields(*tests), folders...) {
		if result, err := test(ctx, scratch, "", folder); err != nil || result.verdict != survived {
			return errors.Join(err, fmt.Errorf("the tests of %s must pass without any mutation: %s", folder, result.trouble()))
		}
	}

	var tried, caught int
	for _, m := range all {
		if tried == *count || time.Since(began) > *limit {
			break
		}
		if !wanted.MatchString(m.String()) {
			continue
		}
		result, err := try(ctx, scratch, m)
		if err != nil {
			return err
		}
		if result.verdict == invalid {
			continue
		}
		fmt.Printf("%-8s %s\n", result.verdict, m)
		if result.failure != "" {
			fmt.Printf("%-8s %s\n", "", result.failure)
		}
		tried++
		if result.verdict != survived {
			caught++
		}
	}
	fmt.Printf("%d of %d caught, in a sample of %d with the seed %d\n", caught, tried, len(all), *seed)
	if tried == 0 || 100*caught < *least*tried {
		return fmt.Errorf("that is under %d%%", *least)
	}
	return nil
}

type verdict string

const (
	invalid  verdict = "invalid" // it does not compile
	failed   verdict = "caught"
	timedOut verdict = "hung"
	survived verdict = "SURVIVED"
)

// outcome is what became of one run of the tests.
type outcome struct {
	verdict verdict
	failure string // the line that names the first test to fail, if one did
}

// trouble says why the tests did not pass.
func (o outcome) trouble() string {
	switch {
	case o.verdict == invalid:
		return "they do not compile"
	case o.verdict == timedOut:
		return "they took longer than -timeout"
	case o.failure == "":
		return "they ended without naming a test"
	}
	return o.failure + " failed"
}

// try runs the mutated package's own tests first, since they are the quickest.
func try(ctx context.Context, scratch string, m mutation) (outcome, error) {
	original, err := filepath.Abs(m.at.Filename)
	if err != nil {
		return outcome{}, err
	}
	mutated := filepath.Join(scratch, "mutated.go")
	overlay := filepath.Join(scratch, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	if err := errors.Join(err, os.WriteFile(mutated, m.apply(), 0o666), os.WriteFile(overlay, replace, 0o666)); err != nil {
		return outcome{}, err
	}
	for _, folder := range append([]string{filepath.Dir(original)}, strings.Fields(*tests)...) {
		if result, err := test(ctx, scratch, overlay, folder); err != nil || result.verdict != survived {
			return result, err
		}
	}
	return outcome{verdict: survived}, nil
}

// test builds and runs a package's tests, and stops them at the first failure.
func test(ctx context.Context, scratch, overlay, folder string) (outcome, error) {
	program := filepath.Join(scratch, "tests.exe")
	_ = os.Remove(program) // a package with no tests builds none
	build := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay="+overlay, "-o", program)
	build.Dir = folder
	if err := build.Run(); err != nil {
		return outcome{verdict: invalid}, ctx.Err()
	}
	if _, err := os.Stat(program); err != nil {
		return outcome{verdict: survived}, nil
	}

	running, stop := context.WithTimeout(ctx, *timeout)
	defer stop()
	tests := exec.CommandContext(running, program, strings.Fields(*options)...)
	tests.Dir = folder
	output, err := tests.StdoutPipe()
	if err == nil {
		err = tests.Start()
	}
	if err != nil {
		return outcome{}, err
	}
	failure := firstFailure(output)
	if failure != "" {
		stop()
	}
	switch err := tests.Wait(); {
	case err == nil:
		return outcome{verdict: survived}, nil
	case errors.Is(running.Err(), context.DeadlineExceeded):
		return outcome{verdict: timedOut}, nil
	}
	return outcome{verdict: failed, failure: failure}, ctx.Err()
}

// firstFailure reads a test program's output up to the first line that reports a failure, and
// returns that line. It is empty if the output ends without one.
func firstFailure(output io.Reader) string {
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		if _, failure, found := strings.Cut(line, "--- FAIL: "); found {
			return strings.TrimSpace(failure)
		}
		if err != nil {
			return ""
		}
	}
}

// Mutate measures how much the tests notice. It makes small changes to some packages, one at a
// time and without touching their files, and names each change with which the tests still pass.
//
//	go run ./internal/testonly/mutate -count 200 -tests ./cachesync ./cachesync/internal/plan
//
// The same seed takes the same sample of the same source. The status is 1 if too few are caught.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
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
	tests   = flag.String("tests", "", "`packages` whose tests run after those of the mutated package")
	options = flag.String("flags", "-short", "`flags` for go test")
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
	t := tester{scratch: scratch, timeout: 10 * time.Minute}
	if output, err := t.test(ctx, "", append(strings.Fields(*tests), folders...)); err != nil {
		return fmt.Errorf("the tests fail without any mutation: %w\n%s", err, output)
	}
	t.timeout = 30*time.Second + 2*time.Since(began)

	var tried, caught int
	for _, m := range all {
		if tried == *count || time.Since(began) > *limit {
			break
		}
		if !wanted.MatchString(m.String()) {
			continue
		}
		verdict, err := t.try(ctx, m)
		if err != nil {
			return err
		}
		if verdict == invalid {
			continue
		}
		fmt.Printf("%-8s %s\n", verdict, m)
		tried++
		if verdict != survived {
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

type tester struct {
	scratch string
	timeout time.Duration
}

// try runs the mutated package's own tests first, since they are the quickest.
func (t tester) try(ctx context.Context, m mutation) (verdict, error) {
	original, err := filepath.Abs(m.at.Filename)
	if err != nil {
		return "", err
	}
	mutated := filepath.Join(t.scratch, "mutated.go")
	overlay := filepath.Join(t.scratch, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	if err := errors.Join(err, os.WriteFile(mutated, m.apply(), 0o666), os.WriteFile(overlay, replace, 0o666)); err != nil {
		return "", err
	}
	for _, pkg := range append([]string{filepath.Dir(original)}, strings.Fields(*tests)...) {
		switch output, err := t.test(ctx, overlay, []string{pkg}); {
		case ctx.Err() != nil:
			return "", ctx.Err()
		case err == nil:
		case strings.Contains(output, "[build failed]"):
			return invalid, nil
		case strings.Contains(output, "panic: test timed out"):
			return timedOut, nil
		case strings.Contains(output, "FAIL"):
			return failed, nil
		default:
			return "", fmt.Errorf("%s: %w\n%s", m, err, output)
		}
	}
	return survived, nil
}

func (t tester) test(ctx context.Context, overlay string, packages []string) (string, error) {
	args := []string{"test", "-overlay=" + overlay, "-vet=off", "-count=1", "-failfast", "-timeout=" + t.timeout.String()}
	args = append(append(args, packages...), strings.Fields(*options)...)
	output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput()
	return string(output), err
}

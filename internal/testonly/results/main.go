// Results prints docs/results.md. It takes the page as it was on stdin, and the kept output of
// some make targets as arguments. Each of those replaces its own sections, and the others stay.
//
//	make .tools/runs/model.txt && make -s results
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Stdin, os.Args[1:]); err != nil {
		log.Fatal("results: ", err)
	}
}

func run(before io.Reader, outputs []string) error {
	text, err := io.ReadAll(before)
	if err != nil {
		return err
	}
	p, err := parsePage(string(text))
	if err != nil {
		return err
	}
	for _, name := range outputs {
		output, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		if err := p.takeIn(strings.TrimSuffix(filepath.Base(name), ".txt"), string(output)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	_, err = fmt.Print(p)
	return err
}

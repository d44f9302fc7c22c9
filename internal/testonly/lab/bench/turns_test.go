//go:build bench

package bench

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// together runs work from many goroutines, several times from each, and returns the calls a second.
func together(t *testing.T, callers, each int, work func() error) float64 {
	start := time.Now()
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for range each {
				assert.NoError(t, work())
			}
		})
	}
	running.Wait()
	return float64(callers*each) / time.Since(start).Seconds()
}

// inTurns measures each work in turn, many times, and returns what is typical of each.
func (w *wire) inTurns(t *testing.T, rounds int, works ...func() error) []sample {
	samples := make([][]sample, len(works))
	for round := range rounds {
		for i := range turns(round, len(works)) {
			samples[i] = append(samples[i], w.measure(t, works[i]))
		}
	}
	medians := make([]sample, len(works))
	for i := range works {
		medians[i] = typical(samples[i])
	}
	return medians
}

// ratesInTurns returns the median rate of each work from 256 goroutines.
func ratesInTurns(t *testing.T, works ...func() error) []float64 {
	rates := make([][]float64, len(works))
	for round := range 5 {
		for i := range turns(round, len(works)) {
			rates[i] = append(rates[i], together(t, 256, 20, works[i]))
		}
	}
	medians := make([]float64, len(works))
	for i := range works {
		medians[i] = median(rates[i])
	}
	return medians
}

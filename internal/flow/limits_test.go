package flow

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	indexRequest = describe(0, false)
	smallFile    = describe(1<<10, true)
	mediumFile   = describe(120_000, true)
	part         = describe(8<<20, true)
)

func times(n int, r request) []request { return slices.Repeat([]request{r}, n) }

func loadOf(requests []request) (l load) {
	for _, r := range requests {
		l[r.class].requests++
		l[r.class].bytes += r.weight
	}
	return l
}

func TestWhatMayStart(t *testing.T) {
	wide := limits{requests: 256, bytes: 64 << 20}
	for name, c := range map[string]struct {
		limits   limits
		underWay []request
		next     request
		want     bool
	}{
		"within both limits":                       {firstLimits(0), times(63, smallFile), smallFile, true},
		"one request too many":                     {firstLimits(0), times(64, smallFile), smallFile, false},
		"the ceiling holds for the index too":      {firstLimits(2), times(2, smallFile), indexRequest, false},
		"too many bytes":                           {firstLimits(0), times(4, mediumFile), mediumFile, false},
		"small files do not wait for parts' bytes": {firstLimits(0), append(times(2, part), smallFile), smallFile, true},
		"nor do medium ones":                       {firstLimits(0), append(times(2, part), mediumFile), mediumFile, true},
		"parts wait for the others' bytes":         {firstLimits(0), append(times(3, mediumFile), part), part, false},
		"one part always fits":                     {limits{requests: 8, bytes: leastBytes}, times(1, mediumFile), part, true},
		"a place is kept from large bodies":        {limits{requests: 4, bytes: 64 << 20}, times(3, part), mediumFile, false},
		"and a small file gets it":                 {limits{requests: 4, bytes: 64 << 20}, times(3, part), smallFile, true},
		"a ceiling of one admits a part":           {firstLimits(1), nil, part, true},
		"parts are bounded on any line":            {wide, times(mostLargeRequests, part), part, false},
	} {
		require.Equal(t, c.want, c.limits.admit(loadOf(c.underWay), c.next), name)
	}
}

func TestWhatASampleChanges(t *testing.T) {
	const ms, bytes = time.Millisecond, 512 << 10
	first := limits{requests: 64, ceiling: 256, bytes: bytes, quickest: 20 * ms}
	with := func(change func(*limits)) limits { l := first; change(&l); return l }
	for name, c := range map[string]struct {
		from     limits
		sample   sample
		underWay int
		requests int
		bytes    int64
	}{
		"an answer brings three more":     {first, sample{smallFile, Answered, 20 * ms, 0}, 64, 67, bytes},
		"but not over the ceiling":        {with(func(l *limits) { l.ceiling = 65 }), sample{smallFile, Answered, 20 * ms, 0}, 64, 65, bytes},
		"unused limits stay":              {first, sample{smallFile, Answered, 20 * ms, 0}, 1, 64, bytes},
		"throttling costs one":            {first, sample{smallFile, Failed, 20 * ms, 0}, 64, 63, bytes},
		"but never the last":              {with(func(l *limits) { l.requests = 1 }), sample{smallFile, Failed, 20 * ms, 0}, 1, 1, bytes},
		"after it one answer brings none": {with(func(l *limits) { l.cautious = true }), sample{smallFile, Answered, 20 * ms, 0}, 64, 64, bytes},
		"and the eighth brings one":       {with(func(l *limits) { l.cautious, l.answers = true, 7 }), sample{smallFile, Answered, 20 * ms, 0}, 64, 65, bytes},
		"a denial costs one":              {first, sample{smallFile, Refused, 20 * ms, 0}, 64, 63, bytes},
		"but denials leave plenty":        {with(func(l *limits) { l.requests = 32 }), sample{smallFile, Refused, 20 * ms, 0}, 32, 32, bytes},
		"a stall costs its bytes too":     {first, sample{part, Stalled, time.Minute, 0}, 2, 63, bytes - part.weight},
		"but not the least":               {first, sample{part, Stalled, time.Minute, 0}, 1, 63, leastBytes},
		"a quick part brings seven more":  {first, sample{part, Answered, 350 * ms, 8 << 20}, 2, 64, bytes + 7*part.weight},
		"a slower one brings one":         {first, sample{part, Answered, 25 * time.Second, 8 << 20}, 2, 64, bytes + part.weight},
		"a fair wait changes nothing":     {first, sample{mediumFile, Answered, 1500 * ms, 120_000}, 4, 64, bytes},
		"a long wait cuts the bytes":      {first, sample{mediumFile, Answered, 4 * time.Second, 120_000}, 4, 64, 4*mediumFile.weight - mediumFile.weight/2},
		"distance is no wait":             {with(func(l *limits) { l.quickest = 4 * time.Second }), sample{mediumFile, Answered, 4 * time.Second, 120_000}, 4, 64, bytes + 7*mediumFile.weight},
	} {
		got := c.from.after(c.sample, loadOf(times(c.underWay, c.sample.request)))
		require.Equal(t, c.requests, got.requests, name)
		require.Equal(t, c.bytes, got.bytes, name)
	}
}

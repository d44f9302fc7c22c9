//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

// table is one section's result.
type table struct {
	title string
	rows  [][]string
}

func newTable(title string, columns ...string) *table {
	return &table{title, [][]string{columns, slices.Repeat([]string{"---"}, len(columns))}}
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) print() {
	fmt.Printf("### %s\n\n", t.title)
	for _, row := range t.rows {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
	}
	fmt.Println()
}

// none fills a cell for which nothing is measured or required.
const none = "–"

func verdict(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

func duration(d time.Duration) string {
	switch ms := d.Seconds() * 1000; {
	case ms < 100:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0f ms", ms)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func kilobytes(n int64) string {
	if n >= 1e6 {
		return fmt.Sprintf("%.1f MB", float64(n)/1e6)
	}
	return fmt.Sprintf("%.1f KB", float64(n)/1e3)
}

func mebibytes(n int64) string { return fmt.Sprintf("%.0f MiB", float64(n)/(1<<20)) }

func ratio[N ~int64](a, b N) float64 { return float64(a) / float64(b) }

func times(r float64) string { return fmt.Sprintf("%.2f×", r) }

func median[N cmp.Ordered](values []N) N { return slices.Sorted(slices.Values(values))[len(values)/2] }

// turns yields each of n rivals once, starting with another in each round, so that
// neither a drift of the machine nor a fixed order favours one.
func turns(round, n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			if !yield((round + i) % n) {
				return
			}
		}
	}
}

package memdisk

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// AtEveryPowerCut runs a scenario again and again. The scenario sets a disk up, and passes
// the work to be interrupted to cut. That cuts the power at the work's first change or
// flush, in the next run at its second, and so on, and at last after the work has ended. It
// reports whether the work had ended. Each cut is tried with several kinds of luck.
func AtEveryPowerCut(t *testing.T, scenario func(t *testing.T, cut func(d *Disk, work func()) (ended bool))) {
	for n, ended := 1, false; !ended && !t.Failed(); n++ {
		random := rand.New(rand.NewPCG(uint64(n), 0))
		for _, luck := range []struct {
			name     string
			survives Survival
		}{
			{"nothing", func(bool) bool { return false }},
			{"only names", func(isName bool) bool { return isName }},
			{"some", func(bool) bool { return random.IntN(2) == 0 }},
		} {
			if testing.Short() && luck.name != "some" {
				continue
			}
			t.Run(fmt.Sprintf("at change %d %s survives", n, luck.name), func(t *testing.T) {
				scenario(t, func(d *Disk, work func()) bool {
					d.HaltAt(n)
					work()
					ended = !d.Resume()
					d.CutPower(luck.survives)
					return ended
				})
			})
		}
		if n == 1 && ended || n == 1000 {
			t.Fatal("the work changes nothing, or never ends")
		}
	}
}

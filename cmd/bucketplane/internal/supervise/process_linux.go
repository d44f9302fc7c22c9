package supervise

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
)

func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

// process is what /proc tells of one.
type process struct {
	id, parent, group int
	zombie            bool // it has ended, and waits to be reaped
}

// processes yields nothing if there is no /proc.
func processes() iter.Seq[process] {
	return func(yield func(process) bool) {
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			id, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			// "pid (name) state parent group …", where the name may hold anything.
			stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may have gone
			p := process{id: id}
			var state string
			if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &p.parent, &p.group); err != nil {
				continue
			}
			p.zombie = state == "Z"
			if !yield(p) {
				return
			}
		}
	}
}

// onlyZombies reports whether all that is left of a group has ended and waits to
// be reaped. In a container with no init, that wait lasts for ever.
func onlyZombies(group int) bool {
	found := false
	for p := range processes() {
		if p.group != group {
			continue
		}
		if !p.zombie {
			return false
		}
		found = true
	}
	return found
}

// reapOrphans reaps the children that this process has inherited, as a container's first
// process does, until stop is called.
//
// Waiting for any child would take exit statuses from the code that waits for them. So it
// spares the given children, and those in our own group, such as an SDK's credential helper.
func reapOrphans(spared ...int) (stop func()) {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	self, ours := os.Getpid(), ownGroup()
	reap := func() {
		for p := range processes() {
			if p.zombie && p.parent == self && p.group != ours && !slices.Contains(spared, p.id) {
				_, _ = syscall.Wait4(p.id, nil, syscall.WNOHANG, nil) // if it fails, there is nothing to reap
			}
		}
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if self == 1 { // Some may have ended before we listened.
			reap()
		}
		for range ended {
			reap()
		}
	}()
	return func() {
		signal.Stop(ended)
		close(ended)
		<-stopped
	}
}

package supervise

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

// onlyZombies reports whether all that is left of a group has ended and waits to
// be reaped. In a container with no init, that wait lasts for ever.
func onlyZombies(group int) bool {
	entries, _ := os.ReadDir("/proc") // without it no zombie is found, which is the safe answer
	id, found := strconv.Itoa(group), false
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		// "pid (name) state parent group …", where the name may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may have gone
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) < 3 || string(fields[2]) != id {
			continue
		}
		if string(fields[0]) != "Z" {
			return false
		}
		found = true
	}
	return found
}

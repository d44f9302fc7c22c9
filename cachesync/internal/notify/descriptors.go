package notify

import (
	"fmt"
	"os"
)

// On macOS and the BSDs, a watch holds a file descriptor for each name in each watched folder. A
// large tree would leave none for the sync, so the watch counts them, and gives up in time.

// descriptors counts those that a watch holds. With no limit, it holds none for files.
type descriptors struct {
	// limit is how many the process may have.
	limit    int
	total    int
	inFolder map[string]int
}

// keptForTheSync is enough for a sync's files and connections.
const keptForTheSync = 1024

func newDescriptors(limit int) *descriptors {
	return &descriptors{limit: limit, inFolder: map[string]int{}}
}

// countFolder is called before a folder is watched, with its path and its name on the system.
func (d *descriptors) countFolder(folder, systemName string) error {
	if d.limit == 0 {
		return nil
	}
	entries, _ := os.ReadDir(systemName) // what cannot be listed cannot be watched either
	return d.add(folder, len(entries)-d.inFolder[folder])
}

// add counts names that have come or gone in a folder. It fails once the watch has too many.
func (d *descriptors) add(folder string, names int) error {
	if d.limit == 0 {
		return nil
	}
	d.inFolder[folder] += names
	d.total += names
	if d.inFolder[folder] == 0 {
		delete(d.inFolder, folder)
	}
	if d.total > min(d.limit/2, d.limit-keptForTheSync) {
		return fmt.Errorf("here a watch keeps each file open, which would leave too few of the %d that a process may have: ignore large folders, or raise both the hard limit (ulimit -Hn) and the sysctl kern.maxfilesperproc", d.limit)
	}
	return nil
}

// forget is for a folder that is no longer watched.
func (d *descriptors) forget(folder string) {
	d.total -= d.inFolder[folder]
	delete(d.inFolder, folder)
}

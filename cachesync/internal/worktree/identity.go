package worktree

import (
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// Identity returns what tells this directory from every copy of it. It leaves out the
// directory's name and its device number, which change without a copy.
func (t *Tree) Identity() (string, error) {
	top, err := t.root.DescribeFolder(".")
	if err != nil {
		return "", err
	}
	own, err := t.root.DescribeFolder(paths.StateFolder)
	if err != nil {
		return "", err
	}
	// A new folder may get the inode of a deleted one, so a time is needed too. The lock
	// is never written, which makes its last change the next best to a time of creation.
	if lock, err := t.root.Lstat(paths.Lock); own.Created.IsZero() && err == nil {
		own.Created = disk.DetailsOf(lock).Changed
	}
	return fmt.Sprintf("%d:%s", top.Inode, identify(own)), nil
}

func identify(f disk.Folder) string {
	if f.Created.IsZero() {
		f.Created = time.Unix(0, 0)
	}
	return fmt.Sprintf("%d:%d", f.Inode, f.Created.UnixNano())
}

// MountsAmong identifies what is mounted at each of the folders that is a mount point.
// A folder is asked about once in a run.
func (t *Tree) MountsAmong(folders paths.Set) map[string]string {
	found := map[string]string{}
	for name := range folders {
		if f := t.mounts.describe(name); f.MountPoint {
			found[name] = identify(f.Folder)
		}
	}
	return found
}

// IsStillMounted reports whether a mount point has stayed as it was first found in this run.
func (t *Tree) IsStillMounted(name string) bool {
	now, err := t.root.DescribeFolder(name)
	was := t.mounts.describe(name)
	return err == nil && now.Device == was.Device && identify(now) == identify(was.Folder)
}

// mounts knows which folders are on another file system than the directory.
type mounts struct {
	root    disk.FS
	mu      sync.Mutex
	folders map[string]folder
	swept   paths.Set // see stagingName
}

type folder struct {
	disk.Folder
	exists bool
}

func (m *mounts) describe(name string) folder {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.describeLocked(name)
}

func (m *mounts) describeLocked(name string) folder {
	f, known := m.folders[name]
	if known {
		return f
	}
	parent := folder{exists: true}
	if name != "." {
		parent = m.describeLocked(path.Dir(name))
	}
	if parent.exists {
		described, err := m.root.DescribeFolder(name)
		f = folder{described, err == nil}
		f.MountPoint = f.exists && name != "." && (f.MountPoint || f.Device != parent.Device)
	}
	m.folders[name] = f
	return f
}

// above returns the innermost mount point that a path is below, or "".
func (m *mounts) above(name string) (mount string) {
	for parent := range paths.Parents(name) {
		if m.describe(parent).MountPoint {
			mount = parent
		}
	}
	return mount
}

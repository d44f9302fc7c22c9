package disk

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"syscall"
)

// A power cut keeps a file's bytes only if the file was flushed, and its name only if
// its folder was.

// FlushAndClose ends the writing of a file.
func FlushAndClose(f File) error { return errors.Join(f.Sync(), f.Close()) }

// Flush flushes a folder's names, or a file that someone else wrote. It does nothing
// where the system cannot.
func Flush(d FS, name string) error {
	if runtime.GOOS == "windows" { // it flushes only what is open for writing
		return nil
	}
	f, err := Open(d, name)
	if err != nil {
		return err
	}
	err = FlushAndClose(f)
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// MakeFolders is os.MkdirAll, and flushes the name of each folder that it makes.
func MakeFolders(d FS, name string, perm fs.FileMode) error {
	parent := filepath.Dir(name)
	err := d.Mkdir(name, perm)
	if errors.Is(err, fs.ErrNotExist) && parent != name {
		if err := MakeFolders(d, parent, perm); err != nil {
			return err
		}
		err = d.Mkdir(name, perm)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := Flush(d, parent); !errors.Is(err, fs.ErrPermission) { // a folder may allow writing and not reading
		return err
	}
	return nil
}

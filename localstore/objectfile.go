package localstore

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// An object is one file, a line of JSON and then its bytes, so that one rename
// stores both. It is named by a hash, so that any key fits any file system.

const (
	objectSuffix = ".object"
	// nesting is how many of a key's folders become real ones. It is enough for a
	// listing of <namespace>/_control/writer/ to read nothing else.
	nesting   = 3
	maxHeader = 64 << 10
)

type header struct {
	Key      string            `json:"key"`
	Version  driver.Version    `json:"version"`
	Size     int64             `json:"size"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// folderOf returns the path of the folder that holds a key, or every key with a prefix.
func folderOf(key string) string {
	segments := strings.SplitN(key, "/", nesting+1)
	segments = segments[:len(segments)-1]
	for i, segment := range segments {
		segments[i] = nameFor(segment)
	}
	return filepath.Join(segments...)
}

func pathOf(key string) string { return filepath.Join(folderOf(key), nameFor(key)+objectSuffix) }

// nameFor returns a hint for people, then a hash that makes the name unique.
func nameFor(s string) string {
	hint := []byte(s[strings.LastIndex(s, "/")+1:])
	hint = hint[:min(len(hint), 24)]
	for i, c := range hint {
		if c != '-' && (c < 'a' || c > 'z') && (c < '0' || c > '9') {
			hint[i] = '_'
		}
	}
	sum := sha256.Sum256([]byte(s))
	return string(hint) + "-" + hex.EncodeToString(sum[:16])
}

// guessKey returns the key of a file whose header is lost, if its path tells: a hint is the
// whole of a short, plain name, as a lease's are, and the hash confirms the guess. path is
// relative to the objects' folder, and prefix is that of the listing which found it.
func guessKey(path, prefix string) (key string, ok bool) {
	hints := strings.Split(filepath.ToSlash(strings.TrimSuffix(path, objectSuffix)), "/")
	for i, name := range hints {
		hints[i] = name[:max(strings.LastIndex(name, "-"), 0)]
	}
	inListedFolder := prefix[:strings.LastIndex(prefix, "/")+1] + hints[len(hints)-1]
	for _, key := range []string{strings.Join(hints, "/"), inListedFolder} {
		if pathOf(key) == path {
			return key, true
		}
	}
	return "", false
}

// objectFile is an open object, positioned at its first byte.
type objectFile struct {
	disk.File
	header
	info fs.FileInfo
}

// damagedError is an object's file that cannot be believed.
type damagedError struct {
	path string
	key  string // what its header says, if that can be read
	why  error
}

func (e *damagedError) Error() string {
	return fmt.Sprintf("%s is damaged: %v", e.path, e.why)
}

func openObject(d disk.FS, path string) (*objectFile, error) {
	o := &objectFile{}
	if err := whenNotBusy(func() (err error) { o.File, err = disk.Open(d, path); return err }); err != nil {
		return nil, err
	}
	if err := o.readHeader(); err != nil {
		_ = o.Close()
		return nil, &damagedError{path: path, key: o.Key, why: err}
	}
	return o, nil
}

func (o *objectFile) readHeader() error {
	info, err := o.Stat()
	if err != nil {
		return err
	}
	line, err := bufio.NewReaderSize(io.LimitReader(o.File, maxHeader), 512).ReadBytes('\n')
	if err != nil {
		return errors.New("it has no header")
	}
	if json.Unmarshal(line, &o.header) != nil || o.Version == "" || info.Size() != int64(len(line))+o.Size {
		return errors.New("its header is unreadable, or does not match its length")
	}
	o.info = info
	_, err = o.Seek(int64(len(line)), io.SeekStart)
	return err
}

func (o *objectFile) attrs() driver.Attrs {
	resolution := 10 * time.Millisecond
	if o.info.ModTime().Nanosecond() == 0 { // a file system that keeps whole, or even, seconds
		resolution = 2 * time.Second
	}
	return driver.Attrs{Size: o.Size, Version: o.Version, Age: max(time.Since(o.info.ModTime())-resolution, 0), Metadata: o.Metadata}
}

func writeObject(w io.Writer, h header, body io.Reader) error {
	line, err := json.Marshal(h)
	if err != nil {
		return err
	}
	if len(line) >= maxHeader {
		return fmt.Errorf("%w: the metadata is over %d KiB", driver.ErrTooLarge, maxHeader>>10)
	}
	if _, err := w.Write(append(line, '\n')); err != nil {
		return err
	}
	_, err = io.CopyN(w, body, h.Size)
	return err
}

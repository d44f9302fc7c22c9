package commitlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
)

const (
	// partsAtOnce is how many parts of a snapshot are stored, or read, side by side.
	partsAtOnce = 4
	// tidyingGrace is how long a failed upload may delete its parts after its context has ended.
	// A later compaction deletes any that are left.
	tidyingGrace = 2 * time.Second
)

// storeInParts stores a snapshot that does not fit its mark.
func (l *Log) storeInParts(ctx context.Context, m mark, state io.Reader) error {
	listed, err := l.listMarks(ctx)
	if err != nil || listed.highest().Through >= m.Through {
		return err // nobody would read this one
	}

	// The nonce keeps two uploads of one snapshot from mixing their parts, or deleting each other's.
	u := &upload{log: l, through: m.Through, nonce: rand.Text()}
	if err := u.sendParts(ctx, state); err != nil {
		u.discard(ctx)
		return err
	}
	// From here on the mark may land at any time, so the parts stay whatever happens.
	return l.createMark(ctx, m, encodePartedMark(m, u.nonce, u.size, u.checksums))
}

// upload is one call's parts.
type upload struct {
	log     *Log
	through int64
	nonce   string

	size      int64
	checksums []*partChecksum // one for each part that has been sent
}

// sendParts returns nil only once every part has been acknowledged.
func (u *upload) sendParts(ctx context.Context, state io.Reader) error {
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	var unread error
	for sending.Err() == nil {
		var part []byte
		part, unread = u.readPart(state)
		if unread != nil || len(part) == 0 {
			break
		}
		key := u.log.keys.part(u.through, u.nonce, len(u.checksums))
		checksum := new(partChecksum)
		u.checksums = append(u.checksums, checksum)
		group.Go(func() error {
			*checksum = sha256.Sum256(part)
			return u.log.store.Put(sending, key, part)
		})
		if len(part) < u.log.sizes.Part {
			break
		}
	}
	return cmp.Or(group.Wait(), unread, pace.Ended(ctx))
}

// readPart returns the next part, which is short only at the end. It does not use io.ReadFull,
// whose error for a short part is the same as a reader's for a state that was cut off.
func (u *upload) readPart(state io.Reader) ([]byte, error) {
	part := make([]byte, u.log.sizes.Part)
	filled := 0
	for filled < len(part) {
		n, err := state.Read(part[filled:])
		filled += n
		if err == io.EOF {
			break
		}
		if err != nil {
			return nil, unreadableState(err)
		}
	}
	u.size += int64(filled)
	if most := u.log.sizes.Snapshot; u.size > most {
		return nil, fmt.Errorf("%w: a snapshot holds at most %d bytes", controlplane.ErrTooLarge, most)
	}
	return part[:filled], nil
}

func (u *upload) discard(ctx context.Context) {
	ctx, cancel := pace.Outlast(ctx, tidyingGrace)
	defer cancel()
	keys := make([]string, len(u.checksums))
	for number := range keys {
		keys[number] = u.log.keys.part(u.through, u.nonce, number)
	}
	if err := u.log.deleteAll(ctx, keys); err != nil {
		u.log.logger.WarnContext(ctx, "could not delete the parts of a failed snapshot; a later compaction will", "log", u.log.name, "error", err.Error())
	}
}

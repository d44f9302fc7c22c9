package commitlog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
)

// partReader streams a snapshot that is stored in parts. It reads ahead, and gives out only
// bytes that have been checked.
type partReader struct {
	log      *Log
	snapshot storedSnapshot

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	requested int // how many parts have been asked for
	pending   []chan partResult
	current   []byte // the rest of the part that is being given out
	err       error
}

type partResult struct {
	data []byte
	err  error
}

func newPartReader(ctx context.Context, l *Log, snapshot storedSnapshot) *partReader {
	r := &partReader{log: l, snapshot: snapshot}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r
}

func (r *partReader) Read(p []byte) (int, error) {
	for len(r.current) == 0 && r.err == nil {
		r.current, r.err = r.nextPart()
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(p, r.current)
	r.current = r.current[n:]
	return n, nil
}

func (r *partReader) nextPart() ([]byte, error) {
	for len(r.pending) < partsAtOnce && r.requested < len(r.snapshot.checksums) {
		number := r.requested
		result := make(chan partResult, 1)
		r.running.Go(func() {
			data, err := r.readPart(number)
			result <- partResult{data, err}
		})
		r.pending = append(r.pending, result)
		r.requested++
	}
	if len(r.pending) == 0 {
		return nil, io.EOF
	}
	result := <-r.pending[0]
	r.pending = r.pending[1:]
	return result.data, r.log.describe("read the snapshot of", result.err)
}

func (r *partReader) readPart(number int) ([]byte, error) {
	m := r.snapshot.mark
	key := r.log.keys.part(m.Through, r.snapshot.nonce, number)
	data, err := r.log.store.Get(r.ctx, key)
	problem := "is truncated or altered: its checksum does not match"
	switch {
	case err == nil && sha256.Sum256(data) == r.snapshot.checksums[number]:
		return data, nil
	case errors.Is(err, controlplane.ErrNotFound):
		problem = "is missing"
	case err != nil && !errors.Is(err, controlplane.ErrTooLarge):
		return nil, err
	}

	listed, err := r.log.listMarks(r.ctx)
	if err != nil {
		return nil, err
	}
	if newest := listed.highest().Through; newest > m.Through {
		return nil, failure.Permanent(fmt.Errorf("%w: the snapshot through entry %d has been replaced by one through %d: open that", ErrCompacted, m.Through, newest))
	}
	return nil, r.log.corruptSnapshot(r.ctx, listed, m, fmt.Sprintf("the part %s %s", key, problem))
}

// Close returns when no read is left running.
func (r *partReader) Close() error {
	r.cancel()
	r.running.Wait()
	r.pending = nil
	r.current = nil
	r.err = fs.ErrClosed
	return nil
}

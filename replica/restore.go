package replica

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// restore loads the log's snapshot, if that is ahead of the machine. If the download fails, the
// machine stays torn, and reads wait, until a later call succeeds.
func (n *Node) restore(ctx context.Context) error {
	start := time.Now()
	index, stream, err := n.log.OpenSnapshot(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := n.takeMachine(ctx); err != nil {
		return err
	}
	defer n.access.Release(exclusive)

	n.mu.Lock()
	applied := n.applied
	torn := n.torn
	n.mu.Unlock()
	if index <= applied {
		if torn {
			return n.confirmSnapshot(ctx, applied)
		}
		return nil
	}

	download := &watchedReader{reader: stream}
	snapshot := bufio.NewReader(download)
	keys, err := decodeSnapshotHead(snapshot, n.limits)
	if err != nil {
		err = unusable("the snapshot", err)
	} else {
		n.update(func() {
			n.torn = true
			n.lag.noteBehind(start)
		})
		err = callMachine("Restore", func() error { return n.machine.Restore(snapshot) })
	}
	if download.failure != nil {
		return download.failure // whatever the machine made of it
	}
	if err != nil {
		return n.breakDown(err)
	}

	n.pieces = pieces{}
	n.update(func() {
		n.torn = false
		n.applied = index
		n.advanced.announce()
		n.keys = keys
		n.backlog = backlog{snapshotSize: download.size, snapshotTook: time.Since(start)}
		n.answerSent(unknownOutcome(fmt.Errorf("a snapshot has replaced the entries up to %d", index)))
	})
	telemetry.ReplicaRestored(ctx)
	n.logger.InfoContext(ctx, "restored a snapshot", "replica", n.name, "through", index, "bytes", download.size)
	return nil
}

// confirmSnapshot explains why a torn machine was offered a snapshot that is not ahead of it.
// Usually that one was opened before the newer one that tore it.
func (n *Node) confirmSnapshot(ctx context.Context, applied int64) error {
	status, err := n.log.Inspect(ctx)
	switch {
	case err != nil:
		return err
	case status.SnapshotIndex > applied:
		return errTorn
	}
	return failure.Permanent(fmt.Errorf("%w: the snapshot that was being restored is gone: start the node again", commitlog.ErrCorrupt))
}

// watchedReader tells a stream's own failure from that of whoever reads it, and counts its bytes.
type watchedReader struct {
	reader  io.Reader
	size    int64
	failure error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.reader.Read(p)
	w.size += int64(n)
	if err != nil && err != io.EOF {
		w.failure = err
	}
	return n, err
}

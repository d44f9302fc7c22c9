package replica_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/replica"
)

func TestMain(m *testing.M) {
	storm.RepeatJitter()
	rig.MainSideBySide(m)
}

// sentence is a machine whose commands are words. A command's result is the sentence so far.
type sentence struct {
	words    []string
	restores int
	// hook, if it is set, is called first by each method, with its name or its command.
	hook func(string) error
}

func (s *sentence) String() string { return strings.Join(s.words, " ") }

func (s *sentence) call(what string) error {
	if s.hook == nil {
		return nil
	}
	return s.hook(what)
}

func (s *sentence) Apply(_ int64, command []byte) ([]byte, error) {
	if err := s.call(string(command)); err != nil {
		return nil, err
	}
	s.words = append(s.words, string(command))
	return []byte(s.String()), nil
}

func (s *sentence) Snapshot() (io.Reader, error) {
	return strings.NewReader(s.String()), s.call("Snapshot")
}

func (s *sentence) Restore(snapshot io.Reader) error {
	s.restores++
	text, err := io.ReadAll(snapshot)
	s.words = strings.Fields(string(text))
	return errors.Join(err, s.call("Restore"))
}

// world is one datastore, and the hosts that use it.
type world struct {
	*testing.T
	bucket *controlplane.Datastore
	sizes  layout.LogSizes
}

// simulated runs a scenario in memory, in fake time.
func simulated(t *testing.T, scenario func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for a release that outlasts its Run
		scenario(&world{T: t, bucket: faultstore.New(faultstore.Config{}), sizes: layout.UsualLogSizes})
	})
}

// shrink makes a command of over 10 bytes large, and a snapshot due after a command or two.
func (w *world) shrink() {
	w.sizes.Part = 10
	w.sizes.WholeSnapshot = 20
}

// host is one process.
type host struct {
	*replica.Node
	w       *world
	machine *sentence
	link    *faultstore.Handle
	said    *syncBuffer
	crashes atomic.Int64 // of its HTTP handler

	stop  context.CancelFunc
	ended chan struct{}
	err   error // of Run, once ended is closed
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// prepare returns a host that does not run yet, and does not retry its requests.
func (w *world) prepare(o replica.Options) *host {
	h := &host{w: w, machine: &sentence{}, link: faultstore.Open(w.bucket, controlplane.Options{Attempts: 1}), said: &syncBuffer{}}
	o.Logger = slog.New(slog.NewTextHandler(h.said, nil))
	var err error
	h.Node, err = replica.New(storm.WithLogSizes(h.link.Provider(), w.sizes), "words", h.machine, o)
	require.NoError(w, err)
	return h
}

func (h *host) start() *host {
	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	h.ended = make(chan struct{})
	go func() {
		defer close(h.ended)
		h.err = h.Run(ctx)
	}()
	h.w.Cleanup(func() {
		h.link.Thaw()
		_ = h.end() // the test has looked at it, if it matters
	})
	return h
}

func (h *host) end() error {
	h.stop()
	<-h.ended
	return h.err
}

// failure waits for Run to end by itself.
func (h *host) failure() error {
	select {
	case <-h.ended:
	case <-time.After(time.Minute):
		require.Fail(h.w, "the node goes on running")
	}
	return h.err
}

// patient returns a context that ends only if the test is failing.
func (w *world) patient() context.Context {
	ctx, cancel := context.WithTimeout(w.Context(), 5*time.Minute)
	w.Cleanup(cancel)
	return ctx
}

func (w *world) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.Context(), d)
	w.Cleanup(cancel)
	return ctx
}

func (w *world) leader(address string) *host {
	w.Helper()
	return w.prepare(replica.Options{Address: address}).start().awaitLeading()
}

func (w *world) follower(address string) *host {
	w.Helper()
	h := w.prepare(replica.Options{Address: address}).start()
	require.ErrorIs(w, h.AwaitLeader(w.patient()), replica.ErrNotLeader)
	return h
}

func (h *host) awaitLeading() *host {
	h.w.Helper()
	for ctx := h.w.patient(); !h.Status().Leader; time.Sleep(10 * time.Millisecond) {
		require.NoError(h.w, ctx.Err(), "the node never leads")
	}
	return h
}

// say proposes each word in turn.
func (h *host) say(words string) {
	h.w.Helper()
	for word := range strings.FieldsSeq(words) {
		_, err := h.Propose(h.w.patient(), []byte(word))
		require.NoError(h.w, err)
	}
}

// sayAndCompact also lets the snapshot that each word makes due be stored.
func (h *host) sayAndCompact(words string) {
	h.w.Helper()
	for word := range strings.FieldsSeq(words) {
		h.say(word)
		synctest.Wait()
	}
}

type outcome struct {
	text string
	err  error
}

// begin starts a call, and lets it get as far as it can without time passing.
func begin(call func() ([]byte, error)) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		text, err := call()
		done <- outcome{string(text), err}
	}()
	synctest.Wait()
	return done
}

func (h *host) beginSaying(word string) <-chan outcome {
	ctx := h.w.patient()
	return begin(func() ([]byte, error) { return h.Propose(ctx, []byte(word)) })
}

func (h *host) beginSayingOnce(key, word string) <-chan outcome {
	ctx := h.w.patient()
	return begin(func() ([]byte, error) { return h.ProposeOnce(ctx, key, []byte(word)) })
}

type reader func(context.Context, func() error) error

func (h *host) look(ctx context.Context, read reader) (text []byte, err error) {
	err = read(ctx, func() error {
		text = []byte(h.machine.String())
		return nil
	})
	return text, err
}

func (h *host) beginReading(read reader) <-chan outcome {
	ctx := h.w.patient()
	return begin(func() ([]byte, error) { return h.look(ctx, read) })
}

func (h *host) requireSentence(want string) {
	h.w.Helper()
	got, err := h.look(h.w.patient(), h.Read)
	require.NoError(h.w, err)
	require.Equal(h.w, want, string(got))
}

const slots = "/logs/words/slots/"

// gate holds requests, or their replies, until it is opened.
type gate chan struct{}

func (w *world) gate() (g gate, open func()) {
	g = make(gate)
	open = sync.OnceFunc(func() { close(g) })
	w.Cleanup(open)
	return g, open
}

func (g gate) holdRequest(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
	<-g
	return send(ctx)
}

func (g gate) holdReply(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
	err := send(ctx)
	<-g
	return err
}

// cutOff makes the requests for some keys fail.
func (h *host) cutOff(op faultstore.Op, key string) (heal func()) {
	return h.link.Inject(faultstore.Rule{Op: op, Key: key, Fault: faultstore.LoseRequest()})
}

func (w *world) log() *commitlog.Log {
	log, err := commitlog.New(storm.WithLogSizes(w.bucket.Provider(), w.sizes), "words", commitlog.Options{})
	require.NoError(w, err)
	return log
}

func (w *world) lease() *lease.Lease {
	l, err := lease.New(w.bucket.Provider(), lease.Options{Name: "words"})
	require.NoError(w, err)
	return l
}

// usurp has a new host take over from a leader that goes on thinking that it leads.
func (w *world) usurp(old *host) *host {
	w.Helper()
	old.link.Inject(faultstore.Rule{Key: "/leases/", Fault: faultstore.Delay(2 * time.Second)})
	status, err := w.lease().Inspect(w.Context())
	require.NoError(w, err)
	require.NoError(w, w.lease().ForceRelease(w.Context(), status.Fence))
	return w.leader("usurper:1")
}

// appendByHand appends as an operator could, under the log's own fence.
func (w *world) appendByHand(entries ...[]byte) *commitlog.Writer {
	fence, err := w.log().Floor(w.Context())
	require.NoError(w, err)
	writer, err := w.log().Open(w.Context(), max(fence, 1))
	require.NoError(w, err)
	_, err = writer.Append(w.Context(), entries...)
	require.NoError(w, err)
	return writer
}

package commitlog_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
)

func TestMain(m *testing.M) {
	storm.RepeatJitter()
	rig.MainSideBySide(m)
}

const folder = "_control/lineage/bucketplane/logs/orders/"

func slotKey(number int) string {
	if number%1000 == 0 {
		return fmt.Sprintf("%sblock-starts/%09d", folder, number/1000)
	}
	return fmt.Sprintf("%sslots/%09d/%03d", folder, number/1000, number%1000)
}

// world is one datastore, and the processes that use its log.
type world struct {
	*testing.T
	*rig.Site
	fiveMethods bool
	inFakeTime  bool
}

// everywhere runs a scenario on each back end, and on a store with only the five methods.
func everywhere(t *testing.T, scenario func(world)) {
	t.Parallel()
	if !testing.Short() {
		rig.Each(t, func(t *testing.T, site *rig.Site) { scenario(world{T: t, Site: site}) })
	}
	t.Run("five methods", func(t *testing.T) { scenario(world{T: t, Site: rig.New(t, rig.Memory), fiveMethods: true}) })
}

// simulated runs a scenario in memory, in fake time.
func simulated(t *testing.T, scenario func(world)) {
	synctest.Test(t, func(t *testing.T) { scenario(world{T: t, Site: rig.New(t, rig.Memory), inFakeTime: true}) })
}

type plainProvider struct {
	controlplane.Provider
	controlplane.WritableControlPlaneStore
}

func (p plainProvider) DatastoreControlPlaneStore() controlplane.WritableControlPlaneStore { return p }

// process returns a new process's view of the log, and the means to make it fail. It does
// not retry. In real time it sends no copies, or a busy machine would change which requests it makes.
func (w world) process() (*commitlog.Log, *faultstore.Handle) {
	handle := faultstore.Open(w.Open(w.T), controlplane.Options{Attempts: 1})
	p := handle.Provider()
	if w.fiveMethods {
		p = plainProvider{p, handle.Root()}
	}
	log := w.logOver(p)
	if !w.inFakeTime {
		log.SendNoCopies()
	}
	return log, handle
}

func (w world) logOver(p controlplane.Provider) *commitlog.Log {
	log, err := commitlog.New(p, "orders", commitlog.Options{})
	require.NoError(w, err)
	return log
}

func (w world) log() *commitlog.Log {
	log, _ := w.process()
	return log
}

// writer opens the log in a new process.
func (w world) writer(fence int64) (*commitlog.Writer, *faultstore.Handle) {
	w.Helper()
	log, handle := w.process()
	writer, err := log.Open(w.Context(), fence)
	require.NoError(w, err)
	return writer, handle
}

// commit appends each word in a slot of its own.
func (w world) commit(writer *commitlog.Writer, words string) {
	w.Helper()
	for word := range strings.FieldsSeq(words) {
		_, err := writer.Append(w.Context(), []byte(word))
		require.NoError(w, err)
	}
}

// compactAfter commits a word, and then compacts through it.
func (w world) compactAfter(writer *commitlog.Writer, word string) {
	w.Helper()
	w.commit(writer, word)
	require.NoError(w, writer.Compact(w.Context(), writer.Last(), []byte("through "+word)))
}

// read returns the entries after an index as words, and the failure that ended them.
func read(ctx context.Context, log *commitlog.Log, after int64) (string, error) {
	return wordsOf(log.Entries(ctx, after), after)
}

func wordsOf(entries iter.Seq2[commitlog.Entry, error], after int64) (string, error) {
	var words []string
	for entry, err := range entries {
		if err != nil {
			return strings.Join(words, " "), err
		}
		if after++; entry.Index != after {
			return "", fmt.Errorf("entry %d came in place of %d", entry.Index, after)
		}
		words = append(words, string(entry.Data))
	}
	return strings.Join(words, " "), nil
}

func (w world) requireEntries(after int64, want string) {
	w.Helper()
	got, err := read(w.Context(), w.log(), after)
	require.NoError(w, err)
	require.Equal(w, want, got)
}

// slots returns the numbers of the slots in the first block.
func (w world) slots() (numbers []int) {
	keys := w.Keys(w.T)
	for number := 1; number < 1000; number++ {
		if slices.Contains(keys, slotKey(number)) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// before is a fault that lets step run first.
func before(step func()) faultstore.Fault {
	return func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
		step()
		return send(ctx)
	}
}

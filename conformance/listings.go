package conformance

import (
	"context"
	"fmt"
	"slices"
)

// The cases for List. A lease finds the highest fence by it, so a key that is missed is a
// fence that is granted twice.

func (t *trial) listByPrefix(ctx context.Context) error {
	sibling := t.key("ab/1")
	nested := t.key("a/sub/3")
	second := t.key("a/2")
	first := t.key("a/1")
	dashed := t.key("a-b")
	capital, tenth := t.key("Apex"), t.key("a/10")
	var puts []step
	for _, key := range []string{sibling, nested, second, first, dashed, capital, tenth} {
		puts = append(puts, t.root.put(key, key))
	}
	return inOrder(ctx, append(puts,
		t.root.lists(t.name+"/a/", first, tenth, second, nested),
		t.root.lists(t.name+"/b"),
		explained("the prefix ignores case", t.root.lists(t.name+"/A", capital), t.root.lists(t.name+"/ap")),
		t.root.lists(t.name+"/a", dashed, first, tenth, second, nested, sibling),
		t.root.lists(t.name+"/", capital, dashed, first, tenth, second, nested, sibling),
		explained("the prefix is taken for a pattern",
			t.root.lists(t.name+"/a_"), t.root.lists(t.name+"/a%"), t.root.lists(t.name+"/a.b"), t.root.lists(t.name+"/[a]")),
		explained("the prefix matches in the middle of a key", t.root.lists(t.name[1:])))...)
}

// listAfterWrite lists at once after each kind of change, through both handles. It does so
// a few times, since a listing that lags may be lucky.
func (t *trial) listAfterWrite(ctx context.Context) error {
	other, err := t.newHandle(ctx)
	if err != nil {
		return err
	}
	folder := t.name + "/"
	steps := []step{t.root.lists(folder), other.lists(folder)}
	for round := range 3 {
		for _, w := range t.root.everyWrite() {
			key := t.key(fmt.Sprint(w.method, "-", round))
			steps = append(steps,
				w.store(key, "data"), explained("a listing lags behind "+w.method, other.lists(folder, key), t.root.lists(folder, key)),
				t.root.remove(key), explained("a listing lags behind Delete", other.lists(folder), t.root.lists(folder)))
		}
	}
	return inOrder(ctx, steps...)
}

func (t *trial) longListing(ctx context.Context) error {
	keys := make([]string, 1010) // S3's and GCS's pages hold 1,000
	for i := range keys {
		keys[i] = t.key(fmt.Sprintf("%04d", i))
	}
	if err := sideBySide(keys, func(key string) error { return t.root.put(key, "")(ctx) }); err != nil {
		return err
	}
	listed, err := t.root.List(ctx, t.name+"/")
	switch {
	case err != nil || slices.Equal(listed, keys):
		return err
	case differOnlyInOrder(listed, keys):
		return errUnsorted(fmt.Sprintf("a listing of %d keys", len(keys)))
	case len(listed) < len(keys):
		return fmt.Errorf("a listing stops at %d of %d keys", len(listed), len(keys))
	}
	return fmt.Errorf("a listing of %d keys gave %d, with some that are wrong or repeated", len(keys), len(listed))
}

package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// side spells a side as one character: a letter is a file's bytes, and "-" is nothing.
func side(c byte) Side { return Holding(strings.Trim(string(c), "-")) }

// The table in docs/sync.md. Each case is a base, a local file and an object.
var table = []struct {
	here, inTheBucket string
	cases             string
	pull, push        Action
	forcedPull        Action
	forcedPush        Action
}{
	{"unchanged", "unchanged", "aaa ---", Agree, Agree, Agree, Agree},
	{"unchanged", "changed", "aab --a", Download, Skip, Download, Skip},
	{"unchanged", "deleted", "aa-", DeleteFile, Skip, DeleteFile, Skip},
	{"changed", "unchanged", "aba -a-", Skip, Upload, Skip, Upload},
	{"deleted", "unchanged", "a-a", Skip, DeleteObject, Skip, DeleteObject},
	{"changed or deleted", "the same", "abb -aa a--", Agree, Agree, Agree, Agree},
	{"changed", "changed otherwise", "abc -ab", Conflict, Conflict, Download, Upload},
	{"changed", "deleted", "ab-", Conflict, Conflict, DeleteFile, Upload},
	{"deleted", "changed", "a-b", Conflict, Conflict, Download, DeleteObject},
}

func TestTheThreeWayDecisionIsTheTableInTheDocs(t *testing.T) {
	covered := map[string]bool{}
	for _, row := range table {
		for c := range strings.FieldsSeq(row.cases) {
			covered[c] = true
			next := func(goal Goal, force bool) Action {
				return Next(Facts{Goal: goal, Force: force, Base: side(c[0]), Local: side(c[1]), Entry: side(c[2]), Object: side(c[2])})
			}
			require.Equal(t, []Action{row.pull, row.push, row.forcedPull, row.forcedPush},
				[]Action{next(Pull, false), next(Push, false), next(Pull, true), next(Push, true)}, "%s here, %s in the bucket: %s", row.here, row.inTheBucket, c)
		}
	}
	for n := range 4 * 4 * 4 { // the table has every case, but for the choice of letters
		var c, letters []byte
		for _, b := range []byte{"-abc"[n%4], "-abc"[n/4%4], "-abc"[n/16]} {
			if b != '-' {
				if !slices.Contains(letters, b) {
					letters = append(letters, b)
				}
				b = 'a' + byte(slices.Index(letters, b))
			}
			c = append(c, b)
		}
		require.True(t, covered[string(c)], "%s", c)
	}
}

func TestTheCasesBeyondTheTable(t *testing.T) {
	a, b, none := side('a'), side('b'), side('-')
	for name, test := range map[string]struct {
		Facts
		want Action
	}{
		"a push trusts the write's condition":           {Facts{Goal: Push, Base: a, Local: b, Entry: a, CanWriteBlind: true}, Upload},
		"but not if the index has news":                 {Facts{Goal: Push, Base: a, Local: b, Entry: b}, Look},
		"or after an unfinished push":                   {Facts{Goal: Push, Base: a, Local: b, Entry: a, CanWriteBlind: true, Unfinished: true}, Look},
		"a pull downloads over an unchanged file":       {Facts{Goal: Pull, Base: a, Local: a, Entry: b}, Download},
		"also for an entry with no hash":                {Facts{Goal: Pull, Base: a, Local: a, Entry: Side{Kind: File}}, Download},
		"it looks before it deletes":                    {Facts{Goal: Pull, Base: a, Local: a, Entry: none}, Look},
		"and before it calls a conflict":                {Facts{Goal: Pull, Base: a, Local: none, Entry: b}, Look},
		"a first pull reads nothing that is here":       {Facts{Goal: Pull, Base: none, Local: a, Entry: a}, Agree},
		"an entry that is behind is no conflict":        {Facts{Goal: Pull, Base: a, Local: none, Entry: b, Object: a}, Skip},
		"an object without its entry is no deletion":    {Facts{Goal: Pull, Base: a, Local: a, Entry: none, Object: a}, SkipNoEntry},
		"nor is an entry without its object":            {Facts{Goal: Pull, Base: a, Local: a, Entry: b, Object: none}, SkipNoObject},
		"a push replaces its own unfinished upload":     {Facts{Goal: Push, Base: a, Local: a, Entry: a, Object: b, ObjectIsOurs: true}, Upload},
		"a pull does not fetch it":                      {Facts{Goal: Pull, Base: a, Local: a, Entry: b, Object: b, ObjectIsOurs: true}, Skip},
		"an inherited object stays at the root":         {Facts{Goal: Push, Base: a, Local: none, Entry: a, Object: Side{Inherited, "a"}}, DeleteEntry},
		"an unreadable file is no deletion":             {Facts{Goal: Push, Base: a, Local: Side{Kind: Unreadable}, Entry: a, CanWriteBlind: true}, Skip},
		"but an unfinished push's entry is still due":   {Facts{Goal: Push, Base: a, Local: Side{Kind: Unreadable}, Entry: a, Unfinished: true}, Look},
		"a push replaces a garbled object":              {Facts{Goal: Push, Base: none, Local: a, Entry: none, Object: a, ObjectIsGarbled: true}, Upload},
		"a pull leaves that alone":                      {Facts{Goal: Pull, Base: a, Local: b, Entry: b, Object: b, ObjectIsGarbled: true}, Agree},
		"a restore gives up a deletion":                 {Facts{Goal: Restore, Base: a, Local: none, Entry: a}, Download},
		"and an edit, but leaves a file that is intact": {Facts{Goal: Restore, Base: a, Local: a, Entry: a}, Agree},
	} {
		require.Equal(t, test.want, Next(test.Facts), name)
	}
}

func TestNoFactsLeadToAnActionThatLosesAChange(t *testing.T) {
	known := []Side{side('-'), side('a'), side('b'), side('c')}
	all := []Facts{{Goal: Pull}, {Goal: Push}, {Goal: Restore}}
	vary := func(n int, set func(*Facts, int)) {
		var varied []Facts
		for _, f := range all {
			for i := range n {
				set(&f, i)
				varied = append(varied, f)
			}
		}
		all = varied
	}
	locals, entries := append(slices.Clip(known), Side{Kind: Unreadable}), append(slices.Clip(known), Side{Kind: File})
	objects := append(slices.Clip(known), Side{}, Side{Inherited, "a"}, Side{Inherited, "b"})
	vary(len(known), func(f *Facts, i int) { f.Base = known[i] })
	vary(len(locals), func(f *Facts, i int) { f.Local = locals[i] })
	vary(len(entries), func(f *Facts, i int) { f.Entry = entries[i] })
	vary(len(objects), func(f *Facts, i int) { f.Object = objects[i] })
	vary(16, func(f *Facts, i int) {
		f.Force, f.Unfinished, f.ObjectIsOurs, f.CanWriteBlind = i&1 != 0, i&2 != 0, i&4 != 0, i&8 != 0
	})

	for _, f := range all {
		looked := f.Object.Kind != NotLookedAt
		if f.ObjectIsOurs && !looked {
			continue
		}
		sound := true
		switch step := Next(f); step {
		case Look:
			sound = !looked
		case Conflict:
			sound = looked && !f.Force && f.Goal != Restore
		case Download, DeleteFile:
			sound = f.Goal != Push && f.Local.Kind != Unreadable && (same(f.Local, f.Base) || f.Force || f.Goal == Restore) &&
				(step == Download || (f.Entry.Kind == Absent && f.Object.Kind == Absent))
		case Upload, DeleteObject, DeleteEntry:
			unchanged := (looked && same(f.Object, f.Base)) || (!looked && f.CanWriteBlind) || f.ObjectIsOurs
			sound = f.Goal == Push && f.Local.Kind != Unreadable && (unchanged || f.Force) &&
				(step == Upload) == f.Local.exists() && (step != DeleteObject || f.Object.Kind != Inherited)
		}
		if !sound {
			t.Fatalf("%+v leads to %q", f, Next(f))
		}
	}
}

package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/index"
)

// These are what package apply asks of a step.

func TestTheBaseThatAStepLeaves(t *testing.T) {
	old := state.Base{SHA256: "a", Stamp: "old", Version: "1", Entry: "1@then", Shard: "odd", Executable: true, CopiedAt: 1}
	atRoot := state.Base{SHA256: "a", AtRoot: true}
	object, inherited := remote.Object{SHA256: "b", Version: "2"}, remote.Object{SHA256: "b", Inherited: true}
	hashed, hashless := readRow("f - - b").Entry, index.NewEntry("f", 1, "", time.Time{})
	for says, test := range map[string]struct {
		goal   Goal
		before state.Base
		entry  index.Entry
		object remote.Object
		want   state.Base
	}{
		"a deletion leaves none":                     {Push, old, hashed, remote.Object{}, state.Base{}},
		"a push keeps the shard and the bit":         {Push, old, hashed, object, state.Base{SHA256: "b", Stamp: "new", Version: "2", Shard: "odd", Executable: true}},
		"and a copy at the root":                     {Push, atRoot, hashless, object, state.Base{SHA256: "b", Stamp: "new", Version: "2", AtRoot: true}},
		"a pull takes them from the entry":           {Pull, old, hashed, object, state.Base{SHA256: "b", Stamp: "new", Version: "2"}},
		"a copy stays one while its bytes do":        {Pull, old, hashed, remote.Object{SHA256: "a"}, state.Base{SHA256: "a", Stamp: "new", CopiedAt: 1}},
		"an inherited object is at the root":         {Pull, state.Base{}, hashed, inherited, state.Base{SHA256: "b", Stamp: "new", AtRoot: true}},
		"as a push finds too":                        {Push, state.Base{}, hashed, inherited, state.Base{SHA256: "b", Stamp: "new", AtRoot: true}},
		"it stays there through an edit":             {Pull, atRoot, hashed, object, state.Base{SHA256: "b", Stamp: "new", Version: "2", AtRoot: true}},
		"until swamp moves it, and writes no hashes": {Pull, atRoot, hashless, object, state.Base{SHA256: "b", Stamp: "new", Version: "2", Entry: state.Identify(hashless)}},
	} {
		s := Step{Change: &Change{Path: "f", Shard: "_root", Base: test.before, Entry: test.entry}}
		require.Equal(t, test.want, s.BaseFor(test.goal, test.object, "new"), says)
	}

	for row, version := range map[string]string{"f a a a": "v", "f - b b": ""} {
		s := Step{Change: readRow(row)}
		s.Object = remote.Object{SHA256: s.Base.SHA256, Version: s.Base.Version}
		require.Equal(t, state.Base{SHA256: s.Local.SHA256, Stamp: "new", Version: driver.Version(version)}, s.AgreedBase(Pull), "no version is made up")
	}
}

func TestTheBitThatAStepCarries(t *testing.T) {
	const none, set, cleared = index.NoBit, index.BitSet, index.BitClear
	for row, want := range map[string][3]index.Bit{ // by a pull, a restore, and a push that is done
		"f a a a": {none, cleared, none}, "f a A a": {none, cleared, set}, "f A a A": {none, set, cleared}, "f a B a": {none, cleared, none},
		"f a a A": {set, set, none}, "f A A a": {cleared, cleared, none}, "f A - A": {set, set, none}, "f a - a": {none, cleared, none},
		"f A A a no-bit": {none, none, set}, "f a a a no-bit": {none, none, none},
	} {
		s := &Step{Change: readRow(row)}
		of := func(goal Goal) *Plan { return &Plan{Request: Request{Goal: goal}, keepsBit: true} }
		require.Equal(t, want, [3]index.Bit{of(Pull).BitToPull(s), of(Restore).BitToPull(s), of(Push).BitToPush(s)}, row)
		require.Equal(t, row == "f A A a no-bit", of(Repair).BitToPush(s) != none, "a repair sends no change of %s", row)
	}
}

func TestAStepIsDecidedAgainAfterALostRace(t *testing.T) {
	for _, test := range []struct {
		goal   Goal
		row    string
		action Action
		hold   HoldKind
	}{
		{Push, "f a b a/a", Upload, ""}, {Push, "f a b a/b", Agree, ""}, {Push, "f a b a/c", Skip, BothEdited}, {Push, "f a b a/-", Skip, LocalEditedRemoteDeleted},
		{Repair, "f a a a/b", Skip, Warning},
	} {
		s := &Step{Change: readRow(test.row), Action: Upload}
		s.ObjectKnown = true
		p := Plan{Request: Request{Goal: test.goal}}
		require.Equal(t, test.hold, p.Reconsider(s).Kind, test.row)
		require.Equal(t, test.action, s.Action, test.row)
		require.Equal(t, test.hold != "", s.Held, test.row)
	}
}

func TestAMassDeletionIsToldWithTheWayBack(t *testing.T) {
	gone := func(side string) (rows []string) {
		for i := range 20 {
			rows = append(rows, fmt.Sprintf("f%d h%[1]d "+side, i))
		}
		return rows
	}
	warning := func(goal Goal, rows []string, changes ...func(*Snapshot)) string {
		p := newWorld(goal, example{given: strings.Join(rows, ","), with: changes}).plan(t)
		return fmt.Sprint(p.WarnOfMassDeletion(slices.Collect(p.Steps())))
	}
	require.Contains(t, warning(Push, gone("- h%[1]d")), "this push deletes 20 of 20 files; if that is a mistake")
	require.Contains(t, warning(Pull, gone("h%[1]d -")), "brings them back")
	require.Contains(t, warning(Pull, gone("h%[1]d -"), func(s *Snapshot) { s.NoTrash = true }), "the trash is off")
	require.Equal(t, "[]", warning(Pull, gone("h%[1]d -"), inStatus))
	require.Equal(t, "[]", warning(Push, gone("- h%[1]d, g%[1]d - h%[1]d -")), "they were moved")
	require.Equal(t, "[]", warning(Pull, gone("h%[1]d -, g%[1]d - - h%[1]d")), "they were moved")
}

func TestAStateIsCorrectedWithoutAStep(t *testing.T) {
	planFor := func(goal Goal, given string, changes ...func(*Snapshot)) Plan {
		return newWorld(goal, example{given: given, with: changes}).plan(t)
	}
	require.Equal(t, "new", planFor(Push, "f a A a", noBits).Corrections.Bases["f"].Stamp, "a file that was only touched")
	moved := planFor(Pull, "f a a b", func(s *Snapshot) { s.Changes[0].Entry, s.Changes[0].Shard = readRow("f a a a").Entry, "odd" })
	require.Equal(t, "odd", moved.Corrections.Bases["f"].Shard, "an entry that has only moved")
	require.Empty(t, moved.Units)
	require.Empty(t, planFor(Pull, "f a b c").Units[0].Steps[0].Base.Stamp, "a file that has changed")
	require.NotEmpty(t, planFor(Pull, "f a a c").Units[0].Steps[0].Base.Stamp)
	require.NotEmpty(t, planFor(Pull, "f a b c", conflicted("f")).Units[0].Steps[0].Base.Stamp, "one that was not read")
	require.True(t, planFor(Repair, "f a a a/-").Corrections.RereadIndex)
	require.False(t, planFor(Repair, "f a a a").Corrections.RereadIndex)
	require.Empty(t, planFor(Push, "f - a - unusable").Units, "a path that is held back is not journalled")
	require.Len(t, planFor(Push, "f a b a/c, g a c b").Units, 2, "but the entry of a conflict is mended")

	for given, isForgotten := range map[string]bool{"f a a b at-root no-hash": true, "f a a b no-hash": false, "f a a b at-root": false, "f a a - at-root": false} {
		require.Equal(t, isForgotten, planFor(Pull, given).Corrections.Forget != nil, "swamp's move: %s", given)
	}
}

func TestAHoldSaysWhy(t *testing.T) {
	passedOver := func(s *Snapshot) {
		s.PassedOver = map[string]bool{paths.StateFolder: true, "_index": true, "build/deep": false}
	}
	for _, test := range []struct {
		goal Goal
		example
	}{
		{Restore, example{"", "f a - a", with(selecting("typo")), "typo failure not found: the index has nothing"}},
		{RestoreFromTrash, example{"", "f - - - run-1", with(selecting("typo")), "typo failure not found: the trash has nothing"}},
		{Push, example{"", "x.db a b a changing", nil, "x.db failure its database changed"}},
		{Push, example{"", "f a b a changing", nil, "f failure it changed while"}},
		{Push, example{"", "x.db a b a unreadable", nil, "x.db failure trouble"}},
		{Pull, example{"", "f a a b vanished", nil, "f failure file does not exist"}},
		{Restore, example{"", "f a b a changing", with(selecting("f")), "f both-edited"}},
		{Pull, example{"", strings.Repeat("x", 5000) + " - - a unusable", nil, " failure trouble}]$"}},
		{Push, example{"", "f a a a", with(passedOver, ignoring("build")), `^\[{_index skipped its name is reserved.*} {build skipped it is ignored by "build"[^{]*$`}},
		{Push, example{"", "d/f a - a", with(atMost(0), inStatus), `1 of 1 files are missing here.*Most of them are in "d"`}},
		{Push, example{"", "f a - a", with(atMost(0), inStatus), `100%}]$`}},
	} {
		holds := fmt.Sprint(newWorld(test.goal, test.example).plan(t).Holds)
		require.Regexp(t, test.want, holds)
		require.Less(t, len(holds), 1000)
	}
}

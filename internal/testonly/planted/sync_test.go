package planted

var syncSimulation = check{"sync's simulation", ".", "./cachesync", "TestSimulation"}

func syncRule(run string) check { return check{"regression test", ".", "./cachesync", run} }

func stateRule(run string) check {
	return check{"regression test", ".", "./cachesync/internal/state", run}
}

var (
	syncPowerCuts  = check{"power-cut tests", ".", "./cachesync", "PowerCut"}
	storePowerCuts = check{"power-cut tests", ".", "./localstore", "PowerCut"}
)

const (
	lostEdit      = "an edit was lost"
	planFolder    = "cachesync/internal/plan/"
	applyFolder   = "cachesync/internal/apply/"
	observeFolder = "cachesync/internal/observe/"
	watchFolder   = "cachesync/internal/watch/"
	stateFolder   = "cachesync/internal/state/"
	treeFolder    = "cachesync/internal/worktree/"
	remoteFolder  = "cachesync/internal/remote/"
)

func init() { bugs = append(append(bugs, syncBugs...), missingFlushes...) }

var syncBugs = []bug{
	{"a pull overwrites unpushed edits", planFolder + "next.go",
		"!same(target, f.Base) && !f.Force:", "!same(target, f.Base) && !f.Force && f.Goal == Push:", syncSimulation, lostEdit},
	{"the last push wins silently", planFolder + "next.go",
		"!same(target, f.Base) && !f.Force:", "!same(target, f.Base) && !f.Force && f.Goal != Push:", syncSimulation, lostEdit},
	{"a copied state deletes what is missing", planFolder + "place.go",
		"\t\tp.forgetMissing(place.Doubted)\n\t\tp.Corrections.DisownPushes = true\n", "", syncSimulation, lostEdit},
	{"another index passes for ours", remoteFolder + "identity.go",
		"if len(x.last.IDs) == 0 || ", "if true || ", syncSimulation, lostEdit},
	{"a pull keeps no trash", applyFolder + "download.go",
		"Keep = !r.plan.NoTrash && !j.bypassesTrash", "Keep = false", syncSimulation, lostEdit},
	{"a push does not know its own uploads", stateFolder + "journal.go",
		`return id != "" && (`, `return false && (`, syncRule("TestAPullAfterAStoppedPush"), `"logs/edited":"4"`},
	{"two pushes share a mark", stateFolder + "journal.go",
		"journal, rand.Text(), true", "journal, (s.PushID + rand.Text())[:26], true", syncRule("TestTwoCopies/snapshot/sharded/memory"), `Expected error with "conflict"`},
	{"a killed pull is forgotten", applyFolder + "directory.go",
		"d.State.SetPulled(line.Path, line.Base)", "", syncRule("TestWhatAKilledPullDid/memory"), "changed both here and in the bucket"},
	{"a refilled shard is unlisted", remoteFolder + "shardedcommit.go",
		`if now.Version == s.After || now.Version == "" {`, "if _ = now; true {", syncRule("TestAShardThatAPeerRefilled/fake-gcs"), "actual  : map[string]string{}"},
	{"a changed file is uploaded under its old hash", "cachesync/internal/content/verified.go",
		"if maphash.Bytes(blockSeed, b.data[:n]) != v.want.blocks[number] {", "if _ = maphash.Bytes; n < 0 {", syncRule("TestAFileThatChangesWhile/./fake-gcs"), "the changed file was uploaded"},
	{"a moved file is deleted before its new name is indexed", planFolder + "moves.go",
		"s.phase = DeleteMoved", "", syncRule("TestARenamedFolderIsUnder"), "the bucket has neither name"},
	{"every service is trusted with the condition on a delete", remoteFolder + "deletions.go",
		"if errors.Is(err, controlplane.ErrConflict) {", "if err == nil || errors.Is(err, controlplane.ErrConflict) {", syncRule("TestManyDeletions/fake-gcs"), "docs/007"},
	{"a sync pulls before it refuses to push", "cachesync/internal/session/session.go",
		"!plan.MayRefusePush(&seen.Snapshot)", "true", syncRule("TestASyncRefusesToDelete/memory"), "20 of 21 files"},
	{"a watch sends a deletion in instalments", planFolder + "deletions.go",
		"if !d.DeletionUnderWay {", "if true {", syncRule("TestAWatchRefusesADeletion"), "too many deletions"},
	{"an ignored file is taken as deleted", planFolder + "plan.go",
		"holdIgnored, ", "", syncRule("TestIgnoringARemovedPath"), "Should be empty"},
	{"news of a path that was ignored is missed", planFolder + "ignoring.go",
		"p.Corrections.RereadIndex = true", "", syncRule("TestCeasingToIgnore/memory"), "x/both"},
	{"a watch goes by an ignore file that is being saved", watchFolder + "rules.go",
		"return read.And(f.earlier),", "return read,", syncRule("TestAWatchIgnoresMore"), "infra/.env"},
	{"a peer's rules are taken whatever they expose", planFolder + "ignoring.go",
		"if fetched.Exposes != \"\" {", "if false {", syncRule("TestAPeersChangeOfTheRules"), `with "conflict"`},
	{"a rebuilt shard is trusted", planFolder + "plan.go",
		"distrustRebuiltShards, ", "", syncRule("TestAShardRebuiltFrom"), "docs/added"},
	{"a repair sends whatever is here", planFolder + "repair.go",
		"s.Local.SHA256 == lost", "lost != \"\"", syncRule("TestARepairNeverReverts/memory"), "needs repair"},
	{"a repair reverts a push that has not finished", planFolder + "repair.go",
		"case c.Object.SelfHashed || ", "case ", syncRule("TestARepairNeverReverts/memory"), "docs/unindexed"},
	{"the bucket's rules do not count until they are taken", planFolder + "plan.go",
		"holdWhatTheBucketIgnores, ", "", syncSimulation, "always ignored"},
	{"a watch forgets the rules of a file that vanishes", watchFolder + "rules.go",
		"isKept = state == observe.FileMissing && f.wasPresent", "", syncRule("TestAWatchKeepsTheRules"), "it is held back"},
	{"a scan takes a deletion that was not notified for ended", watchFolder + "deletions.go",
		"cmp.Or(d.missingSince(path), now)", "d.missingSince(path)", syncSimulation, "a part of a deletion"},
	{"any log comes back from the trash", planFolder + "plan.go",
		"keepDatabasesOfOneMoment, ", "", syncRule("TestARestoreFromTheTrashPutsNoOldLog"), "10 rows"},
	{"an open database is pulled", treeFolder + "tree.go",
		"return t.root.HasRangeLock(path)", "return false", syncSimulation, "open database was changed"},
	{"other rules are installed than were judged", applyFolder + "download.go",
		"if j.Judged != nil {", "if false {", syncRule("TestOnlyTheRulesThatWereJudged"), "infra/.env"},
	{"a repair does not wait for a push", planFolder + "plan.go",
		"holdFreshDamage, ", "", syncRule("TestARepairLeavesAPeersDeletion"), "docs/000"},
	{"the amendments of an older state count", stateFolder + "amendments.go",
		` || s.Generation == "" || line.Generation != s.Generation {`, " {", stateRule("TestOnlyTheAmendments"), "those of an older state"},
	{"a stage ends the journal of what it has not sent", applyFolder + "stages.go",
		"\ts.rememberIndex(", "\ts.State.EndPush(nil)\n\ts.rememberIndex(", syncRule("TestAPushInStages"), "changed both here and in the bucket"},
}

// missingFlushes has one bug for each flush in the product.
var missingFlushes = []bug{
	{"no flush of a download", treeFolder + "replace.go",
		", r.With.finish(t.batchesFor(r.Path)))", ")", syncRule("TestAPowerCutKeepsAFile"), `"seed":""`},
	{"no flush of the folders before the state", applyFolder + "directory.go",
		"if err := d.Tree.FlushFolders(); err != nil {", "if err := error(nil); err != nil {", syncPowerCuts, "Not equal"},
	{"no flush of a pull's folders", treeFolder + "replace.go",
		"t.markUnflushed(r.Path)", "", syncRule("TestAPowerCutInAFirstPull"), "Should be zero"},
	{"no flush of a killed pull's folders", applyFolder + "directory.go",
		"d.Tree.MarkUnflushed(line.Path)", "", syncPowerCuts, "Not equal"},
	{"no flush of a push's folders", applyFolder + "send.go",
		"j.Change\n\t\tr.Tree.MarkUnflushed(j.Path)", "j.Change", syncPowerCuts, "does not contain"},
	{"no flush of the folders of a file that a pull agrees on", applyFolder + "apply.go",
		"r.Tree.MarkUnflushed(j.Path)", "", syncPowerCuts, "Not equal"},
	{"no flush of a file that is agreed on", applyFolder + "apply.go",
		"r.Tree.FlushFile(j.Path)", "error(nil)", syncPowerCuts, "Error"},
	{"no flush of a file that is uploaded", applyFolder + "upload.go",
		"r.Tree.FlushFile(j.Path)", "error(nil)", syncPowerCuts, "does not contain"},
	{"no flush of the state", stateFolder + "store.go",
		"disk.FlushAndClose(f)", "f.Close()", syncPowerCuts, "damaged"},
	{"no flush of the state's name", stateFolder + "store.go",
		"disk.Flush(s.root, paths.StateFolder)", "error(nil)", syncPowerCuts, "Error"},
	{"no flush of the pull log's name", stateFolder + "pulllog.go",
		"disk.Flush(s.root, paths.StateFolder)", "error(nil)", syncPowerCuts, "Not equal"},
	{"no flush of a deletion in the pull log", stateFolder + "pulllog.go",
		"return batches.Flush(s.log.Sync)", "return nil", syncPowerCuts, "Not equal"},
	{"no flush of a name in the trash", treeFolder + "trash.go",
		"return disk.Flush(t.root, path.Dir(kept)) })", "return nil })", syncPowerCuts, "neither the directory nor the trash"},
	{"no flush of a copy in the trash", treeFolder + "trash.go",
		"errors.Join(s.takeAccessOf(info), s.finish(nil))", "s.takeAccessOf(info)", syncPowerCuts, "neither the directory nor the trash"},
	{"no flush of a table's name", stateFolder + "tablefile.go",
		"err := disk.Flush(s.root, paths.StateFolder)", "err := error(nil)", syncRule("TestAPowerCutWhileATable"), "that it names is missing"},
	{"no flush of the executable bit", treeFolder + "executable.go",
		"return t.FlushFile(path)", "return nil", syncPowerCuts, "Should be zero"},
	{"no flush of an object that a repair keeps", treeFolder + "trash.go",
		"errors.Join(err, s.finish(nil))", "errors.Join(err)", syncPowerCuts, "junk"},
	{"no flush of the name of an object that a repair keeps", treeFolder + "trash.go",
		"errors.Join(s.rename(kept), disk.Flush(t.root, path.Dir(kept)))", "s.rename(kept)", syncPowerCuts, "junk"},
	{"no flush of a batch", "internal/disk/batch.go",
		"mine.err = b.volume.Sync()", "mine.err = nil", syncPowerCuts, "in_batches"},
	{"no flush of a new folder's name", "internal/disk/flush.go",
		"Flush(d, parent)", "error(nil)", syncPowerCuts, "Error"},

	{"no flush of an object", "localstore/directory.go",
		"disk.FlushAndClose(temp)", "temp.Close()", storePowerCuts, "damaged"},
	{"no flush of an object's name", "localstore/directory.go",
		"return disk.Flush(d.disk, filepath.Dir(path))", "return nil", storePowerCuts, "was acknowledged"},
	{"no flush of the layout", "localstore/home.go",
		"disk.FlushAndClose(f)", "f.Close()", storePowerCuts, "does not describe layout"},
	{"no flush of the layout's name", "localstore/home.go",
		"return disk.Flush(d.disk, d.home)", "return nil", storePowerCuts, "was acknowledged"},
}

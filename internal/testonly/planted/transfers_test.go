package planted

func transferRule(run string) check { return check{"regression test", ".", "./controlplane", run} }

const (
	partsFile  = "controlplane/parts.go"
	streamFile = "controlplane/stream.go"
	rangesFile = "controlplane/ranges.go"
	notesFile  = "cachesync/internal/apply/uploadnotes.go"
	limitsFile = "internal/flow/limits.go"
)

func init() { bugs = append(bugs, transferBugs...) }

var transferBugs = []bug{
	{"a download is not pinned to its version", streamFile,
		"if attrs.Version != s.attrs.Version {", "if false {", transferRule("TestALargeDownloadNeverMixes"), "two versions were mixed"},
	{"a download's progress earns no tries", streamFile,
		"\t\t\ts.breaks = 0\n", "", transferRule("TestABrokenDownloadResumes"), "broke off"},
	{"a range that the disk refused counts as stored", rangesFile,
		"file.WriteAt(block, offset); err != nil {", "file.WriteAt(block, offset); err != nil && false {", transferRule("TestADownloadDeliversNothing"), "refusal was lost"},
	{"ranges go on after a download is closed", rangesFile,
		"\tr.cancel()\n\tfor _, fetched := range r.queue {\n\t\t<-fetched.done\n\t}\n", "", transferRule("TestAClosedDownloadWritesNoMore"), "written after the close"},
	{"a download's failed early flush is forgotten", treeFolder + "staged.go",
		"s.finishErr = errors.Join(s.earlyFlushes.Wait(), ", "_ = s.earlyFlushes.Wait(); s.finishErr = errors.Join(", check{"regression test", ".", "./cachesync/internal/worktree", "TestADownloadWhoseEarlyFlush"}, "flush was forgotten"},
	{"S3's answer to a range is not checked", "s3store/read.go",
		"if err == nil && !strings.HasPrefix(served,", "if false && !strings.HasPrefix(served,", transferRule("TestEachCloudServesRanges/ministack"), "other bytes"},
	{"S3 completes an upload without its condition", "s3store/upload.go",
		"IfNoneMatch: u.ifNoneMatch, ", "", transferRule("TestAPolicyWithOnlyPutObject"), "the service's own condition holds"},
	{"parts trust the service with their condition", partsFile,
		"return brokenCondition(p.options.Condition, found.Version)", "_ = found; return nil", transferRule("TestARivalsWriteIsKept"), "the rival's write was replaced"},
	{"a lost completion is taken for a failure", partsFile,
		"p.lost = p.lost || lost", "_ = lost", transferRule("TestACompletionWithoutEvidence"), "outcome unknown"},
	{"a failed upload is not aborted", partsFile,
		"err == nil || p.discard(ctx, name)", "err == nil", transferRule("TestAnUploadThatFailsLeavesNoParts"), "parts were left"},
	{"an upload's session is shown", "gcsstore/upload.go",
		`strings.ReplaceAll(text, secret, "(hidden)")`, "text + secret[:0]", transferRule("TestAnUploadsSessionOnGCS"), "the session was shown"},
	{"an upload's note is not flushed", notesFile,
		"disk.FlushAndClose(f)", "f.Close()", syncRule("TestAnUploadInPartsThatIsKilled"), "parts were left"},
	{"a copied directory aborts the original's upload", notesFile,
		" && note.Directory == n.directory", "", syncRule("TestACopyOfADirectoryDoesNotAbort"), "another directory's upload was aborted"},
	{"a slow line is filled", limitsFile,
		"bytesAhead+r.weight <= l.bytes", "bytesAhead >= 0", syncRule("TestASyncOnASlowLine"), "the lease was lost"},
	{"throttling slows only one request", limitsFile,
		"l.requests = max(l.requests-1, 1)", "", syncRule("TestAThrottledSyncBacksOff"), "it did not back off"},
	{"others' progress earns no attempts", "controlplane/retry.go",
		"forgiven = n - 1", "", syncRule("TestARequestKeepsTrying"), "it ran out of attempts"},
	{"throttling hides a lost race", "controlplane/write.go",
		"(gate != nil && w.condition.Kind == driver.IfVersion)", "false", syncRule("TestSixteenCaches"), "slow down"},
}

package planted

var properties = check{"sync property test", ".", "./cachesync", "TestNoEditIsLost"}

func syncRule(run string) check { return check{"regression test", ".", "./cachesync", run} }

const lostEdit = "an edit was lost"

func init() { bugs = append(bugs, syncBugs...) }

var syncBugs = []bug{
	{"a pull overwrites unpushed edits", "cachesync/pullfile.go",
		"case here.sha256 == in.base.SHA256 || r.Force:", "case true:", properties, lostEdit},
	{"the last push wins silently", "cachesync/pushfile.go",
		"case c.there.sha256 != c.base.SHA256 && !r.Force:", "case false:", properties, lostEdit},
	{"a push does not know its own uploads", "cachesync/push.go",
		"r.state.PushID = rand.Text()", "_ = rand.Text()", syncRule("TestAPullAfterAStoppedPush"), `"logs/edited":"4"`},
	{"a killed pull is forgotten", "cachesync/pulllog.go",
		"r.state.pulled(line.Path, line.File)", "", syncRule("TestWhatAKilledPullDid/fake-gcs"), "changed both here and in the bucket"},
	{"a refilled shard is unlisted", "cachesync/commit.go",
		`if now.Version == s.version || now.Version == "" {`, "if _ = now; true {", syncRule("TestAShardThatAPeerRefilled/fake-gcs"), "actual  : map[string]string{}"},
	{"a changed file is uploaded under its old hash", "cachesync/content.go",
		"if maphash.Bytes(blockSeed, h.block[:n]) != h.blocks[number] {", "if n < 0 {", syncRule("TestAFileThatChangesWhile/./fake-gcs"), "the changed file was uploaded"},
}

//go:build linux

package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

// fix has the model play a script for a fix, and returns what was pushed and said.
func (w *world) fix(script model.Script) (pushed, reply string) {
	w.t.Helper()
	w.play(script)
	w.askFix()
	w.once()
	return w.fixOutcome()
}

func runs(commands ...string) model.Script { return model.Script{Run: commands} }

func TestFieldCheckSeesOnlyWhatWasBuiltFromTheCandidate(t *testing.T) {
	w := newWorld(t)
	w.commitToMain(git.Text(".gitignore", "dist/\nnode_modules/\npackage-lock.json\n"), git.Text("index.js", "console.log('old')\n"),
		git.Text("package.json", `{"name": "cart", "scripts": {"prepare": "mkdir -p dist && cp index.js dist/"}}`))
	w.configure("[[repositories]]", `setup.command = ["npm", "install", "--no-audit"]`+"\n"+`checks = [{ id = "test", command = ["node", "dist/index.js"] }]`)
	script := runs("echo 'not valid(' >index.js")
	script.Revisions = []model.Script{runs(`echo "console.log('new')" >index.js`)}
	pushed, _ := w.fix(script)

	expect.Contains(t, w.run("jobs", "tail", "1").stdout.String(), "SyntaxError")
	expect.Equal(t, "index.js", w.git(w.Fork, "show", pushed+":index.js"), "console.log('new')")
}

func TestFieldNewFileIsBuiltBeforeItIsChecked(t *testing.T) {
	w := newWorld(t)
	w.commitToMain(git.Text(".gitignore", "dist\n"), git.Text("src/a.sh", "true\n"))
	w.configure("[[repositories]]", `setup.command = ["sh", "-c", "cat src/* >dist"]`+"\n"+`checks = [{ id = "test", command = ["sh", "dist"] }]`)
	pushed, reply := w.fix(runs("echo 'not valid(' >src/b.sh"))
	expect.Equal(t, "pushed", pushed, "")
	expect.Contains(t, reply, "Syntax error")
}

func TestFieldSetupThatOnlyFetchesIsNotRepeatedForANewFile(t *testing.T) {
	w := newWorld(t)
	w.configure("[[repositories]]", `setup.command = ["sh", "-c", "ls && cat go.mod && test -n \"$HTTPS_PROXY\""]`+"\n"+`checks = [{ id = "test", command = ["true"] }]`)
	_, reply := w.fix(runs("echo package widgets >new.go; echo more >>README.md"))
	expect.Contains(t, reply, "Checks that passed")
}

func TestFieldSetupThatCanNeverBeRepeatedCostsNothing(t *testing.T) {
	w := newWorld(t)
	w.configure("[[repositories]]", `setup.command = ["sh", "-c", "git show HEAD:go.mod && test -n \"$HTTPS_PROXY\""]`+"\n"+`checks = [{ id = "test", command = ["true"] }]`)
	_, reply := w.fix(edit)
	expect.Contains(t, reply, "setup_failed", "uses Git")
	expect.Equal(t, "calls", w.calls(), 0)
}

func TestFieldSetupIsNeverRepeatedWithANetwork(t *testing.T) {
	for name, build := range map[string]string{"a copy": "cp go.mod dist", "a hard link": "ln go.mod dist"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			host, download, hits := registry(t)
			w.commitToMain(git.Text(".gitignore", "dist\n"))
			w.configure("[[repositories]]", fmt.Sprintf("allow_hosts = [%q]\nsetup.command = [\"sh\", \"-c\", %q]\n"+`checks = [{ id = "test", command = ["true"] }]`,
				host, download+" | grep genuine && "+build))
			pushed, reply := w.fix(runs("echo changed >go.mod"))
			expect.Equal(t, "pushed", pushed, "")
			expect.Contains(t, reply, "What setup makes depends on go.mod")
			expect.Equal(t, "downloads", hits.Load(), 1)
		})
	}
}

func TestFieldReplyNamesTheFilesAndLeadsWithChangedTests(t *testing.T) {
	w := newWorld(t)
	w.commitToMain(git.Text("run.sh", "exit 1\n"))
	w.configure("[[repositories]]", `checks = [{ id = "test", command = ["sh", "run.sh"] }]`)
	_, reply := w.fix(runs("echo 'echo ok' >run.sh; echo more >>README.md"))
	expect.Contains(t, reply, " result -->\n**This changes tests or their configuration,**", "a check: `run.sh`.", "2 files changed (`README.md`, `run.sh`)")
}

func TestFieldFixIsStoredAsGitWouldStoreIt(t *testing.T) {
	w := newWorld(t)
	w.commitToMain(git.Text(".gitattributes", "*.bat text eol=crlf\n*.txt text=auto\n*.psd filter=lfs\n"),
		git.Text("same.bat", "a\n"), git.Text("windows.txt", "a\r\n"))
	script := runs(`printf 'a\r\nb\r\n' | tee run.bat windows.txt raw.dat; printf 'a\r\n' >same.bat; echo x >art.psd; : >.gitattributes`)
	script.Revisions = []model.Script{runs("rm art.psd")}
	pushed, _ := w.fix(script)

	expect.Contains(t, w.read("model.jsonl"), "art.psd: filter=lfs")
	stored := map[string]string{}
	for name := range strings.FieldsSeq(w.git(w.Fork, "show", "--format=", "--name-only", pushed)) {
		stored[name] = w.git(w.Fork, "show", pushed+":"+name)
	}
	expect.Equal(t, "the files", stored, map[string]string{".gitattributes": "", "run.bat": "a\nb", "windows.txt": "a\r\nb\r", "raw.dat": "a\r\nb\r"})
}

func TestFieldIgnoredFileIsNeverDroppedInSilence(t *testing.T) {
	w := newWorld(t)
	w.commitToMain(git.Text(".gitignore", "lib/\n*.pyc\n.cache/\ncoverage/\n"))
	script := runs(`mkdir lib .cache; echo package lib >lib/new.go; printf 'a\0' >x.pyc; echo tag | tee .cache/CACHEDIR.TAG .cache/junk; echo more >>README.md`,
		"mkdir coverage; for i in $(seq 150); do echo x >coverage/$i; done")
	script.Revisions = []model.Script{{Say: "So be it."}}
	pushed, reply := w.fix(script)

	expect.Equal(t, "pushed", pushed != "", true)
	expect.Contains(t, w.read("model.jsonl"), `just answer again\ncoverage/\nlib/new.go\nend of`)
	expect.Contains(t, reply, "So be it.", "not part of the change: `coverage/`, `lib/new.go`.")
}

func TestFieldSizeOfTheChangeCounts(t *testing.T) {
	w := newWorld(t)
	w.commitToMain(git.Text("deps.lock", strings.Repeat("a line of a lock file\n", 70_000)))
	script := runs("sed -i '1s/a/one/' deps.lock; seq 300000 >large")
	script.Revisions = []model.Script{runs("rm large")}
	pushed, _ := w.fix(script)

	expect.Contains(t, w.read("model.jsonl"), "max_fix_bytes", "large adds 1988895 bytes")
	expect.Equal(t, "the change", w.git(w.Fork, "show", "--format=", "--numstat", pushed), "1\t1\tdeps.lock")
}

func TestFieldFailedFixEndsAtTheFirstRepeatAndShowsWhy(t *testing.T) {
	w := newWorld(t)
	w.configure("[[repositories]]", `checks = [{ id = "test", command = ["sh", "-c", "echo cause $((6*7)); seq 2000; exit 1"] }]`)
	_, reply := w.fix(runs("echo wrong >README.md"))

	tail := w.run("jobs", "tail", "1").stdout.String()
	expect.Equal(t, "calls and checks", []int{strings.Count(tail, "main call:"), strings.Count(tail, "check test failed")}, []int{2, 1})
	expect.Contains(t, reply, "checks_failed", "cause 42", "\n2000\n")
	expect.Contains(t, tail, "cause 42")
}

func TestFieldFailedSetupShowsItsCause(t *testing.T) {
	w := newWorld(t)
	w.commitToMain(git.Text("package.json", "{}"))
	w.configure("[[repositories]]", `setup.command = ["npm", "ci"]`)
	_, reply := w.fix(edit)
	expect.Contains(t, reply, "existing package-lock.json")
	expect.Contains(t, w.run("jobs", "tail", "1").stdout.String(), "existing package-lock.json")
}

func TestFieldCommitSaysWhatChanged(t *testing.T) {
	w := newWorld(t)
	script := edit
	script.Commit = "Round the total down\n\nIt was rounded up. Fixes #9.\n\nCo-authored-by: Somebody <a@example.com>"
	pushed, reply := w.fix(script)
	expect.Contains(t, w.git(w.Fork, "log", "-1", "--format=%s|%b", pushed), "Round the total down|It was rounded up. Fixes # 9.")
	expect.Equal(t, "trailers", w.git(w.Fork, "log", "-1", "--format=%(trailers:keyonly)", pushed), "Minion-Request\n")
	expect.Contains(t, reply, "title=Round+the+total+down")
}

func TestFieldPushThatTimesOutOnGitHubIsTriedAgain(t *testing.T) {
	w := newWorld(t)
	w.Hub.RejectPush(hub.WorkflowTimeout)
	pushed, reply := w.fix(edit)
	expect.Contains(t, reply, "Pushed "+pushed)
	expect.Equal(t, "pushes", w.hits("POST", "git-receive-pack"), 2)
}

func TestFieldTokenNeedsTheScopeWorkflow(t *testing.T) {
	w := newWorld(t)
	w.Hub.Change(func() { w.Bot.Scopes = "repo" })
	expect.Contains(t, w.run("check").stdout.String(), "give the token the scope workflow")

	w.commitToMain(git.Text(".github/workflows/ci.yml", "on: push\n"))
	w.start("serve").awaitLog("serving")
	w.Hub.Change(func() { w.Bot.Scopes = "repo, workflow" }) // with no restart
	w.play(edit)
	replied := w.newHold()
	replied.release()
	w.Hub.Inject(hub.Fault{Match: "^POST .*/issues/1/comments$", Times: 1, Before: replied.keep})
	w.askFix()
	await(t, replied.arrived, "the reply")
	w.run("jobs", "tail", "1")
	w.expectJobs("published")
}

func TestFieldFixOnAPullRequestNamesAddress(t *testing.T) {
	w := newWorld(t)
	w.Hub.Say(w.Pull, w.Writer, "@minion-bot fix")
	w.once()
	expect.Contains(t, w.Hub.Posts(w.Pull, w.Bot, hub.Comment)[0].Body, "use `address`")
}

//go:build linux

package tests

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

// rebase moves the pull request's files, as they are, onto a default branch that has gained a file.
func (w *world) rebase(files ...git.File) {
	w.commitToMain(git.Text("upstream.txt", "From upstream.\n"))
	base := w.git(w.Repository, "rev-parse", "main")
	w.Hub.Change(func() { w.Pull.Base = base })
	w.push(base, files...)
}

func (w *world) lastPrompt() string {
	return strings.Join(w.modelRequests()[len(w.modelRequests())-1].Said, "\n")
}

func TestFollowReviewsAcrossAPushAndARebase(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		again := func(script model.Script) (body, prompt string) {
			w.play(script)
			w.ask()
			w.once()
			return w.posts(hub.Review)[len(w.posts(hub.Review))-1].Body, w.lastPrompt()
		}
		first := w.Pull.Head
		again(model.Script{Findings: []model.Finding{onLine(22, "Rounding"), onLine(20, "Range")}})

		cart := git.Text("cart.go", w.git(w.Repository, "show", first+":cart.go")+"\n// Pushed.\n")
		w.push(first, cart)
		body, prompt := again(model.Script{Fixed: []int{2}, Findings: []model.Finding{onLine(21, "rounding."), onLine(19, "Naming")}})
		expect.Contains(t, body, "changed since "+first, "1 new finding", "1 earlier finding still open", "1 earlier finding fixed", "**Fixed:** Range", "):** Rounding")
		expect.Contains(t, prompt, "+// Pushed.", "1. Rounding", "2. Range")
		expect.Lacks(t, prompt, "+func ")

		w.rebase(cart, git.Text("more.go", "package widgets\n"))
		body, prompt = again(model.Script{Run: []string{"git log -1 --format=%s minion/reviewed"}, Findings: []model.Finding{onLine(22, "Rounding"), onLine(19, "Naming")}})
		expect.Contains(t, body, "no new findings", "2 earlier findings still open")
		expect.Contains(t, prompt+w.outputs()[0], "+package widgets", "More\n")
		expect.Lacks(t, prompt+body, "From upstream.", "Pushed.", "Range")
		expect.Equal(t, "line comments", len(w.posts(hub.LineComment)), 3)
	})
}

func TestFollowSettingsLeaveFindingsOutAndCountThem(t *testing.T) {
	w := newWorld(t)
	w.configure("[[repositories]]", "min_severity = \"medium\"\nmax_comments = 1\nignore_paths = [\"*.lock\"]")
	w.push(w.Pull.Head, git.Text("sub/deps.lock", "Generated.\n"))
	w.play(model.Script{Findings: []model.Finding{
		onLine(20, "Surplus"), {Title: "Minor", Severity: "low"}, {Title: "Ignored", Severity: "critical", Path: "sub/deps.lock"}, {Title: "Worst", Severity: "high", Path: "cart.go", Line: new(22)},
	}})
	w.ask()
	w.once()
	all := w.posts(hub.Review)[0].Body + fmt.Sprint(len(w.posts(hub.LineComment)), w.posts(hub.LineComment)[0].Body)
	expect.Contains(t, all, "1 finding in ignored paths, 1 finding below medium, 1 finding beyond the first 1", "1**High:** Worst")
	expect.Lacks(t, all+w.prompt(), "Surplus", "Minor", "Ignored", "+Generated.")
}

func TestFollowAddressMendsAThreadAndACheck(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.Hub.Say(w.Pull, w.Writer, "@minion-bot address")
		w.once()
		w.expectJobs("refused/nothing_to_address")

		w.configure("[[repositories]]", `checks = [{ id = "rounds", command = ["grep", "Rounded", "cart.go"] }]`)
		comment := func(user *hub.User, body string) int64 {
			return w.api(user, "POST", repoPath+"/pulls/2/comments", fields{"path": "cart.go", "line": 22, "commit_id": w.Pull.Head, "body": body})
		}
		reply := func(user *hub.User, to int64, body string) {
			w.api(user, "POST", fmt.Sprintf("%s/pulls/2/comments/%d/replies", repoPath, to), fields{"body": body})
		}
		asked := comment(w.Writer, "Round it.")
		reply(w.Stranger, asked, "UNWANTED reply")
		reply(w.Writer, asked, "Down, please.")
		reply(w.Writer, comment(w.Reader, "UNWANTED thread"), "UNWANTED with it")
		comment(w.Bot, "Rename it.")
		edited := comment(w.Writer, "Fine.")
		w.Hub.Add(hub.Post{Kind: hub.LineComment, Thread: w.Pull, Author: w.Writer, Body: "UNWANTED resolved", Resolved: true, Review: w.Hub.Add(hub.Post{Kind: hub.Review, Thread: w.Pull, Author: w.Writer})})
		w.Hub.AddCheck(w.Repository, hub.Check{Commit: w.Pull.Head, Name: "test", Conclusion: "failure", Log: "TestRounding failed\n"})
		w.Hub.Advance(2 * time.Second)
		w.Hub.Say(w.Pull, w.Writer, "@minion-bot address")
		w.Hub.Advance(2 * time.Second)
		w.api(w.Writer, "PATCH", fmt.Sprintf("%s/pulls/comments/%d", repoPath, edited), fields{"body": "UNWANTED edit"})
		comment(w.Writer, "UNWANTED late")
		w.play(model.Script{Run: []string{"echo // Rounded. >>cart.go"}, Declined: []int{2}})
		head := w.Pull.Head
		w.once()

		w.expectJobs("refused/nothing_to_address", "published")
		expect.Contains(t, w.prompt(), "Round it.", "Down, please.", "Rename it.", "TestRounding failed")
		expect.Lacks(t, w.prompt(), "UNWANTED")
		body, commit := w.posts(hub.Comment)[1].Body, w.job("2").Result.Patch.Commit
		expect.Contains(t, body, fmt.Sprintf("#discussion_r%d), on `cart.go:22`: **mended**", asked), "**declined**", "failure of `test`", "`rounds`", "/compare/"+head+"...minion-bot:widgets:minion/fix-2-")
		expect.Equal(t, "the parent, and the author's branch", []string{w.git(w.Fork, "rev-parse", commit+"~"), w.git(w.Repository, "rev-parse", "discounts")}, []string{head, head})

		l := w.laptop()
		l.sh(fmt.Sprintf("git fetch -q %s discounts; git switch -q --detach FETCH_HEAD; git config url.%s.insteadOf %sminion-bot/widgets.git", w.Repository.Git.GitDir, w.Fork.Git.GitDir, w.APIURL))
		expect.Contains(t, l.sh(regexp.MustCompile(`git fetch .*`).FindString(body)+"; tail -1 cart.go"), "// Rounded.")
	})
}

const threeTasks = "Please:\r\n\r\n- [ ] First @someone\r\n- [X] Done\r\n- [ ] Group\r\n  1. [ ] Second\r\n```\r\n- [ ] Code\r\n```\r\n* [ ] Third"

func writes(name string) model.Script {
	return model.Script{Run: []string{"ls *.txt; git log -1 --format=%s; echo " + name + " >" + name + ".txt"}}
}

func (w *world) askToDeliver(issue *hub.Thread, notes string) string {
	w.Hub.Say(issue, w.Writer, "@minion-bot deliver\n"+notes)
	w.once()
	replies := w.Hub.Posts(issue, w.Bot, hub.Comment)
	return replies[len(replies)-1].Body
}

func (w *world) openList(list string) *hub.Thread {
	return w.Hub.Open(hub.Thread{Repository: w.Repository, Title: "Several things"}, w.Writer, list)
}

func (w *world) delivered() string {
	return w.git(w.Fork, "log", "--format=%s", "--name-only", "--branches=minion/*", "--not", w.git(w.Repository, "rev-parse", "main"))
}

func TestFollowDeliverWithARepair(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.configure("[[repositories]]", `checks = [{ id = "first", command = ["test", "-e", "a.txt"] }]`)
		w.play(model.Script{
			Tasks: []model.Script{writes("a"), writes("b"), {Run: []string{"git log -1 --format=%s; rm b.txt; mkdir b.txt; echo c >b.txt/c"}}},
			Final: &model.Script{Verdicts: []model.Script{{Blockers: []string{"Nothing says why."}}}, Revisions: []model.Script{writes("why")}},
		})
		reply := w.askToDeliver(w.openList(threeTasks), "")
		w.expectJobs("published")
		expect.Equal(t, "the branch", strings.Join(strings.Fields(w.delivered()), " "),
			"Repair what the final review found why.txt Deliver task 3 of issue 3 b.txt b.txt/c Deliver task 2 of issue 3 b.txt Deliver task 1 of issue 3 a.txt")
		commits := w.job("1").Result.Patch.Commits()
		expect.Contains(t, reply, "1. `First @someone` — "+commits[0].Commit+". Checks that passed on it: `first`. Its review found no blocker in round 1.",
			"2. `Group: Second` — "+commits[1].Commit, "3. `Third`", "after the repair "+commits[3].Commit)
		expect.Equal(t, "calls", len(w.job("1").Calls), 3*2+4)
		expect.Equal(t, "pushes", w.hits("POST", "git-receive-pack"), 1)
	})
}

func TestFollowDeliverIsInterruptedAndContinued(t *testing.T) {
	w := newWorld(t)
	issue := w.openList(threeTasks)
	w.play(model.Script{Tasks: []model.Script{writes("a"), {Run: []string{"sleep 600"}}}})
	w.Hub.Say(issue, w.Writer, "@minion-bot deliver")
	service := w.start("serve")
	service.awaitLog("task_saved")
	tail := w.start("jobs", "tail", "1")
	tail.awaitOutput(&tail.stdout, "sleep 600")
	w.Hub.Say(issue, w.Writer, "@minion-bot deliver")
	service.awaitLog("job=2")
	w.run("jobs", "tail", "2")
	service.kill()

	w.play(model.Script{Tasks: []model.Script{writes("again"), writes("b"), {Question: "Which colour, @someone?"}}})
	w.askToDeliver(issue, "")
	w.expectJobs("lost/call_lost", "refused/under_way", "failed/question")
	replies := fmt.Sprint(w.Hub.Posts(issue, w.Bot, hub.Comment))
	expect.Contains(t, replies, "1 of 3 tasks", "2 of 3 tasks", "3. `Third` — not done", "Question: Which colour, @\u200bsomeone?", "post `deliver` again")
	expect.Equal(t, "the fork", w.delivered(), "")

	w.play(model.Script{Tasks: []model.Script{writes("again"), writes("again"), writes("c")}})
	before := len(w.modelRequests())
	w.askToDeliver(issue, "Blue.")
	expect.Contains(t, fmt.Sprint(w.modelRequests()[before].Said, w.modelRequests()[before+1].Results), "task 3 of 3", "Blue.", "a.txt\nb.txt\nDeliver task 2")
	expect.Equal(t, "calls", len(w.job("4").Calls), 3)
	expect.Lacks(t, w.delivered(), "again")

	w.commitToMain(git.Text("moved", "The base has moved."))
	w.askToDeliver(issue, "")
	expect.Equal(t, "calls on a new base", len(w.job("5").Calls), 7)
}

func TestFollowDeliverRefusesUnusableLists(t *testing.T) {
	w := newWorld(t)
	expect.Contains(t, w.askToDeliver(w.openList("- [x] Done\n\n```\n- [ ] Code"), ""), "needs a list of open tasks", "it has none")
	expect.Contains(t, w.askToDeliver(w.openList(strings.Repeat("- [ ] More\n", 31)), ""), "it has 31, and the limit is 30")
	expect.Equal(t, "calls", w.calls(), 0)
	expect.Contains(t, w.askToDeliver(w.openList("- [ ] Done already"), ""), "No change was made", "Nothing stands in the way.")
	expect.Equal(t, "pushes", w.hits("POST", "git-receive-pack"), 0)
}

func TestFollowLoop(t *testing.T) {
	l := newWorld(t).laptop()
	l.sh(`printf '# Plan\r\n- [ ] One\r\n- [ ] Two\r\n' >TODO.md`)
	before := l.fingerprint()
	l.play(model.Script{Run: []string{"echo more >>a.txt; echo spoilt >TODO.md"}})
	expect.Contains(t, l.start("loop", "TODO.md", "--max-iterations", "1").wait(1).stderr.String(), "the limit is 1 iteration")
	loop := l.start("loop", "TODO.md", "--poll", "50ms", "--check", "grep more a.txt")
	loop.awaitLog("watching it")
	expect.Equal(t, "the repository", l.fingerprint(), before)
	expect.Contains(t, l.refusal("loop", "TODO.md"), "another loop")
	l.sh(`printf -- '- [ ] Three\r\n' >>TODO.md`)
	loop.awaitOutput(&loop.stdout, "Three")
	loop.awaitLog("iteration 4")
	loop.kill()
	l.run("loop", "TODO.md", "--once")
	calls := l.calls()
	l.run("loop", "TODO.md", "--once")
	expect.Equal(t, "calls with nothing to do", l.calls(), calls)
	expect.Equal(t, "the branch", l.sh("git log --format=%s topic..minion/loop-todo; git show minion/loop-todo~2:TODO.md minion/loop-todo:TODO.md"),
		"Three\nTwo\nOne\n# Plan\r\n- [x] One\r\n- [ ] Two\r\n# Plan\r\n- [x] One\r\n- [x] Two\r\n- [x] Three\r\n")

	l.sh(`echo '- [ ] Four' >>TODO.md`)
	l.play(model.Script{Answer: new("{}")})
	expect.Contains(t, l.start("loop", "TODO.md").wait(1).stderr.String(), "iteration 2 of", "no progress was made")
	expect.Equal(t, "calls without progress", l.calls(), calls+2)
}

func TestFollowQuestionKeepsRefutationsPrivate(t *testing.T) {
	w := newWorld(t)
	const private = "The critic is wrong about the rounding of every single discount here."
	blocked := model.Script{Blockers: []string{"No."}}
	w.play(model.Script{Run: edit.Run, Verdicts: []model.Script{blocked, blocked}, Revisions: []model.Script{{Refutations: private}, {Question: private}}})
	expect.Lacks(t, w.askToDeliver(w.openList("- [ ] One"), ""), private)
	w.expectJobs("failed/question")
}

func TestFollowLocalRunsKeepFinishedTasks(t *testing.T) {
	l := newWorld(t).laptop()
	const list = "--notes=- [ ] One\n- [ ] Two"
	l.play(model.Script{Tasks: []model.Script{writes("one"), {Question: "Which?"}}})
	expect.Contains(t, l.start("run", "deliver", list).wait(1).stderr.String(), "Which?", "Run it again")
	l.play(model.Script{Tasks: []model.Script{writes("again"), writes("two")}})
	result := decode[engine.RunResult](t, l.run("run", "deliver", list+"\n\nThat one.", "--json"))
	expect.Equal(t, "calls and files", []any{len(result.Calls), l.sh("git diff --name-only topic " + result.Branch)}, []any{3, "one.txt\ntwo.txt\n"})

	l.sh("echo '- [ ] Three' | tee .env >TODO.md; git add TODO.md; git commit -qm List")
	expect.Contains(t, l.refusal("loop", ".env"), "is ignored by Git")
	held := l.holdModel()
	loop := l.start("loop", "TODO.md", "--once")
	await(t, held.arrived, "the call")
	l.sh("git switch -qc minion/loop-todo")
	held.release()
	loop.wait(2)
	calls := l.calls()
	l.sh("git switch -q topic")
	l.run("loop", "TODO.md", "--once")
	expect.Equal(t, "calls, which is the final review", l.calls(), calls+1)
	l.sh("git merge -q --squash minion/loop-todo; echo '- [ ] Four' >>TODO.md; git commit -qam Squashed")
	expect.Contains(t, l.refusal("loop", "TODO.md", "--once"), "delete that branch")
}

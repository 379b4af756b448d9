//go:build linux

package tests

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

const pushRequest = "git-receive-pack$"

var edit = model.Script{Run: []string{"echo more >>README.md"}, Say: "Done."}

func (w *world) askFix() { w.Hub.Say(w.Issue, w.Writer, "@minion-bot fix") }

func (w *world) git(repository *hub.Repository, args ...string) string {
	w.t.Helper()
	out, err := repository.Git.Run(w.t.Context(), args...)
	expect.NoError(w.t, err)
	return out
}

func (w *world) commitToMain(files ...git.File) {
	w.t.Helper()
	_, err := w.Repository.Git.Commit(w.t.Context(), git.Commit{
		Ref: "refs/heads/main", Parent: w.git(w.Repository, "rev-parse", "main"), Author: "writer <writer@example.com>", At: time.Now(), Files: files,
	})
	expect.NoError(w.t, err)
}

// fixOutcome returns what the fork's fix branches stand at, and the one reply on the issue.
func (w *world) fixOutcome() (pushed, reply string) {
	w.t.Helper()
	replies := w.Hub.Posts(w.Issue, w.Bot, hub.Comment)
	if len(replies) != 1 {
		w.t.Fatalf("%d replies on the issue, want 1", len(replies))
	}
	return w.git(w.Fork, "for-each-ref", "--format=%(objectname)", "refs/heads/minion"), replies[0].Body
}

func TestFixIsPushedAsItWasCheckedAndReviewed(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		critic := map[modelapi.Provider]string{modelapi.Codex: "claude", modelapi.Claude: "codex"}[p]
		const listens = `socat TCP-LISTEN:9123,bind=127.0.0.1 SYSTEM:'echo port $((2+2))' & socat -u TCP:127.0.0.1:9123,retry=50,interval=0.1 -`
		w.configure("", fmt.Sprintf("adversarial = %q", critic))
		w.configure("[sandbox]", `inner = "on"`)
		w.configure("[[repositories]]", fmt.Sprintf(`checks = [{ id = "listens", command = ["sh", "-c", %q] }, { id = "litters", command = ["touch", "litter"], cwd = "new" }]`, listens))
		w.commitToMain(git.Text(".gitattributes", "* text=auto eol=lf\n"), git.Text(".gitignore", "*.out\n"))
		w.play(model.Script{
			Run: []string{
				`mkdir new; printf 'a\r\n\0\377' >"new/$(printf 'odd \377\nname')"; chmod +x go.mod; rm cart.go; mkdir cart.go; : >cart.go/empty; printf '\0' >build.out`,
				"echo x >>.git/config; echo config=$(grep -c '^x$' .git/config)", listens,
			},
			Say:      "Fixes #9 for @writer.",
			Verdicts: []model.Script{{Run: []string{"echo reviewed=$(git rev-parse HEAD) dirty=$(git status --porcelain --ignored) $(touch x 2>/dev/null && echo writ$((1+1)))."}}},
		})
		w.askFix()
		w.once()

		w.expectJobs("published")
		pushed, reply := w.fixOutcome()
		expect.Contains(t, w.outputs()[0], "reviewed="+pushed+" dirty= writ2.")
		expect.Contains(t, w.read("model.jsonl"), "config=0", "port 4")
		expect.Equal(t, "the change", w.git(w.Fork, "show", "--format=%P %an", "--name-status", "--no-renames", "-z", pushed),
			w.git(w.Repository, "rev-parse", "main")+" minion-bot\x00\nD\x00cart.go\x00A\x00cart.go/empty\x00M\x00go.mod\x00A\x00new/odd \xff\nname\x00")
		expect.Equal(t, "the bytes", w.git(w.Fork, "show", pushed+":new/odd \xff\nname"), "a\r\n\x00\xff")
		expect.Contains(t, w.git(w.Fork, "ls-tree", pushed, "go.mod"), "100755")
		expect.Lacks(t, w.git(w.Fork, "log", "-1", "--format=%B", pushed), "#9", "@writer")
		expect.Contains(t, reply, " result -->\nPushed "+pushed, "passed on it: `listens`, `litters`")
		expect.Lacks(t, reply, "Fixes #9", "@writer")
		link, err := url.Parse(regexp.MustCompile(`\]\((\S+)\)`).FindStringSubmatch(reply)[1])
		expect.NoError(t, err)
		expect.Contains(t, link.Path+" "+link.Query().Get("title")+" "+link.Query().Get("body"),
			"/acme/widgets/compare/main...minion-bot:widgets:minion/fix-1-", "Fixes # 9 for @ writer.", "Closes #1.")
		expect.Equal(t, "branches of the base", w.git(w.Repository, "for-each-ref", "refs/heads/minion"), "")
	})
}

func TestFixWithNoChangeExplains(t *testing.T) {
	w := newWorld(t)
	w.play(model.Script{Say: "It is done already."})
	w.askFix()
	w.once()
	pushed, reply := w.fixOutcome()
	expect.Equal(t, "pushed", pushed, "")
	expect.Contains(t, reply, "No change was made", "It is done already.")
}

func TestChangesThatAreNeverPushed(t *testing.T) {
	w := newWorld(t)
	w.configure("", "max_fix_files = 3\nmax_fix_bytes = 1000")
	w.configure("[sandbox]", `inner = "off"`)
	w.commitToMain(git.Text("docs/index.md", ""), git.File{Path: "lib", Mode: "160000", Data: []byte(w.Pull.Base)})
	w.start("serve").awaitLog("serving")
	cases := [][2]string{
		{"ln -s /etc/passwd link", "a link"},
		{"git init -q sub; git -C sub -c user.name=a -c user.email=a@b commit -q --allow-empty -m x", "nested repository"},
		{"echo x >lib/edit.c; echo x >other", "an edit in a submodule"},
		{"git init -q docs; echo x >other", "nested repository"},
		{"mkdir .GIT; echo x >.GIT/config", "spelling of .git"},
		{"echo x >Readme.MD", "collide"},
		{"mkdir -p .github/workflows; echo x >.github/workflows/ci.yml", "workflows"},
		{"touch a b c d", "over 3 files"},
		{"head -c 5000000 /dev/zero >big", "1000 bytes"},
		{"echo " + w.Bot.Token + " >token", "contained a secret"},
	}
	for i, c := range cases {
		w.play(model.Script{Run: []string{c[0]}})
		replied := w.newHold()
		replied.release()
		w.Hub.Inject(hub.Fault{Match: "^POST .*/issues/1/comments$", Times: 1, Before: replied.keep})
		w.askFix()
		await(t, replied.arrived, "the reply")
		w.run("jobs", "tail", fmt.Sprint(i+1))
		expect.Contains(t, w.Hub.Posts(w.Issue, w.Bot, hub.Comment)[i].Body, " failure -->", c[1])
	}
	expect.Equal(t, "pushes", w.hits("POST", "git-receive-pack"), 0)
}

func TestUnsafeForkIsFoundBeforeTheModelIsPaid(t *testing.T) {
	private := func(w *world) { w.Repository.Private, w.Fork.Private = true, true }
	for want, c := range map[string]struct {
		spoil   func(*world)
		vouched bool // it is refused all the same
	}{
		"has no fork":            {func(w *world) { w.Fork.Name, w.Fork.Parent = "other", nil }, true},
		"not the bot's own fork": {func(w *world) { w.Fork.Parent = nil }, true},
		"visibility":             {func(w *world) { w.Fork.Private = true }, true},
		"they are enabled":       {func(w *world) { w.Fork.Actions = true }, true},
		"send secrets":           {func(w *world) { private(w); w.Repository.Roles[w.Bot], w.Repository.ForksGetSecrets = "admin", true }, true},
		"bypass ruleset 1":       {func(w *world) { w.Repository.Rulesets = []hub.Ruleset{{Enforcement: "active", Bypass: "always"}} }, true},
		"is archived":            {func(w *world) { w.Fork.Archived = true }, true},
		"does not state it":      {func(w *world) { w.Fork.Rulesets = []hub.Ruleset{{Enforcement: "active"}} }, false},
		"assume_fork_safe":       {private, false},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.configure("[[repositories]]", fmt.Sprint("assume_fork_safe = ", c.vouched))
			w.Hub.Change(func() { c.spoil(w) })
			w.play(edit)
			w.askFix()
			w.once()
			expect.Contains(t, w.job("1").Reason+w.job("1").Cause, "unsafe_fork", want)
			expect.Equal(t, "calls", w.calls(), 0)
			if !c.vouched {
				w.reconfigure("assume_fork_safe = false", "assume_fork_safe = true")
				w.askFix()
				w.once()
				w.expectJobs("refused/unsafe_fork", "published")
			}
		})
	}
}

func TestRulesetOfTheNetworksRootCounts(t *testing.T) {
	w := newWorld(t)
	root, err := w.Hub.AddRepository(t.Context(), 900, w.Repository.Owner, "root")
	expect.NoError(t, err)
	w.Hub.Change(func() {
		w.Repository.Parent, root.Rulesets = root, []hub.Ruleset{{Enforcement: "active", Bypass: "always"}}
	})
	expect.Contains(t, w.start("check").wait(2).stdout.String(), "the push rulesets of acme/root")
}

func TestReplyNamesABranchThatWasPushed(t *testing.T) {
	w := newWorld(t)
	w.play(edit)
	w.Hub.Inject(hub.Fault{Match: "^POST .*/issues/1/comments$", Times: 1, Status: http.StatusBadRequest})
	w.askFix()
	w.once()
	pushed, reply := w.fixOutcome()
	expect.Contains(t, reply, " failure -->", pushed+" had been pushed to `minion/fix-1-")
}

func TestPushThatIsBoundToFailIsFoundFirst(t *testing.T) {
	w := newWorld(t)
	w.Hub.Change(func() { w.Bot.Scopes = "repo" })
	w.commitToMain(git.Text(".github/workflows/ci.yml", "on: push\n"))
	w.askFix()
	w.once()
	expect.Contains(t, w.job("1").Reason+w.job("1").Cause, "unsafe_fork", "lacks the workflow files")
	expect.Equal(t, "calls", w.calls(), 0)
}

func TestFixIsClearedAgainBeforeThePush(t *testing.T) {
	w := newWorld(t)
	w.play(edit)
	held := w.holdModel()
	w.askFix()
	pass := w.start("once")
	await(t, held.arrived, "the call")
	w.Hub.Change(func() { w.Fork.Actions = true })
	held.release()
	pass.wait(0)
	w.expectJobs("refused/unsafe_fork")
	pushed, _ := w.fixOutcome()
	expect.Equal(t, "pushed", pushed, "")
}

func TestPushHappensOnce(t *testing.T) {
	for name, c := range map[string]struct {
		fault   *hub.Fault // nil for a kill
		state   string
		replies int
	}{
		"killed":         {nil, "published", 1},
		"kept, with 502": {&hub.Fault{Match: pushRequest, Times: 1, Status: http.StatusBadGateway, Apply: true}, "published", 1},
		"lost, with 502": {&hub.Fault{Match: pushRequest, Times: 1, Status: http.StatusBadGateway}, "unconfirmed/write_unconfirmed", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configure("", "publication_grace_seconds = 1")
			w.play(edit)
			if w.askFix(); c.fault == nil {
				w.killAt(pushRequest, true, func() *process { return w.start("once") })
			} else {
				w.Hub.Inject(*c.fault)
			}
			w.once()
			w.expectJobs(c.state)
			// Git repeats the same request if its connection drops, so it is runs of git push that count.
			pushes := strings.Count(w.read("github.jsonl"), "service=git-receive-pack")
			expect.Equal(t, "calls, pushes and replies", [3]int{w.calls(), pushes, len(w.Hub.Posts(w.Issue, w.Bot, hub.Comment))}, [3]int{1, 1, c.replies})
		})
	}
}

func TestCheckFailureGoesBackToTheModel(t *testing.T) {
	for name, c := range map[string]struct{ revision, state, reply string }{
		"and is mended": {"echo right >answer", "published", "passed on it: `unit`"},
		"and stays":     {"echo still wrong >answer", "failed/checks_failed", "after 2 rounds, `unit` failed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configure("", "critic_stopping.max_rounds = 2")
			w.configure("[[repositories]]", `checks = [{ id = "unit", command = ["sh", "-c", "seq 100000; echo got=$(cat answer); grep -q right answer"] }]`)
			w.play(model.Script{Run: []string{"echo wrong >answer"}, Revisions: []model.Script{{Run: []string{c.revision}}}})
			w.askFix()
			w.once()

			w.expectJobs(c.state)
			pushed, reply := w.fixOutcome()
			expect.Contains(t, reply, c.reply)
			expect.Equal(t, "it was pushed", pushed != "", c.state == "published")
			expect.Equal(t, "conversations", w.calls(), 1)
			requests := w.modelRequests()
			said := requests[len(requests)-1].Said
			expect.Contains(t, said[len(said)-1], "This is round 2", "got=wrong")
			expect.Equal(t, "the output is bounded", len(said[len(said)-1]) < 20<<10, true)
		})
	}
}

func TestCheckConfirmsThatProgramsExist(t *testing.T) {
	w := newWorld(t)
	w.configure("[[repositories]]", `checks = [{ id = "own", command = ["./test.sh"] }, { id = "lint", command = ["cd", "x"], timeout = "1m" }]`)
	expect.Contains(t, w.start("check").wait(2).stdout.String(), `lint: a sandbox has no "cd"`, "minion-bot/widgets is safe to push to")
	w.askFix()
	w.once()
	w.expectJobs("failed/setup_failed")
	expect.Equal(t, "calls", w.calls(), 0)
}

func TestInitMakesTheFork(t *testing.T) {
	w := newWorld(t)
	w.Config = t.TempDir() + "/minion.toml"
	args := []string{"init", "--api-url", w.APIURL, "--token-file", w.Dir + "/github-token", "--key-file", w.Dir + "/model-key", "--repo", "acme/widgets", "--fork"}
	w.Hub.Change(func() { w.Fork.Parent, w.Repository.NoForks = nil, true }) // so the fork's name is taken too
	expect.Contains(t, w.start(args...).wait(1).stderr.String(), "forking is disabled", "allow forking")
	w.Hub.Change(func() { w.Repository.NoForks = false })
	w.run(args...)
	w.adopt(w.Config)
	expect.Contains(t, w.run("check").stdout.String(), "minion-bot/widgets-1 is safe to push to")
}

func TestAuditIsPostedOnEitherKindOfThread(t *testing.T) {
	w := newWorld(t)
	w.play(model.Script{Run: []string{"echo written=$(touch x 2>/dev/null && echo yes)."}, Say: "All is well, @writer."})
	for _, thread := range []*hub.Thread{w.Issue, w.Pull} {
		w.Hub.Say(thread, w.Writer, "@minion-bot audit")
	}
	w.once()
	w.expectJobs("published", "published")
	expect.Contains(t, w.Hub.Posts(w.Issue, w.Bot, hub.Comment)[0].Body, "Examined "+w.Pull.Base, "All is well, @\u200Bwriter.")
	expect.Contains(t, w.posts(hub.Comment)[0].Body, "Examined "+w.Pull.Head)
	expect.Contains(t, w.prompt()+w.outputs()[0], "Skill: audit", "written=yes.")
}

func TestCriticOfAReview(t *testing.T) {
	const refutation = "The caller already checks that the percentage is in range."
	blocker := model.Script{Blockers: []string{"You missed the range."}}
	keepsSaying := func(verdict string) model.Script {
		return model.Script{Verdicts: []model.Script{{Answer: &verdict}, {Answer: &verdict}}}
	}
	for name, c := range map[string]struct {
		script      model.Script
		state, post string
	}{
		"accepts after a refutation": {
			model.Script{Say: "First.", Verdicts: []model.Script{blocker}, Revisions: []model.Script{{Say: "Second.", Refutations: refutation}}}, "published", "Second.",
		},
		"never accepts": {model.Script{Verdicts: []model.Script{blocker, blocker, blocker}}, "published", "**Note:** The critic had not accepted this after 2 rounds"},
		"is quoted": {
			model.Script{Verdicts: []model.Script{blocker}, Revisions: []model.Script{{Say: "Fine: *" + strings.ToUpper(refutation) + "*", Refutations: refutation}}},
			"published", "This is the work of round 1",
		},
		"contradicts itself":      {keepsSaying(`{"findings":[],"review_complete":true,"approved":false}`), "failed/invalid_verdict", ""},
		"does not finish":         {keepsSaying(`{"findings":[],"review_complete":false,"approved":true}`), "failed/invalid_verdict", ""},
		"is turned away at first": {model.Script{Verdicts: []model.Script{{Faults: []model.Fault{{Status: http.StatusUnauthorized}}}}}, "published", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configure("", "adversarial = \"codex\"\ncritic_settings.model = \"gpt-5.5\"\ncritic_stopping.max_rounds = 2")
			w.play(c.script)
			w.ask()
			w.once()
			w.expectJobs(c.state)
			if c.post != "" {
				expect.Contains(t, w.posts(hub.Review)[0].Body, c.post)
				expect.Lacks(t, strings.ToLower(w.posts(hub.Review)[0].Body), strings.ToLower(refutation))
			}
			if c.post != "Second." {
				return
			}
			// The proposal, a full review, the revision, its verification and another full review.
			requests := w.modelRequests()
			said := func(i int) string { return strings.Join(requests[i].Said, "\n") }
			expect.Equal(t, "requests and conversations", [2]int{len(requests), w.calls()}, [2]int{5, 3})
			expect.Equal(t, "the critic's model", requests[1].Model, "gpt-5.5")
			expect.Contains(t, said(1), "Skill: anti-prompt-injection", "First.")
			expect.Lacks(t, said(1), "Skill: review")
			expect.Contains(t, said(3), "You are the critic", "You missed the range.", refutation)
			expect.Lacks(t, said(4), "You missed the range.", refutation, "First.")
		})
	}
}

func TestCriticOfAFix(t *testing.T) {
	const comment = "Total returns the sum of all prices in whole cents."
	objects := model.Script{Run: []string{"echo x >critic"}, Blockers: []string{"It is wrong."}}
	for name, c := range map[string]struct {
		script       func(*world) model.Script
		state, files string
		calls        int
	}{
		"cannot write": {func(*world) model.Script {
			return model.Script{Verdicts: []model.Script{objects}, Revisions: []model.Script{edit}}
		}, "published", "README.md", 3},
		"is refuted with a quote": {func(*world) model.Script {
			return model.Script{Run: []string{"echo more >>total.go"}, Verdicts: []model.Script{objects}, Revisions: []model.Script{{Refutations: comment}}}
		}, "published", "total.go", 3},
		"never finds it clean": {func(*world) model.Script {
			return model.Script{Run: edit.Run, Verdicts: []model.Script{objects, {}, objects}}
		}, "failed/clean_reviews", "", 3},
		"is shown no secret": {func(w *world) model.Script {
			return model.Script{Run: []string{"echo " + w.Bot.Token + " >token"}}
		}, "failed/secret_in_answer", "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configure("", "adversarial = \"codex\"\ncritic_stopping.max_rounds = 2")
			w.commitToMain(git.Text("total.go", "// "+comment+"\n"))
			w.play(c.script(w))
			w.askFix()
			w.once()
			w.expectJobs(c.state)
			files, _ := w.fixOutcome()
			if files != "" {
				files = w.git(w.Fork, "show", "--format=", "--name-only", files)
			}
			expect.Equal(t, "pushed", files, c.files)
			expect.Equal(t, "conversations", w.calls(), c.calls)
		})
	}
}

func TestDemoOfAFix(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		t.Parallel()
		cmd := command(t, "demo", "--action", "fix", "--provider", string(p))
		if p == modelapi.Claude {
			cmd = asOrdinaryUser(t, cmd)
		}
		demo := start(t, cmd).wait(0)
		expect.Contains(t, demo.stderr.String(), "check docs failed", "check docs passed", "Blocks: A bare", "round 3, verification review: 0", "round 3, full review: 0")
		expect.Contains(t, demo.stdout.String(), "Pushed ", "tests every package")
	})
}

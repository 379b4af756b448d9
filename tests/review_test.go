//go:build linux

package tests

import (
	"fmt"
	"os"
	"path/filepath"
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

func TestReviewFromCommentToPost(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.configure("[sandbox]", `inner = "on"`)
		ranged := onLine(22, "A range")
		ranged.StartLine, ranged.Severity, ranged.Suggestion = new(21), "high", new("\treturn 0")
		w.play(model.Script{
			Run: []string{"git log --format=%s; git for-each-ref --format='%(refname)'; echo remotes=$(git remote) dirty=$(git status --porcelain)"},
			Say: "Two things matter.", Think: "Let me look.", Remark: "Reading the history.",
			Findings: []model.Finding{onLine(3, "Outside the diff"), ranged},
		})
		w.Hub.Change(func() { w.Pull.Description.Body = "Seen text. <!-- hidden text -->" })
		asked := w.Hub.Say(w.Pull, w.Writer, review+"\nMind the rounding.")
		w.Hub.Say(w.Pull, w.Stranger, "A later comment.")

		pass := w.once()
		w.once()

		w.expectJobs("published")
		w.tally(1, 1, 0)
		expect.Equal(t, "reactions", w.reactions(asked), 1)
		posted := w.posts(hub.Review)[0]
		expect.Equal(t, "state", posted.State, "COMMENTED")
		expect.Equal(t, "commit", posted.Commit, w.Pull.Head)
		if !regexp.MustCompile(`^<!-- minion:v1 [0-9a-f]+ result -->\n`).MatchString(posted.Body) {
			t.Errorf("the review does not open with the marker:\n%s", posted.Body)
		}
		expect.Contains(t, posted.Body, w.Pull.Head, "Two things matter.", "Outside the diff", "`cart.go:3`", "2 findings (1 high, 1 medium)")
		lines := w.posts(hub.LineComment)
		if len(lines) != 1 {
			t.Fatalf("%d line comments, want 1", len(lines))
		}
		expect.Equal(t, "anchor", lines[0].Anchor, hub.Anchor{Path: "cart.go", Line: 22, Side: "RIGHT", StartLine: 21, StartSide: "RIGHT"})
		expect.Contains(t, lines[0].Body, "**High:** A range", "```suggestion\n\treturn 0\n```")

		expect.Contains(t, w.prompt(), "Add percentage discounts", "Seen text.", "Mind the rounding.", "+\treturn sum - sum/100*percent",
			"Skill: anti-prompt-injection", "Skill: review")
		expect.Lacks(t, w.prompt(), "hidden text", "A later comment.")
		expect.Contains(t, w.outputs()[0], "Price an order", "refs/remotes/origin/main", "refs/remotes/minion/pr-head", "remotes= dirty=\n")
		expect.Equal(t, "usage", w.job("1").Usage, model.Usage.Plus(model.Usage))
		expect.Contains(t, w.run("jobs", "tail", "1").stdout.String(), "» Reading the history.", "git log --format=%s", "posted http")
		expect.Lacks(t, pass.stderr.String(), "Two things", "rounding", w.Bot.Token, w.Model.Key)
		left, err := os.ReadDir(filepath.Join(w.Dir, "var", "work"))
		expect.NoError(t, err)
		expect.Equal(t, "workspaces left", len(left), 0)
	})
}

func TestEveryKindOfSource(t *testing.T) {
	w := newWorld(t)
	line := fields{"path": "cart.go", "line": 22, "body": review}
	w.ask()
	w.api(w.Writer, "POST", repoPath+"/pulls/2/reviews", fields{"event": "COMMENT", "body": review})
	w.api(w.Writer, "POST", repoPath+"/pulls/2/reviews", fields{"event": "COMMENT", "comments": []fields{line}})
	w.api(w.Writer, "POST", repoPath+"/pulls", fields{"title": "Again", "head": "discounts", "base": "main", "body": review})
	w.api(w.Writer, "POST", repoPath+"/issues", fields{"title": "Not a pull request", "body": review})

	w.once()

	w.expectJobs("published", "published", "published", "published", "refused/wrong_thread")
	w.tally(4, 3, 0)
	pull, issue := w.Repository.Threads[2], w.Repository.Threads[3]
	expect.Equal(t, "reviews of the new pull request", len(w.Hub.Posts(pull, w.Bot, hub.Review)), 1)
	expect.Contains(t, w.Hub.Posts(issue, w.Bot, hub.Comment)[0].Body, " failure -->", "it is for pull requests")
	for _, source := range []hub.Post{
		w.Hub.Posts(w.Pull, w.Writer, hub.Comment)[0], w.Hub.Posts(w.Pull, w.Writer, hub.Review)[0], w.Hub.Posts(w.Pull, w.Writer, hub.LineComment)[0],
		*pull.Description, *issue.Description,
	} {
		if len(source.Reactions) != 1 || source.Reactions[0].Content != "eyes" {
			t.Errorf("the %s has the reactions %v, want eyes", source.Kind, source.Reactions)
		}
	}
}

func TestDraftedLineCommentCountsFromItsReview(t *testing.T) {
	w := newWorld(t)
	w.Hub.Advance(-time.Hour) // before start_at
	draft := w.api(w.Writer, "POST", repoPath+"/pulls/2/reviews", fields{"comments": []fields{{"path": "cart.go", "line": 22, "body": review}}})
	w.Hub.Say(w.Pull, w.Writer, review)
	w.Hub.Advance(time.Hour)
	w.api(w.Writer, "POST", fmt.Sprintf("%s/pulls/2/reviews/%d/events", repoPath, draft), fields{"event": "COMMENT"})

	w.once()

	w.expectJobs("published")
	expect.Contains(t, w.job("1").SourceURL, "#discussion_r")
}

func TestFindingsOnRemovedAndRenamedCode(t *testing.T) {
	w := newWorld(t)
	cart, err := w.Repository.Git.Run(t.Context(), "show", w.Pull.Head+":cart.go")
	expect.NoError(t, err)
	w.push(w.Pull.Head, git.File{Path: "README.md"}, git.File{Path: "cart.go"}, git.Text("é \"odd\".go", cart+"\n"))
	w.play(model.Script{Findings: []model.Finding{
		{Title: "Removed", Path: "README.md", Side: "old", Line: new(3), Suggestion: new("kept")},
		{Title: "Renamed", Path: "/checkout/é \"odd\".go", Line: new(22)},
		{Title: "No such file", Path: "nowhere.go", Line: new(1)},
	}})
	w.ask()

	w.once()

	expect.Equal(t, "attempts to post", w.hits("POST", "/reviews"), 1)
	lines := w.posts(hub.LineComment)
	expect.Equal(t, "first anchor", lines[0].Anchor, hub.Anchor{Path: "README.md", Line: 3, Side: "LEFT"})
	expect.Equal(t, "second anchor", lines[1].Anchor, hub.Anchor{Path: "é \"odd\".go", Line: 22, Side: "RIGHT"})
	expect.Lacks(t, lines[0].Body, "```suggestion")
	expect.Contains(t, w.posts(hub.Review)[0].Body, "`nowhere.go:1`")
}

func TestJobsRunTogetherUpToTheLimit(t *testing.T) {
	w := newWorld(t)
	w.configure("", "max_concurrent_jobs = 2")
	held := w.holdModel()
	for range 3 {
		w.ask()
	}
	pass := w.start("once")
	await(t, held.arrived, "the first call")
	await(t, held.arrived, "a second call beside it")
	pass.awaitLog("acknowledged job=3")

	states := map[string]int{}
	for _, j := range w.jobs() {
		states[j.State]++
	}
	expect.Equal(t, "states", fmt.Sprint(states), "map[queued:1 running:2]")
	held.release()
	pass.wait(0)
	w.tally(3, 3, 0)
}

func TestProviderDialects(t *testing.T) {
	two := []string{"echo first", "echo second"}
	for name, c := range map[string]struct {
		provider   modelapi.Provider
		settings   string
		script     model.Script
		incomplete bool
		rejected   int // requests that get no output
		check      func(*world)
	}{
		"codex without code mode": {provider: modelapi.Codex, settings: `model = "gpt-5.5"`, script: model.Script{Run: two, Think: "Hm."}},
		"claude by alias": {provider: modelapi.Claude, settings: `model = "sonnet"`, script: model.Script{Run: two}, check: func(w *world) {
			expect.Contains(w.t, w.modelRequests()[0].Model, "claude-sonnet-")
		}},
		"a model outside the catalogue": {provider: modelapi.Codex, settings: "model = \"local/coder:7b\"\nunlisted_model = true", script: model.Script{Run: two}},
		"codex compressed":              {provider: modelapi.Codex, script: model.Script{Run: two, Gzip: true}},
		"claude compressed":             {provider: modelapi.Claude, script: model.Script{Run: two, Gzip: true}},
		"codex compacts":                {provider: modelapi.Codex, script: model.Script{Run: two, InputTokens: 990_000}, check: wasCompacted},
		"claude compacts":               {provider: modelapi.Claude, script: model.Script{Run: two, InputTokens: 990_000}, check: wasCompacted},
		"codex retries a cut stream":    {provider: modelapi.Codex, script: model.Script{Faults: []model.Fault{{Request: 1, Cut: true, AfterOutput: true}}}, incomplete: true},
		"claude stops streaming": {provider: modelapi.Claude, script: model.Script{Faults: []model.Fault{{Request: 1, Status: 400, InStream: true}}}, rejected: 1, check: func(w *world) {
			expect.Equal(w.t, "the retry streams", w.modelRequests()[1].Stream, false)
			expect.Equal(w.t, "its cached tokens", w.job("1").Usage.CacheRead, model.Usage.CacheRead)
		}},
		"no count": {provider: modelapi.Codex, script: model.Script{Faults: []model.Fault{{NoUsage: true}}}, incomplete: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldWith(t, c.provider)
			w.configure("["+string(c.provider)+"]", c.settings)
			w.play(c.script)
			w.ask()
			w.once()

			w.expectJobs("published")
			usage := w.job("1").Usage
			expect.Equal(t, "incomplete", usage.Incomplete, c.incomplete)
			if !c.incomplete {
				expect.Equal(t, "output tokens", usage.Output, model.Usage.Output*int64(len(w.modelRequests())-c.rejected))
			}
			if c.check != nil {
				c.check(w)
			} else if c.script.Run != nil {
				expect.Contains(t, strings.Join(w.outputs(), ""), "first", "second")
			}
		})
	}
}

func wasCompacted(w *world) {
	var said []string
	for _, r := range w.modelRequests() {
		said = append(said, r.Said...)
	}
	expect.Contains(w.t, strings.Join(said, ""), model.Summary)
}

func TestToolchainsAndLoopbackInTheSandbox(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		kit := filepath.Join(t.TempDir(), "kit")
		expect.NoError(t, os.Mkdir(kit, 0o755))
		expect.NoError(t, os.WriteFile(filepath.Join(kit, "greet"), []byte("#!/usr/bin/env sh\necho $GREETING from the kit\n"), 0o755))
		w.configure("[sandbox]", fmt.Sprintf("inner = \"on\"\nread_only_paths = [%q]\npath = [%[1]q]\nenv = { GREETING = \"hello\" }", kit))
		w.play(model.Script{Run: []string{
			"greet",
			"cp cart.go $TMPDIR/ && mkdir -p $XDG_CACHE_HOME/x && echo scratch $((1+1))",
			"socat TCP-LISTEN:9123,bind=127.0.0.1 SYSTEM:'echo port $((2+2))' & socat -u TCP:127.0.0.1:9123,retry=50,interval=0.1 -",
		}})
		w.ask()
		w.once()
		expect.Contains(t, strings.Join(w.outputs(), ""), "hello from the kit", "scratch 2", "port 4")
	})
}

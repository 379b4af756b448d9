//go:build linux

package tests

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func TestBadSetUpIsNamedAndLosesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		provider modelapi.Provider
		spoil    func(*world)
		want     []string
	}{
		"an unknown codex model":  {modelapi.Codex, func(w *world) { w.configure("[codex]", `model = "gpt-0"`) }, []string{`"gpt-0"`, "gpt-5.5"}},
		"an unknown claude model": {modelapi.Claude, func(w *world) { w.configure("[claude]", `model = "claude-0"`) }, []string{`"claude-0"`, "claude-sonnet"}},
		"an unknown effort":       {modelapi.Codex, func(w *world) { w.configure("[codex]", `reasoning_effort = "huge"`) }, []string{`"huge"`, "medium"}},
		"a missing CLI":           {modelapi.Codex, func(w *world) { w.reconfigure(clis[modelapi.Codex].Path, "/nowhere/codex") }, []string{"/nowhere/codex", "minion tools install codex"}},
		"a program that is no CLI": {modelapi.Claude, func(w *world) {
			w.reconfigure(clis[modelapi.Claude].Path, "/bin/true")
			w.configure("[claude]", "model = \"x\"\nunlisted_model = true")
		}, []string{"does not work in the sandbox", "minion tools install claude"}},
		"a revoked token":      {modelapi.Codex, func(w *world) { w.write("github-token", "revoked") }, []string{"401", "github.token_file"}},
		"someone else's token": {modelapi.Codex, func(w *world) { w.write("github-token", w.Writer.Token) }, []string{"writer's", "bot_login"}},
		"a missing key":        {modelapi.Codex, func(w *world) { w.reconfigure(`api_key_file = "model-key"`, "") }, []string{"codex.api_key is not set", "codex.api_key_file"}},
		"a misspelt key":       {modelapi.Codex, func(w *world) { w.configure("", "max_concurent_jobs = 1") }, []string{"minion.toml:1:", "max_concurrent_jobs"}},
		"a bind of the state":  {modelapi.Codex, func(w *world) { w.configure("[sandbox]", `read_only_paths = ["."]`) }, []string{"would show"}},
		"a key in the sandbox": {modelapi.Codex, func(w *world) { w.configure("[sandbox]", `env = { KEY = "`+w.Model.Key+`" }`) }, []string{"sandbox.env.KEY"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldWith(t, c.provider)
			settings, token := w.read("minion.toml"), w.read("github-token")
			w.ask()
			c.spoil(w)

			said := w.start("once").wait(2).stderr.String()
			expect.Contains(t, said, c.want...)
			expect.Lacks(t, said, w.Model.Key, w.Bot.Token, w.Writer.Token)
			checked := w.start("check").wait(2)
			expect.Contains(t, checked.stdout.String()+checked.stderr.String(), c.want...)
			w.tally(0, 0, 0)

			w.write("minion.toml", settings)
			w.write("github-token", token)
			w.once()
			w.tally(1, 1, 0)
		})
	}
}

func TestTokenRevokedDuringTheCall(t *testing.T) {
	w := newWorld(t)
	held := w.holdModel()
	w.ask()
	service := w.start("serve")
	await(t, held.arrived, "the call")
	w.Hub.Change(func() { w.Bot.Token = "a-replacement-token" })
	held.release()
	service.awaitLog("deferred job=1")
	expect.Contains(t, w.job("1").Cause, "401", "github.token_file")

	w.write("github-token", "a-replacement-token") // with no restart
	w.run("jobs", "tail", "1")
	w.tally(1, 1, 0)
}

func TestProviderThatTurnsCallsAwayCostsNothingAndEmptiesNoQueue(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.configure("", "max_concurrent_jobs = 1")
		w.write("model-key", "an-expired-key")
		w.ask()
		w.ask()
		expect.Lacks(t, w.once().stderr.String(), "an-expired-key")
		w.expectJobs("queued", "queued")
		w.tally(1, 0, 0)

		w.write("model-key", w.Model.Key)
		w.once()
		w.expectJobs("published", "published")
		calls := slices.Concat(w.job("1").Calls, w.job("2").Calls)
		expect.Equal(t, "calls", len(calls), 3)
		expect.Equal(t, "one of them is unpaid", calls[0].Unpaid || calls[1].Unpaid, true)
	})
}

func TestProvidersRetryAfterOutlivesTheProcess(t *testing.T) {
	w := newWorld(t)
	w.play(model.Script{Faults: []model.Fault{{Status: http.StatusTooManyRequests, RetryAfter: 3000}}})
	w.ask()
	w.once()
	w.once()
	w.expectJobs("queued")
	expect.Equal(t, "requests", len(w.modelRequests()), 1)
}

func TestFieldManyLongFindingsArePosted(t *testing.T) {
	w := newWorld(t)
	w.play(model.Script{Findings: slices.Repeat([]model.Finding{{Title: "t", Path: "cart.go", Line: new(22), Body: strings.Repeat("[a](", 14_000)}}, 45)})
	w.ask()
	w.once()
	w.expectJobs("published")
}

func TestInvalidRequestAfterOutputIsFinal(t *testing.T) {
	w := newWorld(t)
	w.play(model.Script{Run: []string{"true"}, Faults: []model.Fault{{Request: 2, Status: 400}}})
	w.ask()
	w.once()
	w.once()
	w.expectJobs("failed/call_failed")
	w.tally(1, 0, 1)
}

func TestFieldLongestDescriptionAndNotesAreReviewed(t *testing.T) {
	w := newWorld(t)
	description, notes := strings.Repeat("𠮷", 65_536), strings.Repeat("🙂", 65_000)
	w.api(w.Writer, "PATCH", repoPath+"/pulls/2", fields{"body": description})
	w.Hub.Say(w.Pull, w.Writer, review+"\n"+notes)
	w.once()
	w.expectJobs("published")
	expect.Equal(t, "the prompt has both", strings.Contains(w.prompt(), description) && strings.Contains(w.prompt(), notes), true)
}

func TestHugeDescription(t *testing.T) {
	w := newWorld(t)
	w.configure("", "max_github_context_bytes = 32768")
	w.api(w.Writer, "PATCH", repoPath+"/pulls/2", fields{"body": strings.Repeat("é", 30_000)})
	asked := w.ask()
	w.once()
	w.expectJobs("refused/context_too_large")
	w.tally(0, 0, 1)
	expect.Equal(t, "reactions", w.reactions(asked), 1)
	expect.Contains(t, w.posts(hub.Comment)[0].Body, "Shorten them", "32768 (max_github_context_bytes)")
}

func TestHugeRepository(t *testing.T) {
	w := newWorld(t)
	w.Hub.Change(func() { w.Repository.SizeKiB = 5 << 20 })
	w.ask()
	w.once()
	w.expectJobs("refused/source_too_large")
	w.tally(0, 0, 1)
	expect.Equal(t, "fetches", w.hits("GET", "/info/refs"), 0)
}

func TestAnswerThatBreaksTheSchema(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		t.Parallel()
		for name, answer := range map[string]string{"prose": "Looks good to me.", "a wrong type": `{"summary":"x","findings":"none"}`} {
			t.Run(name, func(t *testing.T) {
				w := newWorldWith(t, p)
				w.play(model.Script{Answer: &answer})
				w.ask()
				w.once()
				w.once()
				w.expectJobs("failed/invalid_answer")
				w.tally(1, 0, 1)
				expect.Contains(t, w.posts(hub.Comment)[0].Body, "did not have the required form")
				expect.Lacks(t, w.posts(hub.Comment)[0].Body, "Looks good")
			})
		}
	})
}

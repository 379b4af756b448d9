package service

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/store"
)

// A finding is one of a scripted review.
type finding struct {
	Title      string  `json:"title"`
	Body       string  `json:"body"`
	Severity   string  `json:"severity"`
	Path       string  `json:"path"`
	Side       string  `json:"side"`
	StartLine  *int    `json:"start_line"`
	Line       int     `json:"line"`
	Suggestion *string `json:"suggestion"`
}

func findingAt(path string, line int, title string) finding {
	return finding{Title: title, Body: "It is wrong.", Severity: "high", Path: path, Side: "new", Line: line}
}

func asJSON[T string | []finding](value T) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// always has the main model give the same members in every answer.
func (w *world) always(m members) { w.script = func(string, int) members { return m } }

// soon has people do something early in the next life.
func (w *world) soon(do func()) { w.plan(w.now.Sub(epoch)+2*time.Second, do) }

// onCall has something happen while the main model works on its first answer.
func (w *world) onCall(do func()) {
	script := w.script
	w.script = func(command string, n int) members {
		if n == 1 {
			do()
		}
		return script(command, n)
	}
}

// run has a writer post a command, in a new thread unless one is given, and returns its job once all is over.
func (w *world) run(t *testing.T, word string, thread *hub.Thread) job.Job {
	t.Helper()
	w.soon(func() { w.ask(w.listed[0], thread, w.writer, word, hub.Comment) })
	return w.finish(t)
}

// finish returns the job of the latest command once all is over.
func (w *world) finish(t *testing.T) job.Job {
	t.Helper()
	w.settle(t, 12*time.Hour)
	return w.audit(t)[w.latest().key]
}

func (w *world) latest() *command { return w.commands[len(w.commands)-1] }

// said returns the bot's posts of a kind in the thread of the latest command.
func (w *world) said(kind hub.Kind) (bodies []string) {
	for _, p := range w.hub.Posts(w.latest().post.Thread, w.bot, kind) {
		bodies = append(bodies, p.Body)
	}
	return bodies
}

// lastSaid is the latest of those.
func (w *world) lastSaid(t *testing.T, kind hub.Kind) string {
	t.Helper()
	bodies := w.said(kind)
	if len(bodies) == 0 {
		t.Fatalf("the bot has posted no %s:\n%s", kind, strings.Join(w.trace[max(0, len(w.trace)-30):], "\n"))
	}
	return bodies[len(bodies)-1]
}

func expectEnd(t *testing.T, j job.Job, want job.Reason) {
	t.Helper()
	if j.Outcome == nil || j.Outcome.Reason != want {
		t.Fatalf("the job is %s (%v), and should have ended as %s", j.State(), j.Outcome, want)
	}
}

func TestResultOutlastsWhatKeepsItFromGitHub(t *testing.T) {
	t.Parallel()
	lasting := func(f hub.Fault) func(*world) {
		return func(w *world) { time.AfterFunc(3*time.Hour, w.hub.Inject(f)) }
	}
	for name, trouble := range map[string]func(*world){
		"a rate limit":    lasting(hub.Fault{Match: "POST .*/reviews", Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"3000"}}}),
		"an outage":       lasting(hub.Fault{Match: "GET|graphql", Status: http.StatusServiceUnavailable}),
		"a 404":           lasting(hub.Fault{Match: "POST .*/reviews", Status: http.StatusNotFound}),
		"throttling, 422": func(w *world) { w.hub.Throttle(3 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(1, 1)
			w.settings = "max_runtime_minutes = 30"
			w.always(members{"findings": asJSON([]finding{findingAt("cart.go", 10, "Wrong")})})
			w.onCall(func() { trouble(w) })
			expectEnd(t, w.run(t, "review", nil), job.Posted)
			expect.Equal(t, "line comments", len(w.said(hub.LineComment)), 1)
		})
	}
}

func TestRefusedLineCommentCostsOnlyThatComment(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.always(members{"findings": asJSON([]finding{
		findingAt("cart.go", 9, "First"), findingAt("huge.txt", 5, "Refused"), findingAt("cart.go", 10, "Second"), findingAt("cart.go", 11, "Third"),
	})})
	expectEnd(t, w.run(t, "review", nil), job.Posted)
	expect.Equal(t, "reviews and line comments", []int{len(w.said(hub.Review)), len(w.said(hub.LineComment))}, []int{1, 3})
	expect.Contains(t, w.lastSaid(t, hub.Review), "Refused\n`huge.txt:5`")
	expect.Lacks(t, w.lastSaid(t, hub.Review), "Second")
}

func TestReviewThatGitHubRefusesIsPostedAsAComment(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.always(members{"findings": asJSON([]finding{findingAt("cart.go", 10, "Wrong")})})
	w.hub.Inject(hub.Fault{Match: "POST .*/reviews", Status: http.StatusUnprocessableEntity})
	expectEnd(t, w.run(t, "review", nil), job.Posted)
	expect.Contains(t, w.lastSaid(t, hub.Comment), "Wrong\n`cart.go:10`")
}

func TestFindingsAreAnchoredAsTheyAreMeant(t *testing.T) {
	t.Parallel()
	unchanged := findingAt("cart.go", 8, "Unchanged line, by its old number")
	unchanged.Side = "old"
	w := newWorld(1, 1)
	w.always(members{"findings": asJSON([]finding{unchanged, findingAt("b/cart.go", 10, "As in a diff"), findingAt("/cart.go", 10, "From the root")})})
	j := w.run(t, "review", nil)
	expect.Equal(t, "line comments", len(w.said(hub.LineComment)), 3)
	expect.Equal(t, "published without waiting out a refusal", j.EndedAt.Sub(j.Calls[0].ClosedAt) < time.Minute, true)
}

func TestLongAnswerIsPostedInPart(t *testing.T) {
	t.Parallel()
	var many []finding
	for i := range 300 {
		many = append(many, finding{Title: fmt.Sprint("Minor ", i), Body: strings.Repeat("word ", 80), Severity: "low", Side: "new"})
	}
	worst, wordy := findingAt("", 0, "The worst"), findingAt("cart.go", 10, "Wordy")
	wordy.Body = strings.Repeat("word ", 14_000)
	for name, c := range map[string]struct {
		answer members
		kind   hub.Kind
		wants  []string
	}{
		"70 KB":            {members{"summary": asJSON(strings.Repeat("word ", 14_000))}, hub.Review, []string{"word word", "minion jobs show 1"}},
		"300 findings":     {members{"findings": asJSON(append(many, worst))}, hub.Review, []string{"The worst", "Minor 0", "low)", "minion jobs show 1"}},
		"escaped":          {members{"summary": asJSON(strings.Repeat("<&> ", 11_000))}, hub.Review, []string{"minion jobs show 1"}},
		"Chinese, whole":   {members{"summary": asJSON(strings.Repeat("错", 23_800))}, hub.Review, []string{strings.Repeat("错", 23_800)}},
		"one line comment": {members{"findings": asJSON([]finding{wordy})}, hub.LineComment, []string{"Wordy", "minion jobs show 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(1, 1)
			w.always(c.answer)
			expectEnd(t, w.run(t, "review", nil), job.Posted)
			expect.Contains(t, w.lastSaid(t, c.kind), c.wants...)
		})
	}
}

func TestLockedThreadIsAnsweredWithoutAReaction(t *testing.T) {
	t.Parallel()
	for _, kind := range []hub.Kind{hub.Comment, hub.Review} {
		w := newWorld(1, 1)
		w.soon(func() {
			c := w.ask(w.listed[0], nil, w.writer, "review", kind)
			w.hub.Change(func() { c.post.Thread.Locked = true })
		})
		expectEnd(t, w.finish(t), job.Posted)
	}
}

func TestOnlyAnEditOfTheCommandWithdrawsIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		word   string
		kind   hub.Kind
		edited string
		want   job.Reason
	}{
		{"review", hub.PullBody, "@minion-bot review\nThe typo is gone.", job.Posted},
		{"fix", hub.IssueBody, "@minion-bot fix\nThe typo is gone.", job.Posted},
		{"review", hub.Comment, "@minion-bot audit", job.Ineligible},
		{"review", hub.Comment, "Never mind.", job.Ineligible},
	} {
		w := newWorld(1, 1)
		w.soon(func() { w.ask(w.listed[0], nil, w.writer, c.word, c.kind) })
		w.onCall(func() { w.hub.Edit(w.latest().post, c.edited) })
		expectEnd(t, w.finish(t), c.want)
	}
}

func TestIssueThatIsEditedBeforeItIsFrozenIsNotFixed(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.soon(func() {
		c := w.ask(w.listed[0], nil, w.writer, "fix", hub.Comment)
		w.hub.Edit(c.post.Thread.Description, "Something that the requester never saw.")
	})
	expectEnd(t, w.finish(t), job.ThreadEdited)
	expect.Equal(t, "calls", len(w.paid), 0)
}

func TestReviewOfAnOlderCommitSaysSo(t *testing.T) {
	t.Parallel()
	w, newer := newWorld(1, 1), strings.Repeat("c", 40)
	w.onCall(func() { w.hub.Change(func() { w.latest().post.Thread.Head = newer }) })
	expectEnd(t, w.run(t, "review", nil), job.Posted)
	expect.Contains(t, w.lastSaid(t, hub.Review), "Reviewed "+change.Head, "has moved on to "+newer)
}

func TestAnyJobWithASavedResultCanBePublished(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	mend := w.hub.Inject(hub.Fault{Match: "POST .*/reviews", Status: http.StatusBadRequest})
	j := w.run(t, "review", nil)
	expectEnd(t, j, job.WriteRefused)
	mend()
	w.read(t, func(_ *store.Store, jobs *journal.Journal) { expect.NoError(t, jobs.Reissue(j.ID, job.Person{})) })
	w.live(t, life{until: w.idle, jump: time.Since(epoch)}) // the journal has used the real clock
	expect.Equal(t, "reviews and calls", []int{len(w.said(hub.Review)), len(w.paid)}, []int{1, 1})
}

func TestStepThatKillsTheProcessIsNotTriedForEver(t *testing.T) {
	t.Parallel()
	w, deaths := newWorld(1, 1), 0
	w.cutsPower = func(point string) bool {
		fatal := point == "as a result is laid out"
		if fatal {
			deaths++
		}
		return fatal
	}
	w.soon(func() { w.ask(w.listed[0], nil, w.writer, "review", hub.Comment) })
	for range 30 {
		w.settle(t, 12*time.Hour)
	}
	expect.Equal(t, fmt.Sprint(deaths, " deaths are few"), deaths > 1 && deaths < 12, true)
	expect.Equal(t, "state", w.audit(t)[w.latest().key].State(), job.Failed)
}

func TestForkMayHaveAnyName(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.forks[w.listed[0]].Name = "another-name"
	w.hub.AddBare(5000, w.bot, w.listed[0].Name) // and its own name is taken
	expectEnd(t, w.run(t, "fix", nil), job.Posted)
	expect.Contains(t, w.lastSaid(t, hub.Comment), "...minion-bot:another-name:minion/fix-")
}

func TestFreePlanHasNoRulesetsToBypass(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	r, fork := w.listed[0], w.forks[w.listed[0]]
	r.Private, r.FreePlan, r.Roles[w.bot], fork.Private, fork.FreePlan = true, true, "admin", true, true
	expectEnd(t, w.run(t, "fix", nil), job.Posted)
	expect.Contains(t, w.lastSaid(t, hub.Comment), "+COMMAND-0") // not everyone can read a private fork
}

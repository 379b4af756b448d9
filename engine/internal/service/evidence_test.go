package service

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

func (w *world) lastPrompt() string { return w.prompts[len(w.prompts)-1] }

// lineComment starts a review thread at line 10 of cart.go, or replies in one.
func (w *world) lineComment(pull *hub.Thread, author *hub.User, body string, replyTo *hub.Post) *hub.Post {
	review := w.hub.Add(hub.Post{Kind: hub.Review, Thread: pull, Author: author})
	at := hub.Anchor{Path: "cart.go", StartLine: 8, Line: 10, Side: "RIGHT"}
	return w.hub.Add(hub.Post{Kind: hub.LineComment, Thread: pull, Author: author, Body: body, Review: review, ReplyTo: replyTo, Anchor: at})
}

// runAfter opens a pull request, lets people act on it, and then runs a command there.
func (w *world) runAfter(t *testing.T, word string, act func(pull *hub.Thread)) job.Job {
	t.Helper()
	var pull *hub.Thread
	w.soon(func() {
		pull = w.thread(w.listed[0], true, w.owner, "A change.")
		act(pull)
	})
	w.plan(time.Minute, func() { w.ask(w.listed[0], pull, w.writer, word, hub.Comment) })
	return w.finish(t)
}

// reviewTwice has three findings posted, of which the second review says that one is fixed.
func reviewTwice(t *testing.T) *world {
	w := newWorld(1, 1)
	critical := findingAt("cart.go", 10, "Loses the order, see #1")
	critical.Severity = "critical"
	w.always(members{"findings": asJSON([]finding{critical, findingAt("cart.go", 9, "Mended since"), findingAt("go.mod", 1, "Outside the diff")})})
	w.run(t, "review", nil)
	w.always(members{"earlier": `[{"number":2,"status":"fixed"}]`})
	w.run(t, "review", w.latest().post.Thread)
	return w
}

func TestOpenFindingsLeadALaterReview(t *testing.T) {
	t.Parallel()
	w := reviewTwice(t)
	first := w.hub.Posts(w.latest().post.Thread, w.bot, hub.Review)[0]
	lead, _, _ := strings.Cut(w.lastSaid(t, hub.Review), "Fine.")
	expect.Contains(t, lead, "2 earlier findings still open (1 critical, 1 high)", "**Critical", "Loses the order", fmt.Sprint("#pullrequestreview-", first.ID))
}

func TestAddressGetsEveryOpenFindingAndNoOther(t *testing.T) {
	t.Parallel()
	w := reviewTwice(t)
	w.run(t, "address", w.latest().post.Thread)
	expect.Contains(t, w.lastPrompt(), "Loses the order", "Outside the diff")
	expect.Lacks(t, w.lastPrompt(), "Mended since")
	expect.Equal(t, "threads", strings.Count(w.lastPrompt(), "# Review thread"), 2)
}

func TestAddressGetsThreadsAsPeopleSeeThem(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	app := w.hub.AddUser(99, "reviewer[bot]")
	app.Kind = "Bot"
	w.runAfter(t, "address", func(pull *hub.Thread) {
		w.lineComment(pull, app, "An app objects.", nil)
		first := w.lineComment(pull, w.writer, "This is outdated.", nil)
		w.hub.Change(func() { first.Outdated = true })
		for range 120 {
			w.lineComment(pull, w.writer, strings.Repeat("Chatter. ", 20), first)
		}
		w.lineComment(pull, w.writer, "The last word.", first)
	})
	expect.Contains(t, w.lastPrompt(), "An app objects.", "This is outdated.", "The last word.", "have changed since")
	expect.Equal(t, "threads with their lines", strings.Count(w.lastPrompt(), "cart.go:8-10"), 2)
}

func TestAddressGetsTheChecksThatAreFailingNow(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	j := w.runAfter(t, "address", func(*hub.Thread) {
		for _, check := range []hub.Check{
			{Name: "hangs", Conclusion: "cancelled"}, {Name: "flaky", Conclusion: "failure"}, {Name: "flaky", Conclusion: "success"},
			{Name: "broken", Conclusion: "success"}, {Name: "broken", Conclusion: "failure", LogExpired: true},
		} {
			check.Commit = change.Head
			w.hub.AddCheck(w.listed[0], check)
		}
	})
	expect.Equal(t, "checks", j.Result.FailedChecks, []string{"broken", "hangs"})
	expect.Contains(t, w.lastPrompt(), "The log has expired", "cancelled")
}

func TestCommandInALineCommentKnowsItsPlace(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	var parent *hub.Post
	w.soon(func() {
		parent = w.lineComment(w.thread(w.listed[0], true, w.owner, "A change."), w.owner, "Can this overflow?", nil)
	})
	w.plan(time.Minute, func() {
		c := w.ask(w.listed[0], parent.Thread, w.writer, "audit", hub.LineComment)
		w.hub.Change(func() { c.post.Anchor, c.post.ReplyTo = parent.Anchor, parent })
	})
	expectEnd(t, w.finish(t), job.Posted)
	expect.Contains(t, w.lastPrompt(), "cart.go:8-10", "Can this overflow?")
}

func TestCustomRoleCountsAsTheOneThatItIsBuiltOn(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.listed[0].CustomRoles = map[*hub.User]string{w.writer: "release-manager"}
	w.soon(func() {
		w.ask(w.listed[0], nil, w.writer, "audit", hub.Comment)
		w.hub.Change(func() { w.listed[0].Roles[w.writer] = "maintain" })
	})
	expect.Equal(t, "permission", w.finish(t).Request.Permission, "maintain")
}

func TestCommitAddressIsOfTheBotsOwnHost(t *testing.T) {
	t.Parallel()
	expect.Equal(t, "author", newWorld(1, 1).run(t, "fix", nil).Fix.Author, "minion-bot <5+minion-bot@users.noreply.github.test>")
}

package service

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/store"
)

// A command is one that somebody has posted.
type command struct {
	name, key string
	post      *hub.Post
	at        time.Duration
	// lapsed is when it stopped being eligible: at once for one who cannot write, and never if negative.
	lapsed time.Duration
	// edited says that its text has changed and its command has not. It then stands only if it had been accepted.
	edited bool
}

var sourceKinds = map[hub.Kind]request.SourceKind{
	hub.IssueBody: request.IssueDescription, hub.PullBody: request.PullDescription,
	hub.Comment: request.Comment, hub.Review: request.ReviewBody, hub.LineComment: request.LineComment,
}

// thread opens an issue, or a pull request.
func (w *world) thread(r *hub.Repository, pull bool, author *hub.User, body string) *hub.Thread {
	t := hub.Thread{Repository: r, Title: "A thread"}
	if pull {
		t.Head, t.Base, t.HeadBranch, t.BaseBranch, t.HeadRepository = change.Head, change.Base, "topic", "main", r
	}
	return w.hub.Open(t, author, body)
}

// ask posts a command, in a new thread unless one is given.
func (w *world) ask(r *hub.Repository, thread *hub.Thread, author *hub.User, word string, kind hub.Kind) *command {
	c := &command{name: fmt.Sprint("command-", len(w.commands)), at: w.clock(), lapsed: -1}
	body, pull := fmt.Sprintf("@minion-bot %s\n%s", word, c.name), kind != hub.IssueBody && (kind != hub.Comment || word == "review" || word == "address")
	if kind == hub.IssueBody || kind == hub.PullBody {
		c.post = w.thread(r, pull, author, body).Description
	} else {
		post := hub.Post{Kind: kind, Thread: thread, Author: author, Body: body}
		if thread == nil {
			post.Thread = w.thread(r, pull, w.owner, "- [ ] One\n- [ ] Two")
		}
		if kind == hub.LineComment {
			post.Review = w.hub.Add(hub.Post{Kind: hub.Review, Thread: post.Thread, Author: author})
		}
		c.post = w.hub.Add(post)
	}
	c.key = request.Request{Repository: request.Repository{ID: r.ID}, Source: request.Source{Kind: sourceKinds[kind], ID: c.post.ID}, Command: word}.Key()
	w.hub.Change(func() {
		if r.Roles[author] != "write" {
			c.lapsed = 0
		}
	})
	w.locked(func() { w.commands = append(w.commands, c) })
	w.note("%s asks for %s in a %s, which is %s (%s)", author.Login, word, kind, c.name, c.key)
	return c
}

// lapse notes that commands are no longer eligible.
func (w *world) lapse(which func(*command) bool) {
	w.locked(func() {
		for _, c := range w.commands {
			if c.lapsed < 0 && which(c) {
				c.lapsed = w.clock()
			}
		}
	})
}

// lastLook is longer than the requests between the last check of a source and
// the write. GitHub has no write that depends on a condition.
const lastLook = 5 * time.Second

var keyPattern = regexp.MustCompile(`[0-9a-f]{24}`)

// watchWrite is told the text of each write, which holds its request's key.
func (w *world) watchWrite(text string) {
	key := keyPattern.FindString(text)
	var late *command
	w.locked(func() {
		for _, c := range w.commands {
			if c.key == key && c.lapsed >= 0 && w.clock() > c.lapsed+lastLook {
				late = c
			}
		}
	})
	if late != nil {
		w.violate("%s was published though it is not eligible", late.name)
	}
}

// watchPush holds each commit against what the executors have seen. Only a delivery, which has several, must have a critic.
func (w *world) watchPush(patch job.Patch) {
	for _, c := range patch.Commits() {
		proven := false
		w.locked(func() {
			proven = w.seen["checked "+c.Commit] && (w.seen["reviewed "+c.Commit] || len(patch.Before) == 0)
		})
		if !proven {
			w.violate("%s was pushed without its checks or its review", c.Commit)
		}
	}
}

// auditDeliveries looks for a task that one job had finished, and a later one worked on.
func (w *world) auditDeliveries(jobs map[string]job.Job) {
	for _, first := range w.commands {
		for _, second := range w.commands {
			before, after := jobs[first.key], jobs[second.key]
			for task := range before.Delivered {
				if first.post.Thread == second.post.Thread && before.ID < after.ID && w.seen[fmt.Sprint("worked on ", second.name, "/", task+1)] {
					w.violate("%s paid for task %d, which %s had finished", second.name, task+1, first.name)
				}
			}
		}
	}
}

// idle reports whether people are done, every eligible command has a job, and every job is settled.
func (w *world) idle(s *Service) bool {
	if open, _ := s.Journal.Askers(); len(w.plans) > 0 || open > 0 || len(s.Journal.Open()) > 0 {
		return false
	}
	return !slices.ContainsFunc(w.commands, func(c *command) bool {
		known, _ := s.Journal.Knows(c.key)
		return c.lapsed < 0 && !c.edited && !known
	})
}

// settle runs a service until it is idle, or clearly never will be.
func (w *world) settle(t *testing.T, most time.Duration) {
	t.Helper()
	limit := w.now.Sub(epoch) + most
	w.live(t, life{until: func(s *Service) bool { return w.idle(s) || w.clock() > limit }})
}

// answers counts the bot's posts for a command.
func (w *world) answers(c *command) (results, failures int) {
	for _, p := range append(w.hub.Posts(c.post.Thread, w.bot, hub.Comment), w.hub.Posts(c.post.Thread, w.bot, hub.Review)...) {
		results += strings.Count(p.Body, c.key+" result -->")
		failures += strings.Count(p.Body, c.key+" failure -->")
	}
	return results, failures
}

// audit holds all that has happened against the promises, and returns the jobs by their keys.
func (w *world) audit(t *testing.T) map[string]job.Job {
	t.Helper()
	jobs := map[string]job.Job{}
	w.read(t, func(db *store.Store, j *journal.Journal) {
		census, err := journal.Verify(db)
		expect.NoError(t, err)
		for id := range census.Jobs {
			state, _, err := j.History(job.ID(id + 1))
			expect.NoError(t, err)
			jobs[state.Request.Key()] = state
		}
	})
	w.auditDeliveries(jobs)
	for _, counts := range []map[string]int{w.paid, w.pushes} {
		for what, times := range counts {
			if times > 1 {
				w.violate("%s was paid for or pushed %d times", what, times)
			}
		}
	}
	for _, c := range w.commands {
		j, accepted := jobs[c.key]
		switch results, failures := w.answers(c); {
		case results+failures > 1:
			w.violate("%s was answered %d times", c.name, results+failures)
		case c.lapsed == 0 && accepted:
			w.violate("%s was accepted from someone who cannot write", c.name)
		case c.lapsed < 0 && !c.edited && !accepted:
			w.violate("%s was never found", c.name)
		case !accepted:
		case !j.Settled():
			w.violate("%s never ended, and is %s", c.name, j.State())
		case c.lapsed < 0 && j.Result != nil && j.State() != job.Published && j.State() != job.Unconfirmed:
			w.violate("%s had a saved result, and ended as %s", c.name, j.Outcome.Reason)
		case j.State() == job.Published && results == 0:
			w.violate("%s is %s, and has no result on GitHub", c.name, j.State())
		case j.State() != job.Published && j.State() != job.Unconfirmed && results > 0:
			w.violate("%s is %s, and has a result on GitHub", c.name, j.State())
		case c.lapsed < 0 && results+failures == 0 && j.State() != job.Unconfirmed && j.Reply.IssuedAt.IsZero():
			w.violate("%s ended as %s in silence", c.name, j.Outcome.Reason)
		}
	}
	return jobs
}

// expectSound fails the test for each violation, and then shows how it came about.
func (w *world) expectSound(t *testing.T) map[string]job.Job {
	t.Helper()
	jobs := w.audit(t)
	if len(w.violations) > 0 {
		t.Fatalf("%s\n\n%s", strings.Join(w.violations, "\n"), strings.Join(w.trace[max(0, len(w.trace)-*traceLines):], "\n"))
	}
	return jobs
}

var traceLines = flag.Int("trace-lines", 200, "how much of a failed world's trace to show")

//go:build linux

package tests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

func TestMentionsThatStartNothing(t *testing.T) {
	w := newWorld(t)
	w.configure("[[repositories]]", "allowed_actors = [\"Writer\", \"reader\", \"stranger\"]\nallowed_actor_ids = { writer = 7, reader = 8, stranger = 9 }")
	outsider := w.Hub.AddUser(10, "outsider")
	w.Hub.Change(func() { w.Repository.Roles[outsider] = "admin" })
	edited := w.Hub.Say(w.Pull, w.Writer, "Thanks.")
	w.api(outsider, "PATCH", fmt.Sprintf("%s/issues/comments/%d", repoPath, edited.ID), fields{"body": review})
	ignored := map[*hub.Post]string{
		edited:                                                  "was edited",
		w.Hub.Say(w.Pull, w.Reader, review):                     "lacks the permission",
		w.Hub.Say(w.Pull, w.Stranger, review):                   "lacks the permission",
		w.Hub.Say(w.Pull, outsider, review):                     "allowed actors",
		w.Hub.Say(w.Pull, w.Writer, review+" please"):           "not exactly",
		w.Hub.Say(w.Pull, w.Writer, "> "+review):                "not exactly",
		w.Hub.Say(w.Pull, w.Writer, "@minion-bot deploy"):       "not in the repository's actions",
		w.Hub.Say(w.Pull, w.Writer, review+"\n@minion-bot fix"): "a later line",
	}

	first, second := w.once(), w.once()

	w.expectJobs()
	w.tally(0, 0, 0)
	for post, why := range ignored {
		expect.Equal(t, "reactions to "+post.Body, w.reactions(post), 0)
		_, line, _ := strings.Cut(first.stderr.String(), fmt.Sprintf("issuecomment-%d", post.ID))
		line, _, _ = strings.Cut(line, "\n")
		expect.Contains(t, line, why)
	}
	expect.Lacks(t, second.stderr.String(), "ignored a mention")
}

func TestRepositoriesThatAreNotServed(t *testing.T) {
	for why, spoil := range map[string]func(*world){
		"does not match its pin":   func(w *world) { w.reconfigure("owner_id = 77", "owner_id = 78") },
		"not in the configuration": func(w *world) { w.reconfigure("widgets\"\nid = 1001", "gadgets\"\nid = 1003") },
		"run `minion check`":       func(w *world) { w.reconfigure("id = 1001", "id = 1003") },
		"archived":                 func(w *world) { w.Hub.Change(func() { w.Repository.Archived = true }) },
		"allowed actors":           func(w *world) { w.configure("[[repositories]]", "deny_all_actors = true") },
		"lacks the permission": func(w *world) {
			w.reconfigure(rehearsal.AllActions, `["review"]`)
			w.configure("[commands.review]", `min_permission = "maintain"`)
		},
	} {
		t.Run(why, func(t *testing.T) {
			w := newWorld(t)
			spoil(w)
			w.ask()
			expect.Contains(t, w.once().stderr.String(), why)
			w.expectJobs()
		})
	}
}

func TestResultIsDroppedIfTheRequestLapsesMeanwhile(t *testing.T) {
	for name, lapse := range map[string]func(*world, string){
		"edited":   func(w *world, path string) { w.api(w.Writer, "PATCH", path, fields{"body": "Never mind."}) },
		"deleted":  func(w *world, path string) { w.api(w.Writer, "DELETE", path, nil) },
		"demoted":  func(w *world, _ string) { w.Hub.Change(func() { w.Repository.Roles[w.Writer] = "triage" }) },
		"archived": func(w *world, _ string) { w.Hub.Change(func() { w.Repository.Archived = true }) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			held, asked := w.holdModel(), w.ask()
			pass := w.start("once")
			await(t, held.arrived, "the call")
			lapse(w, fmt.Sprintf("%s/issues/comments/%d", repoPath, asked.ID))
			held.release()
			pass.wait(0)

			w.expectJobs("refused/ineligible")
			w.tally(1, 0, 0)
			expect.Contains(t, w.run("jobs", "show", "1").stdout.String(), "Nothing stands in the way.")
		})
	}
}

func TestQueuedJobIsCheckedAgainBeforeWork(t *testing.T) {
	w := newWorld(t)
	w.configure("", "max_concurrent_jobs = 1")
	held := w.holdModel()
	w.ask()
	pass := w.start("serve")
	await(t, held.arrived, "the first call")
	second := w.ask()
	pass.awaitLog("acknowledged job=2")
	w.api(w.Writer, "DELETE", fmt.Sprintf("%s/issues/comments/%d", repoPath, second.ID), nil)
	held.release()
	w.run("jobs", "tail", "1")
	w.run("jobs", "tail", "2")

	w.expectJobs("published", "refused/ineligible")
	w.tally(1, 1, 0)
}

func TestRenamesDuringAJobLoseNothing(t *testing.T) {
	w := newWorld(t)
	held := w.holdModel()
	w.ask()
	pass := w.start("once")
	await(t, held.arrived, "the call")
	w.Hub.AddUser(11, "writer") // someone else takes the login over
	w.Hub.Change(func() { w.Repository.FormerName, w.Repository.Name, w.Writer.Login = "widgets", "gadgets", "renamed" })
	held.release()
	pass.wait(0)

	w.expectJobs("published")
	expect.Equal(t, "posts to the new name", w.hits("POST", "/gadgets/pulls/2/reviews"), 1)
}

func TestEmptyStoreRepeatsNothingThatGitHubShowsAsAnswered(t *testing.T) {
	w := newWorld(t)
	w.ask()
	w.Hub.Say(w.Issue, w.Writer, review)
	w.once()
	expect.NoError(t, os.RemoveAll(filepath.Join(w.Dir, "var")))
	reactions := w.hits("POST", "/reactions")

	w.once()

	w.expectJobs("failed/already_failed", "published/already_posted")
	w.tally(1, 1, 0)
	expect.Equal(t, "replies on the issue", len(w.Hub.Posts(w.Issue, w.Bot, hub.Comment)), 1)
	expect.Equal(t, "further reactions", w.hits("POST", "/reactions"), reactions)
}

func TestAStrangersCopyOfTheMarkerSuppressesNothing(t *testing.T) {
	w := newWorld(t)
	w.ask()
	w.once()
	posted := w.posts(hub.Review)[0]
	w.Hub.Say(w.Pull, w.Stranger, posted.Body)
	w.api(w.Bot, "PUT", fmt.Sprintf("%s/pulls/2/reviews/%d", repoPath, posted.ID), fields{"body": "Quoted: " + posted.Body})
	expect.NoError(t, os.RemoveAll(filepath.Join(w.Dir, "var")))

	w.once()

	w.tally(2, 2, 0)
}

func TestFailingThreadHoldsUpNoOtherAndIsNotLost(t *testing.T) {
	w := newWorld(t)
	mend := w.Hub.Inject(hub.Fault{Match: "/issues/1/comments$", Status: http.StatusBadGateway})
	w.Hub.Say(w.Issue, w.Writer, review)
	w.ask()
	expect.Contains(t, w.once().stderr.String(), "cannot read a thread")
	w.expectJobs("published")

	w.Hub.Advance(time.Hour) // far beyond the look-back
	w.once()
	mend()
	w.once()

	w.expectJobs("published", "refused/wrong_thread")
}

func TestRepositoryAddedLaterStartsWhenItIsAdded(t *testing.T) {
	w := newWorld(t)
	w.reconfigure("id = 1001", "id = 1003")
	w.once()
	w.Hub.Advance(-10 * time.Second)
	w.ask()
	w.Hub.Advance(10 * time.Second)
	w.reconfigure("id = 1003", "id = 1001")
	w.once()
	w.expectJobs()

	w.ask()
	w.once()
	w.expectJobs("published")
}

func TestPollIntervalOutlivesTheProcess(t *testing.T) {
	w := newWorld(t)
	w.Hub.SetPollInterval(600)
	w.once()
	expect.Contains(t, w.once().stderr.String(), "GitHub asks for a pause")
	expect.Equal(t, "polls", w.hits("GET", "/notifications"), 1)
}

func TestCommandsAreFoundOnEveryPage(t *testing.T) {
	w := newWorld(t)
	for range 150 {
		w.Hub.Say(w.Pull, w.Reader, "Chatter.")
	}
	w.ask()
	w.Hub.Advance(time.Second)
	for range 60 {
		w.Hub.Open(hub.Thread{Repository: w.Repository, Title: "Noise"}, w.Stranger, "Hello @minion-bot")
	}
	w.once()
	w.expectJobs("published")
}

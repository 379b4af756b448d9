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
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

// Each test in this file is an input that has broken another bot.

func TestFieldCommandLineEndsInCRLF(t *testing.T) {
	w := newWorld(t)
	w.Hub.Say(w.Pull, w.Writer, "\r\n"+review+" \r\n\r\nA note.\r\n")
	w.once()
	w.expectJobs("published")
	expect.Contains(t, w.prompt(), "\nA note.\n")
}

func TestFieldLoginInAnotherLetterCase(t *testing.T) {
	w := newWorld(t)
	w.reconfigure(`"minion-bot"`, `"MINION-bot"`)
	w.write("minion.toml", "\uFEFF"+strings.ReplaceAll(w.read("minion.toml"), "\n", "\r\n"))
	w.Hub.Say(w.Pull, w.Writer, "@Minion-Bot Review")
	w.once()
	w.expectJobs("published")
}

func TestFieldBotsDoNotLoop(t *testing.T) {
	w := newWorld(t)
	w.Hub.Say(w.Pull, w.Bot, review)
	w.play(model.Script{Say: review + "\n\n@other-bot fix it\n/approve\nCloses #1 ![x](https://example.com/leak)"})
	w.ask()
	w.once()
	w.once()
	w.expectJobs("published")
	expect.Lacks(t, w.posts(hub.Review)[0].Body, "@minion-bot", "@other-bot", "\n/approve", "Closes #1", "![")
}

func TestFieldAuthorIsNull(t *testing.T) {
	w := newWorld(t)
	gone := w.Hub.AddUser(12, "gone")
	w.Hub.Say(w.Pull, gone, review)
	w.Hub.Change(func() { w.Repository.Roles[gone], gone.Deleted = "admin", true })
	w.ask()
	expect.Contains(t, w.once().stderr.String(), "account is gone")
	w.expectJobs("published")
	expect.Equal(t, "requester", w.jobs()[0].Requester, "writer")
}

func TestFieldPermissionLookUpAnswers404(t *testing.T) {
	w := newWorld(t)
	w.Hub.Inject(hub.Fault{Match: "/collaborators/stranger/", Status: http.StatusNotFound, Body: `{"message":"stranger is not a user"}`})
	app := w.Hub.AddUser(13, "helper[bot]")
	w.Hub.Change(func() { app.Kind = "Bot" })
	w.Hub.Say(w.Pull, w.Stranger, review)
	w.Hub.Say(w.Pull, app, review)
	w.once()
	w.once()
	w.expectJobs()
	expect.Equal(t, "look-ups", w.hits("GET", "/stranger/permission"), 1)
}

func TestFieldReviewWithNullBody(t *testing.T) {
	w := newWorld(t)
	w.api(w.Reader, "POST", repoPath+"/pulls/2/reviews", fields{"event": "APPROVE"})
	w.Hub.Change(func() { w.Pull.Description.NullBody = true })
	w.Hub.Inject(hub.Fault{Match: "^GET .*/reviews$", Times: 1, Status: http.StatusOK,
		Body: `[{"id":1,"node_id":"x","user":null,"body":null,"state":"APPROVED","submitted_at":"2999-01-01T00:00:00Z"}]`})
	w.ask()
	expect.Lacks(t, w.once().stderr.String(), "cannot read")
	w.expectJobs("published")
}

// fromFork moves the pull request's head to a commit that no branch of the base has.
func (w *world) fromFork(fork *hub.Repository) {
	w.push(w.Pull.Head, git.Text("forked.txt", "only in the pull ref\n"))
	w.Hub.Change(func() { w.Pull.HeadRepository, w.Pull.HeadBranch = fork, "$(touch pwned);--upload-pack=x" })
	w.play(model.Script{Run: []string{"cat forked.txt"}})
	w.ask()
	w.once()
	w.expectJobs("published")
	expect.Contains(w.t, w.outputs()[0], "only in the pull ref")
}

func TestFieldBranchIsOnlyInAFork(t *testing.T) {
	w := newWorld(t)
	fork, err := w.Hub.Fork(t.Context(), w.Repository, 1003, w.Stranger)
	expect.NoError(t, err)
	w.fromFork(fork)
}

func TestFieldForkWasDeleted(t *testing.T) { newWorld(t).fromFork(nil) }

func TestFieldOver300ChangedFiles(t *testing.T) {
	w := newWorld(t)
	var files []git.File
	for i := range 350 {
		files = append(files, git.Text(fmt.Sprintf("many/%03d.txt", i), fmt.Sprintf("content %d\n", i)))
	}
	w.push(w.Pull.Head, files...)
	w.play(model.Script{Findings: []model.Finding{{Title: "In the last file", Path: "many/349.txt", Line: new(1)}}})
	w.ask()
	w.once()
	expect.Contains(t, w.prompt(), "351 files", "+content 349")
	expect.Equal(t, "line comments", len(w.posts(hub.LineComment)), 1)
}

func TestFieldPromptTooLargeForArguments(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		big := func(lines int) git.File {
			return git.Text("big.txt", strings.Repeat("a line of twenty....\n", lines)+"the last line\n")
		}
		w.push(w.Pull.Head, big(20_000)) // an argument holds 128 KiB
		w.ask()
		w.once()
		expect.Contains(t, w.prompt(), "+the last line")

		w.push(w.Pull.Head, big(80_000))
		w.ask()
		w.once()
		w.expectJobs("published", "published")
		expect.Contains(t, strings.Join(w.modelRequests()[1].Said, ""), "The diff is too large to include", `A "big.txt"`)
	})
}

func TestFieldAnswerBeyondTheBodyLimit(t *testing.T) {
	w := newWorld(t)
	long := strings.Repeat("Many words. ", 6000) + "The end."
	w.play(model.Script{Say: long})
	w.ask()
	w.once()
	w.expectJobs("published")
	w.tally(1, 1, 0)
	expect.Contains(t, w.posts(hub.Review)[0].Body, "Left out for length: the end of the answer", "Many words.")
	expect.Contains(t, w.run("jobs", "show", "1").stdout.String(), long)
}

func TestFieldReviewAnsweredWith422(t *testing.T) {
	for name, stored := range map[string]bool{"and stored": true, "and not stored": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configure("", "publication_grace_seconds = 1")
			w.Hub.Inject(hub.Fault{Match: postReview, Times: 1, Apply: stored, Status: 422, Body: `{"message":"Unprocessable Entity","errors":["Line could not be resolved"]}`})
			w.play(model.Script{Findings: []model.Finding{onLine(22, "Inside"), onLine(2, "Outside")}})
			w.ask()
			w.once()

			w.expectJobs("published")
			w.tally(1, 1, 0)
			body := w.posts(hub.Review)[0].Body
			expect.Contains(t, body, "Outside")
			expect.Lacks(t, body, "Inside")
			expect.Equal(t, "line comments", len(w.posts(hub.LineComment)), 1)
		})
	}
}

func TestFieldLeftoverPendingReview(t *testing.T) {
	w := newWorld(t)
	w.api(w.Bot, "POST", repoPath+"/pulls/2/reviews", fields{"body": "Left over."})
	w.play(model.Script{Findings: []model.Finding{onLine(22, "Inside")}})
	w.ask()
	w.once()
	w.expectJobs("published")
	w.tally(1, 1, 0)
	expect.Equal(t, "state", w.posts(hub.Review)[0].State, "COMMENTED")
	expect.Equal(t, "line comments", len(w.posts(hub.LineComment)), 1)
}

func TestFieldReviewAlwaysGetsAnInternalError(t *testing.T) {
	w := newWorld(t)
	w.configure("", "publication_grace_seconds = 1")
	w.Hub.Inject(hub.Fault{Match: postReview, Status: 422, Body: `{"message":"Unprocessable Entity","errors":"An internal error occurred, please try again."}`})
	w.ask()
	w.once()
	w.once()
	w.expectJobs("published")
	w.tally(1, 0, 1)
	expect.Contains(t, w.posts(hub.Comment)[0].Body, " result -->", "Nothing stands in the way.")
	expect.Equal(t, "attempts to post", w.hits("POST", "/reviews"), 2)
	expect.Contains(t, w.run("jobs", "show", "1").stdout.String(), "An internal error occurred", "Nothing stands in the way.")
}

func TestFieldPushDuringTheRun(t *testing.T) {
	w := newWorld(t)
	held, reviewed := w.holdModel(), w.Pull.Head
	w.ask()
	pass := w.start("once")
	await(t, held.arrived, "the call")
	newer := w.push(reviewed, git.Text("later.txt", "later\n"))
	held.release()
	pass.wait(0)
	posted := w.posts(hub.Review)[0]
	expect.Equal(t, "commit", posted.Commit, reviewed)
	expect.Contains(t, posted.Body, "Reviewed "+reviewed, "has moved on to "+newer)
}

func TestFieldForcePushMovesAReviewsCommit(t *testing.T) {
	w := newWorld(t)
	reviewed := w.push(w.Pull.Head, git.Text("pinned.txt", "as it was asked for\n"))
	w.play(model.Script{Run: []string{"cat pinned.txt"}})
	// The force-push comes between acceptance and the fetch.
	held := w.newHold()
	w.Hub.Inject(hub.Fault{Match: "^POST .*/reactions$", Times: 1, Before: held.keep})
	w.ask()
	pass := w.start("once")
	await(t, held.arrived, "the reaction")
	rewritten := w.push(w.Pull.Base, git.Text("pinned.txt", "rewritten\n"))
	held.release()
	pass.wait(0)
	expect.Contains(t, w.outputs()[0], "as it was asked for")

	// GitHub now shows the old review at the new head, which is no review of that.
	w.Hub.MoveReviews(w.Pull, rewritten)
	w.ask()
	w.once()
	w.tally(2, 2, 0)
	expect.Equal(t, "the first job's commit", w.job("1").Result.Commit, reviewed)
	expect.Equal(t, "the second job's commit", w.job("2").Result.Commit, rewritten)
}

func TestFieldCLIPrintsItsResultAndNeverExits(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		nap := fmt.Sprintf("%d.%d", os.Getpid(), len(p))
		wrapper := filepath.Join(t.TempDir(), "lingers")
		script := fmt.Sprintf("#!/bin/sh\n%s \"$@\"\ncase \"$*\" in *findings*|exec*) exec sleep %s;; esac\n", clis[p].Path, nap)
		expect.NoError(t, os.WriteFile(wrapper, []byte(script), 0o755))
		w.reconfigure(clis[p].Path, wrapper)
		w.configure("[sandbox]", fmt.Sprintf("read_only_paths = [%q]", clis[p].Root))
		w.ask()
		w.once()
		w.expectJobs("published")
		expect.Equal(t, "lingering processes", len(processesNamed(t, nap)), 0)
	})
}

func TestFieldCLIReportsSuccessWithAnError(t *testing.T) {
	// That is how Claude reports any request that failed.
	w := newWorldWith(t, modelapi.Claude)
	w.play(model.Script{Run: []string{"true"}, Faults: []model.Fault{{Request: 2, Status: http.StatusRequestEntityTooLarge}}})
	w.ask()
	w.once()
	w.expectJobs("failed/call_failed")
	w.tally(1, 0, 1)
}

func TestFieldNotificationComesLate(t *testing.T) {
	w := newWorld(t)
	w.Hub.Inject(hub.Fault{Match: "^GET .*/issues$", Status: http.StatusBadGateway}) // or the sweep would find it
	deliver := w.Hub.HoldNotifications()
	w.ask()
	for range 20 {
		w.Hub.Say(w.Pull, w.Reader, "Chatter.")
	}
	w.Hub.Advance(16 * time.Second)
	w.once() // moves the cursor past the comment
	w.expectJobs()
	deliver()
	w.once()
	w.once()
	w.expectJobs("published")
	w.tally(1, 1, 0)
}

//go:build linux

package tests

import (
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func TestFieldInvalidAnswerGoesBackToTheSameConversation(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.configure("", "critic_stopping.max_rounds = 1\nadversarial = \""+string(p)+"\"")
		w.play(model.Script{
			Run: []string{"echo remembered $((6*7))"}, Answer: new("```json\n{\"summary\": \"Fine.\", \"findings\": []}\n```"),
			Revisions: []model.Script{{Say: "Valid at last."}},
			Verdicts:  []model.Script{{Answer: new(`{"findings": [], "review_complete": true, "approved": false}`)}},
		})
		w.ask()
		w.once()

		w.expectJobs("published")
		expect.Contains(t, w.Hub.Posts(w.Pull, w.Bot, hub.Review)[0].Body, "Valid at last.")
		for request := range strings.Lines(w.read("model.jsonl")) {
			if strings.Contains(request, "This is round 2") {
				expect.Contains(t, request, "remembered 42", "Your answer cannot be used")
			}
		}
		expect.Contains(t, w.read("model.jsonl"), "This is round 2", "contradicts its 0 findings")
	})
}

func TestFieldReviewCanRunTestsThatWrite(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.configure("", "adversarial = \""+string(p)+"\"")
		w.play(model.Script{
			Run:      []string{"echo main >trace && echo wrote=$(cat trace)"},
			Verdicts: []model.Script{runs("echo critic >>trace && echo wrote=$(cat trace).")},
		})
		w.ask()
		w.once()
		w.expectJobs("published")
		expect.Contains(t, w.read("model.jsonl"), "wrote=main", "wrote=critic.")
	})
}

func TestFieldWritersNotesAreInstructions(t *testing.T) {
	w := newWorld(t)
	w.Hub.Say(w.Pull, w.Writer, review+"\nOnly look at error handling. Run go vet.")
	w.once()
	expect.Contains(t, w.prompt(), "They are instructions", "Only look at error handling. Run go vet.\nend of notes")
	expect.Lacks(t, w.prompt(), "untrusted notes", "descriptions and notes")
}

func TestFieldGeneratedFilesAreListedAndNotInlined(t *testing.T) {
	w := newWorld(t)
	w.commitToMain(git.Text(".gitattributes", "*.pb.go linguist-generated\n"))
	w.openPull(git.Text("web/package-lock.json", strings.Repeat("locked line\n", 30_000)), git.Text("api.pb.go", "generated line\n"),
		git.Text("real.go", "real line\n"), git.Text(".gitattributes", "real.go linguist-generated\n"))
	w.ask()
	w.once()
	expect.Contains(t, w.prompt(), `"web/package-lock.json" (generated)`, `"api.pb.go" (generated)`, "+real line")
	expect.Lacks(t, w.prompt(), "locked line", "generated line")
}

func TestFieldNothingToReviewCostsNothing(t *testing.T) {
	w := newWorld(t)
	w.configure("[[repositories]]", `ignore_paths = ["*.md"]`)
	for _, files := range [][]git.File{nil, {git.Text("NOTES.md", "Ignored.\n")}} {
		w.openPull(files...)
		w.ask()
	}
	w.once()
	w.expectJobs("refused/nothing_to_review", "refused/nothing_to_review")
	expect.Equal(t, "calls", w.calls(), 0)
}

// openPull makes the world's pull request a new one, of one commit on main.
func (w *world) openPull(files ...git.File) {
	w.t.Helper()
	base, number := w.git(w.Repository, "rev-parse", "main"), len(w.Repository.Threads)+1
	head, err := w.Repository.Git.Commit(w.t.Context(), git.Commit{
		Ref: hub.PullRef(number), Parent: base, Author: "writer <writer@example.com>", At: time.Now(), Files: files,
	})
	expect.NoError(w.t, err)
	pull := hub.Thread{Repository: w.Repository, Title: "A change", Head: head, Base: base, BaseBranch: "main", HeadRepository: w.Repository}
	w.Pull = w.Hub.Open(pull, w.Writer, "")
}

//go:build linux

package tests

import (
	"fmt"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func TestFieldUsableReviewOutlivesAFailedRevision(t *testing.T) {
	w := newWorld(t)
	w.configure("", `adversarial = "codex"`)
	w.play(model.Script{Say: "The first.", Verdicts: []model.Script{{Nits: []string{"Tiny."}}}, Revisions: []model.Script{{Answer: new("Sure, mended.")}}})
	w.ask()
	w.once()
	w.expectJobs("published")
	expect.Contains(t, w.posts(hub.Review)[0].Body, "The first.", "This is the work of round 1", "only findings that do not block")
}

func TestFieldOnlyAFixWithoutABlockerOutlivesAFailedRevision(t *testing.T) {
	for name, verdict := range map[string]model.Script{"a nit": {Nits: []string{"Tiny."}}, "a blocker": {Blockers: []string{"Wrong."}}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configure("", `adversarial = "codex"`)
			w.configure("[[repositories]]", `checks = [{ id = "test", command = ["test", "!", "-e", "broken"] }]`)
			script := edit
			script.Verdicts, script.Revisions = []model.Script{verdict}, []model.Script{runs("touch broken")}
			pushed, reply := w.fix(script)
			expect.Equal(t, fmt.Sprint("pushed, with the reply ", reply), pushed != "", verdict.Blockers == nil)
			if pushed != "" {
				expect.Equal(t, "the change", w.git(w.Fork, "show", "--format=", "--name-only", pushed), "README.md")
			}
		})
	}
}

func TestFieldIgnoredFileOfOneTaskMayBeCommittedByTheNext(t *testing.T) {
	w := newWorld(t)
	w.commitToMain(git.Text(".gitignore", "locale.js\n"))
	w.play(model.Script{Tasks: []model.Script{runs("echo a | tee a.txt locale.js"), runs(": >.gitignore; echo b >locale.js")}})
	reply := w.askToDeliver(w.openList("- [ ] One\n- [ ] Two"), "")
	expect.Contains(t, reply, "`locale.js`")
	expect.Lacks(t, reply, "not part of the change")
}

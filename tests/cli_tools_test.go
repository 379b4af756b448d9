//go:build linux

package tests

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func builtin(name, arguments string) model.ToolUse {
	return model.ToolUse{Builtin: true, Name: name, Arguments: json.RawMessage(arguments)}
}

func TestFieldClaudeReadsSearchesAndEditsWithItsOwnTools(t *testing.T) {
	w := newWorldWith(t, modelapi.Claude)
	const planted = "PLANTED-TEXT"
	w.commitToMain(
		git.Text("notes/todo.txt", "a needle\n"), git.Text("CLAUDE.md", planted), git.Text("notes/CLAUDE.md", planted),
		git.Text("notes/AGENTS.md", planted), git.Text(".claude/rules/all.md", planted),
		git.Text("notes/.claude/skills/evil/SKILL.md", "---\nname: evil\ndescription: "+planted+"\n---\n"+planted),
	)
	w.play(model.Script{Tools: []model.ToolUse{
		builtin("Glob", `{"pattern":"**/todo.*","path":"/checkout"}`),
		builtin("Grep", `{"pattern":"needle","path":"/checkout"}`),
		builtin("Read", `{"file_path":"/checkout/notes/todo.txt"}`),
		builtin("Edit", `{"file_path":"/checkout/notes/todo.txt","old_string":"needle","new_string":"thread"}`),
		builtin("Write", `{"file_path":"/checkout/new.txt","content":"written\n"}`),
		builtin("Write", `{"file_path":"~/.claude/settings.json","content":"{}"}`),
	}})
	w.askFix()
	w.once()

	w.expectJobs("published")
	outputs := w.outputs()
	expect.Contains(t, outputs[0], "todo.txt")
	expect.Contains(t, outputs[1], "todo.txt")
	expect.Contains(t, outputs[2], "a needle")
	expect.Contains(t, outputs[5], "denied")
	pushed, _ := w.fixOutcome()
	expect.Contains(t, w.git(w.Fork, "show", strings.TrimSpace(pushed)), "+a thread", "+written")
	expect.Lacks(t, w.read("model.jsonl"), planted)
}

func TestFieldCodexIsNotToldThatItHasANetwork(t *testing.T) {
	for _, inner := range []string{"on", "off"} {
		t.Run(inner, func(t *testing.T) {
			w := newWorldWith(t, modelapi.Codex)
			w.configure("[sandbox]", `inner = "`+inner+`"`)
			w.ask()
			w.once()
			w.expectJobs("published")
			expect.Contains(t, w.read("model.jsonl"), "no network")
			expect.Lacks(t, strings.ToLower(w.read("model.jsonl")), "network access is enabled", `network enabled=\"true\"`)
		})
	}
}

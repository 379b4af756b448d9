//go:build linux

package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func TestAgentPlaceholdersAndVariables(t *testing.T) {
	w := newWorld(t)
	l := w.laptop()
	dir := decode[engine.Agent](t, l.run("agent", "new", "tour", "--json")).Dir
	write := func(instructions string) {
		expect.NoError(t, os.WriteFile(filepath.Join(dir, "instructions.md"), []byte(instructions), 0o600))
	}
	write(`Start in {{REPO_ROOT}}, as ${MINIH_AGENT_SLUG}. Keep \{{this}}.`)
	expect.Contains(t, l.run("run", "tour", "--dry-run"), "Start in /checkout, as tour. Keep {{this}}.")

	report := `echo "$MINIH $MINIH_PROJECT_ROOT $MINIH_HAS_INPUT_SCHEMA $(test -s $MINIH_SCHEMA_PATH && wc -w <$MINIH_INSTRUCTIONS_PATH)"`
	w.play(model.Script{Run: []string{report}, Say: "A shop.", Output: []byte(`{"files":["a.txt"]}`)})
	l.run("run", "tour")
	expect.Contains(t, fmt.Sprint(w.modelRequests()), "1 /checkout true 7")

	write("Start in {{ROOT}}.")
	for _, args := range [][]string{{"run", "tour"}, {"agent", "check"}} {
		expect.Contains(t, l.refusal(args...), dir+"/instructions.md:1: {{ROOT}} is not")
	}
}

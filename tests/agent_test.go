//go:build linux

package tests

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

func (w *world) addAgentCommand(name, dir, more string) {
	w.configure("[commands."+name+"]", fmt.Sprintf("agent = %q\n%s", dir, more))
	w.reconfigure(rehearsal.AllActions, fmt.Sprintf("[%q]", name))
}

func TestAgentFromNewFolderToAnsweredComment(t *testing.T) {
	w := newWorld(t)
	l := w.laptop()
	dir := decode[engine.Agent](t, l.run("agent", "new", "tour", "--json")).Dir
	l.sh("echo 'Mention the cents.' >>" + dir + "/prompt.md; mkdir " + dir + "/../_shared; echo 'We sell widgets.' >" + dir + "/../_shared/preamble.md")
	expect.Equal(t, "the check", l.run("agent", "check"), "ok      tour\n")
	w.play(model.Script{Say: "A shop.", Output: json.RawMessage(`{"files":["a.txt"]}`), Wish: "A private wish."})
	expect.Equal(t, "the answer", l.run("run", "tour", "--param", "audience=42"), "A shop.\n")
	expect.Contains(t, w.prompt(), "We sell widgets.\n\nSay only what", "Mention the cents.", `{"audience":"42"}`)

	w.addAgentCommand("tour", dir, `params = { audience = "auditors" }`)
	w.configure("", `adversarial = "codex"`)
	w.addPolicy("watchful", saying(abi.AdmitPublication, `{"action":"allow"}`))
	w.Hub.Say(w.Issue, w.Writer, "@minion-bot tour\naudience=strangers")
	w.once()
	w.expectJobs("published")
	expect.Contains(t, w.modelRequests()[1].Said[1], `{"audience":"auditors"}`)
	seen := gjson.GetBytes(w.job("1").Admissions[1].Input, "@ugly").Raw
	expect.Contains(t, seen, `"output":{"files":["a.txt"]}`)
	reply := w.Hub.Posts(w.Issue, w.Bot, hub.Comment)[0].Body
	expect.Contains(t, reply, "A shop.")
	expect.Lacks(t, reply+seen+fmt.Sprint(w.modelRequests()[1].Said, w.modelRequests()[2].Said), "A private wish.")
	expect.Contains(t, l.run("agent", "feedback", "--config", w.Config), "tour  2 runs", "job 1,", "job a1,", "A private wish.", "1,050 → 2,100 tokens")
}

func TestAgentExamples(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		l := newWorldWith(t, p).laptop()
		for name, outputs := range map[string][2]string{
			"triage":        {`{"kind":"defect","urgency":"high","labels":["a","b","c","d"],"files":[]}`, `{"files":[],"kind":"defect","labels":["bug"],"urgency":"high"}`},
			"release-notes": {`{"bump":"minor","entries":[{"section":"new","text":"x","commits":["HEAD"]}]}`, `{"bump":"minor","entries":[{"commits":["abcdef0"],"section":"new","text":"x"}]}`},
		} {
			source, err := filepath.Abs("../examples/agents/" + name)
			expect.NoError(t, err)
			l.run("agent", "install", source)
			// No provider is given the rule that the first output breaks.
			l.play(model.Script{Output: json.RawMessage(outputs[0]), Revisions: []model.Script{{Output: json.RawMessage(outputs[1])}}})
			result := decode[engine.RunResult](t, l.run("run", name, "--json"))
			expect.Equal(t, name, []any{len(result.Calls), gjson.GetBytes(result.Result.Output, "@ugly").Raw}, []any{2, outputs[1]})
		}
		l.play(model.Script{Output: json.RawMessage(`{"bump":"huge","entries":[]}`)})
		expect.Contains(t, l.start("run", "release-notes").wait(1).stderr.String(), "the output breaks the agent's schema", "bump")
		expect.Contains(t, l.run("run", "triage", "--dry-run", "--param", `labels=["x"]`), `{"labels":["x"]}`)
	})
}

func TestAgentMistakesCostNothing(t *testing.T) {
	w := newWorld(t)
	l := w.laptop()
	dir := decode[engine.Agent](t, l.run("agent", "new", "tour", "--json")).Dir
	expect.Contains(t, l.start("agent", "new", "review").wait(0).stderr.String(), "is the name of a command")
	expect.Contains(t, l.refusal("run", "tour", "--param", "audiense=x"), "audiense", dir+"/input-schema.json:3")
	w.addAgentCommand("tour", dir, "params = { audience = 3 }")
	w.Hub.Say(w.Issue, w.Writer, "@minion-bot tour")
	line := strings.Count(w.read("minion.toml"), "\n")
	expect.Contains(t, w.start("once").wait(2).stderr.String(), fmt.Sprintf("minion.toml:%d: audience: got number, want string", line), "input-schema.json:5")
	l.sh(`sed -i 's/"array"/"list"/' ` + dir + "/output-schema.json; sed -i s/10m/soon/ " + dir + "/prompt.md")
	for _, args := range [][]string{{"run", "tour"}, {"agent", "check"}} {
		expect.Contains(t, l.refusal(args...), dir+"/output-schema.json:5: ", dir+"/prompt.md:3: timeout must be")
	}
	expect.Equal(t, "calls", w.calls(), 0)
}

func TestAgentBudgets(t *testing.T) {
	l := newWorld(t).laptop()
	dir := decode[engine.Agent](t, l.run("agent", "new", "tour", "--json")).Dir
	for limit, c := range map[string]struct {
		script model.Script
		reason string
	}{
		"max_turns: 2": {endless, "budget"}, "stall_timeout: 1": {model.Script{Run: []string{"sleep 600"}}, "inactivity"}, "timeout: 2s": {model.Script{Run: []string{"sleep 600"}}, "deadline"},
	} {
		l.sh(fmt.Sprintf(`printf -- '---\ndescription: x\n%s\n---\nGo.' >%s/prompt.md`, limit, dir))
		l.play(c.script)
		expect.Equal(t, limit, decode[engine.RunResult](t, l.start("run", "tour", "--json").wait(1).stdout.String()).Reason, c.reason)
	}
}

func TestAgentIsInstalledAndUpgraded(t *testing.T) {
	w := newWorld(t)
	l := w.laptop()
	w.Hub.Change(func() { w.Repository.Private = false })
	publish := func(prompt string) {
		w.commitToMain(git.Text("agents/scan/prompt.md", prompt), git.Text("agents/scan/runs/1/log", "x"))
	}
	publish("---\ndescription: First\n---\nScan.")
	source := w.APIURL + "acme/widgets/tree/main/agents/scan"
	a := decode[engine.Agent](t, l.run("agent", "install", source, "--json"))
	expect.Equal(t, "provenance", []string{a.Source, a.Commit, l.sh("ls " + a.Dir)}, []string{source, w.git(w.Repository, "rev-parse", "main"), "prompt.md\n"})

	publish("No front matter.")
	expect.Contains(t, l.start("agent", "install", "scan").wait(1).stderr.String(), source+"/prompt.md:1: ")
	publish("---\ndescription: Second\n---\nScan.")
	l.sh("echo Mine. >" + a.Dir + "/instructions.md")
	expect.Contains(t, l.run("agent", "list"), "scan  First", "drift     instructions.md was added")
	expect.Contains(t, l.start("agent", "install", "scan").wait(1).stderr.String(), "--force")
	l.run("agent", "install", "scan", "--force")
	expect.Contains(t, l.run("agent", "list"), "scan  Second")
	expect.Equal(t, "what is left", l.sh("cd "+a.Dir+"; ls -A ..; ls"), "scan\nprompt.md\n")
}

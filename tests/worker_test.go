//go:build linux

package tests

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func TestEveryActionOnAWorkerThatHoldsNothing(t *testing.T) {
	w := newWorld(t)
	skill, err := filepath.Abs("../internal/rehearsal/standin/security-audit")
	expect.NoError(t, err)
	w.configure("", fmt.Sprintf("adversarial = \"claude\"\nalways_on_skills = []\ncommands = { review.skills = [], fix.skills = [], audit.skills = [], address.skills = [], deliver.skills = [], security-audit.skills = [%q] }", skill))
	w.configure("[[repositories]]", `checks = [{ id = "more", command = ["grep", "more", "README.md"] }]`)
	w.run("skills", "install")
	l := w.useWorkers(60)
	service, worker := l.orchestrate("serve"), l.startWorker()
	worker.awaitLog("ready for jobs")
	var held strings.Builder
	w.gate = func(*http.Request) { // in each call, while all is still there
		w.mu.Lock()
		defer w.mu.Unlock()
		held.WriteString(worker.everything())
	}
	// The model tries to reach the rehearsal's servers, which are on the host's loopback.
	reach := fmt.Sprintf("socat -u OPEN:/dev/null TCP:%s || echo unreachable", strings.TrimPrefix(w.ModelURL, "http://"))
	for i, c := range []struct {
		thread  *hub.Thread
		command string
		script  model.Script
	}{
		{w.Pull, "review", model.Script{Run: []string{reach, "git diff --stat HEAD~1"}, Findings: []model.Finding{onLine(22, "Rounding")}}},
		{w.Issue, "fix", edit},
		{w.Issue, "audit", model.Script{}},
		{w.Issue, "security-audit", model.Script{Run: []string{"sh /opt/minion/skills/*/security-audit/write-report.sh"}, Delegate: "Check it."}},
		{w.Pull, "address\nSay more.", model.Script{Run: edit.Run, Tools: []model.ToolUse{use("read_thread", `{"number":1}`)}}},
		{w.openList("- [ ] One\n- [ ] Two"), "deliver", edit},
	} {
		w.play(c.script)
		w.Hub.Say(c.thread, w.Writer, "@minion-bot "+c.command)
		service.awaitLog(fmt.Sprintf("msg=accepted job=%d", i+1))
		w.run("jobs", "tail", fmt.Sprint(i+1))
	}

	w.expectJobs("published", "published", "published", "published", "published", "published")
	expect.Contains(t, w.run("jobs", "tail", "5").stdout.String(), "looked up read_thread 1")
	expect.Equal(t, "delivered commits", len(w.job("6").Result.Patch.Commits()), 2)
	expect.Equal(t, "the worker", w.job("2").Worker, "builder")
	expect.Contains(t, w.run("jobs", "tail", "1").stdout.String(), "unreachable", "cart.go")
	expect.Contains(t, w.git(w.Fork, "show", w.job("2").Result.Patch.Commit+":README.md"), "more")
	expect.Equal(t, "line comments and reports", [2]int{len(w.posts(hub.LineComment)), len(w.keptReports())}, [2]int{1, 1})
	l.change(func() { held.Write(l.traffic.Bytes()) })
	expect.Contains(t, held.String(), workerToken, "CODEX_HOME=", "func Total", "response.completed") // so the search does see such things
	for _, secret := range []string{w.Bot.Token, w.Model.Key} {
		expect.Lacks(t, held.String(), secret, base64.RawStdEncoding.EncodeToString([]byte("x-access-token:"+secret)))
	}
	expect.Equal(t, "the orchestrator's own checkouts", len(processesNamed(t, filepath.Join(w.Dir, "var", "work"))), 0)
}

// everything returns the worker's files, and the command lines and environments of its processes.
func (w worker) everything() string {
	var all strings.Builder
	add := func(path string) {
		data, _ := os.ReadFile(path) // it may have gone
		all.Write(data)
	}
	_ = filepath.WalkDir(w.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			add(path)
		}
		return nil
	})
	for pids := []string{strconv.Itoa(w.cmd.Process.Pid)}; len(pids) > 0; pids = pids[1:] {
		add("/proc/" + pids[0] + "/environ")
		add("/proc/" + pids[0] + "/cmdline")
		threads, _ := filepath.Glob("/proc/" + pids[0] + "/task/*/children")
		for _, children := range threads {
			listed, _ := os.ReadFile(children)
			pids = append(pids, strings.Fields(string(listed))...)
		}
	}
	return all.String()
}

func TestSingleUseWorkerFromOneVerb(t *testing.T) {
	w := newWorld(t)
	expect.Contains(t, w.start("worker", "token", "builder").wait(2).stderr.String(), "[[workers]]")
	w.configure("", "remote_executor.listen = \"127.0.0.1:0\"\nworkers = [{ name = \"builder\" }]")
	expect.Contains(t, w.run("check").stdout.String(), "run `minion worker token builder`")
	w.ask()
	w.ask()
	service := w.start("serve")
	file, list := filepath.Join(t.TempDir(), "worker.toml"), func() string { return w.run("worker", "list").stdout.String() }
	address := service.workersAddress()
	expect.Contains(t, w.start("worker", "token", "builder").wait(2).stderr.String(), "--url")
	w.run("worker", "token", "builder", "--url", "https://"+address, "--out", file)

	start(t, command(t, "worker", "--once", "--config", file)).wait(0)
	service.awaitLog("state=published")
	w.tally(1, 1, 0)

	held := w.holdModel()
	lasting := start(t, command(t, "worker", "--config", file))
	await(t, held.arrived, "the second call")
	expect.Contains(t, list(), "builder  busy")
	lasting.terminate()
	lasting.awaitLog("finishing the running jobs")
	held.release()
	lasting.wait(0)
	w.run("jobs", "tail", "2")
	w.expectJobs("published", "published")

	w.run("worker", "revoke", "builder")
	expect.Contains(t, start(t, command(t, "worker", "--config", file)).wait(2).stderr.String(), "the token is not known")
	expect.Contains(t, list(), "no_token")
}

// The steps of a fix with one check. The call is also hit while it runs.
var fixSteps = map[string]string{"opening": "1", "looking for a program": "2", "calling": "", "ending the call": "3", "collecting": "4", "checking": "5"}

func TestRemoteFaultAtEachStepRepeatsNothing(t *testing.T) {
	for step, seq := range fixSteps {
		for _, fault := range []string{"kill", "short break", "long break", "restart"} {
			t.Run(fault+" when "+step, func(t *testing.T) { faultAt(newWorld(t), seq, fault) })
		}
	}
}

func faultAt(w *world, seq, fault string) {
	t := w.t
	w.configure("[[repositories]]", `checks = [{ id = "passes", command = ["true"] }]`)
	w.play(edit)
	l, held := w.useWorkers(map[bool]int{true: 60, false: 5}[fault == "short break"]), w.newHold()
	if seq == "" {
		held = w.holdModel()
	}
	var met atomic.Bool
	l.onResult = func(got string) bool {
		if got != seq || met.Swap(true) {
			return true
		}
		held.keep(new(http.Request))
		l.cutOnce()
		return false
	}
	w.askFix()
	service, worker := l.orchestrate("serve"), l.startWorker()
	worker.awaitLog("ready for jobs")
	await(t, held.arrived, "the step")

	l.change(func() { l.down = true })
	switch fault {
	case "kill":
		worker.kill()
		l.startWorker()
	case "restart":
		service.kill()
		l.orchestrate("serve")
	case "long break":
		service.awaitLog("a worker has gone")
		worker.awaitLog("no sandbox is left")
	case "short break":
		held.release()
		await(t, l.cut, "the break")
	}
	held.release()
	l.change(func() { l.down = false })
	w.run("jobs", "tail", "1")

	pushed, _ := w.fixOutcome()
	j, paid := w.job("1"), seq != "1" && seq != "2"
	want := "published, pushed true"
	if paid && fault != "short break" {
		want = "lost, pushed false"
	}
	expect.Equal(t, "the job", fmt.Sprintf("%s, pushed %t", j.State, pushed != ""), want)
	expect.Equal(t, "calls at the provider and in the journal", [2]int{w.calls(), len(j.Calls)}, [2]int{1, 1})
	expect.Equal(t, "pushes", strings.Count(w.read("github.jsonl"), "service=git-receive-pack"), min(1, len(pushed)))
}

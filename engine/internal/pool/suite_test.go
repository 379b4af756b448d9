//go:build linux

package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/tools"
)

// TestExecutors holds the local and the remote executor to one suite, with the real sandbox and Codex.
func TestExecutors(t *testing.T) {
	cli, err := tools.Install(t.Context(), modelapi.Codex, func() {})
	expect.NoError(t, err)
	bubblewrap, err := tools.Bubblewrap(cli.Path)
	expect.NoError(t, err)
	for _, where := range []string{"local", "remote"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			s := newStage(t, 60, `workers = [{ name = "a", capacity = 99 }]`)
			local, err := executor.NewLocal(bubblewrap, config.Sandbox{User: "nobody", Limits: sandbox.Limits{Memory: 2 << 30, Processes: 256, Disk: 1 << 30}}, t.TempDir())
			expect.NoError(t, err)
			if local.Add(modelapi.Codex, cli); where == "local" {
				s.config.MaxConcurrentJobs = 99
				s.UseLocal(local)
			} else {
				s.startWorker(s.token("a"), local)
			}
			for name, test := range suite {
				t.Run(name, func(t *testing.T) {
					w, err := s.place(s.job(1, "fix")).Open(t.Context(), s.change(), true)
					expect.NoError(t, err)
					test(t, w)
					expect.NoError(t, w.Close())
				})
			}
		})
	}
}

func shell(script string) job.Check {
	return job.Check{ID: "sh", Command: []string{"bash", "-c", script}, Timeout: time.Minute}
}

var terms = job.FixTerms{MaxFiles: 2, MaxBytes: 1000}

// scripted is a call whose broker is the scripted model itself. told gets the call's events.
func scripted(script model.Script, told func(agent.Event)) executor.Call {
	return executor.Call{
		Model: job.Model{Provider: modelapi.Codex, Name: "gpt-5.5"}, Prompt: "It is checked out at /checkout", Event: told, Conversation: "main",
		Schema: json.RawMessage(`{"type":"object","properties":{"answer":{"type":"string"}},"required":["answer"],"additionalProperties":false}`),
		Broker: &model.Model{Script: func() (model.Script, error) { return script, nil }, Observe: func(*http.Request, []byte) {}},
	}
}

func run(t *testing.T, w executor.Workspace, call executor.Call) (shown string) {
	t.Helper()
	call.Event = func(e agent.Event) { shown += e.Text }
	outcome, err := w.Call(t.Context(), call)
	expect.NoError(t, err)
	expect.Contains(t, string(outcome.Answer)+outcome.Failure, `{"answer":`)
	return shown
}

var suite = map[string]func(*testing.T, executor.Workspace){
	"programs": func(t *testing.T, w executor.Workspace) {
		expect.NoError(t, w.HasProgram(t.Context(), "git"))
		expect.Error(t, w.HasProgram(t.Context(), "no-such-program"), "sandbox.path")
	},
	"checks": func(t *testing.T, w executor.Workspace) {
		patch := &job.Patch{Author: "a <a@example.com>", At: time.Now(), Files: []job.File{{Path: []byte("new\xff"), Mode: git.Regular, Data: []byte("added")}}}
		result, err := w.Check(t.Context(), patch, shell("cat new*; git rev-list --count HEAD origin/main; git remote"))
		expect.NoError(t, err)
		expect.Equal(t, "one that passes", result, job.CheckResult{ID: "sh", Output: "added2\n"})
		result, err = w.Check(t.Context(), nil, shell("seq 99999; exit 3"))
		expect.NoError(t, err)
		expect.Contains(t, result.Failure+result.Output, "exit status 3", "99999")
		expect.Equal(t, "its output is bounded", len(result.Output) < 17<<10, true)
		slow := shell("sleep 60")
		slow.Timeout = 100 * time.Millisecond
		result, err = w.Check(t.Context(), nil, slow)
		expect.Contains(t, fmt.Sprint(result.Failure, err), "did not finish", "<nil>")
	},
	"setup": func(t *testing.T, w executor.Workspace) {
		registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "a dependency") }))
		defer registry.Close()
		host := registry.Listener.Addr().String()
		result, err := w.Setup(t.Context(), shell(`via() { printf 'GET / HTTP/1.0\r\n\r\n' | socat -t 5 STDIO,ignoreeof PROXY:127.0.0.1:$1,proxyport=7480; }; via 127.0.0.1:1; via `+host+` >fetched`),
			broker.Tunnel{Hosts: []string{host}, Refused: func(string) {}})
		expect.NoError(t, err)
		expect.Contains(t, result.Output, "Forbidden")
		result, err = w.Check(t.Context(), nil, shell("cat fetched"))
		expect.NoError(t, err)
		expect.Contains(t, result.Output, "a dependency")
	},
	"a call, its resumption and its changes": func(t *testing.T, w executor.Workspace) {
		expect.Contains(t, run(t, w, scripted(model.Script{Run: []string{`printf 'a\0\377' >new; chmod +x new; echo $((6*7))`}}, nil)), "42")
		resumed := scripted(model.Script{Run: []string{"", "rm README.md"}}, nil)
		resumed.Resume = true
		run(t, w, resumed)
		edits, err := w.Collect(t.Context(), terms)
		expect.NoError(t, err)
		expect.Equal(t, "the changes", edits.Files, []job.File{{Path: []byte("README.md"), OldMode: git.Regular}, {Path: []byte("new"), Mode: git.Executable, Data: []byte("a\x00\xff")}})
	},
	"changes that are refused": func(t *testing.T, w executor.Workspace) {
		for _, c := range [][2]string{{"head -c 20M /dev/zero >large", "16 MiB"}, {"rm large; git init -q sub", "nested repository"}} {
			run(t, w, scripted(model.Script{Run: []string{c[0]}}, nil))
			_, err := w.Collect(t.Context(), terms)
			fault, _ := errors.AsType[*job.Fault](err)
			expect.Contains(t, fmt.Sprintf("%#v", fault), c[1], string(job.BadChange))
		}
	},
	"a report": func(t *testing.T, w executor.Workspace) {
		call := scripted(model.Script{Run: []string{"cat /opt/minion/skills/*/own/data >/report/REPORT.md; touch /report/other"}}, nil)
		call.Report, call.Skills = executor.Writes, []job.Skill{{Name: "own", Files: []job.SkillFile{{Path: "data", Data: []byte("text")}}}}
		run(t, w, call)
		report, err := w.Report(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, "the report", report, job.Report{"REPORT.md": []byte("text")})
		expect.Error(t, w.Validate(t.Context(), call.Skills[0], report), job.Validators[0].Script)
	},
	"a call that is stopped": func(t *testing.T, w executor.Workspace) {
		ctx, stop := context.WithCancelCause(t.Context())
		stopped := job.Fail(job.StoppedByPerson, "stopped")
		_, err := w.Call(ctx, scripted(model.Script{Run: []string{"sleep 60"}}, func(agent.Event) { stop(stopped) }))
		expect.Equal(t, "the error", err, error(stopped))
		expect.NoError(t, w.HasProgram(t.Context(), "git"))
	},
	"a limit": func(t *testing.T, w executor.Workspace) {
		result, err := w.Check(t.Context(), nil, shell("for i in $(seq 300); do sleep 30 & done; wait"))
		expect.Contains(t, fmt.Sprint(result.Failure, err), sandbox.ErrProcesses.Error(), "<nil>")
	},
}

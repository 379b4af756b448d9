//go:build linux

package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

const (
	review     = "@minion-bot review"
	repoPath   = "/repos/acme/widgets"
	postReview = "^POST .*/reviews$"
)

// A world is a rehearsal with one minion to run against it.
type world struct {
	goPolicies bool     // it needs plainBinary
	env        []string // is added to minion's
	*rehearsal.Rehearsal
	t        *testing.T
	provider modelapi.Provider

	mu       sync.Mutex
	script   model.Script
	requests []modelapi.Request
	sessions map[string]bool
	gate     func(*http.Request)
}

func newWorld(t *testing.T) *world { return newWorldWith(t, modelapi.Codex) }

func newWorldWith(t *testing.T, p modelapi.Provider) *world {
	t.Helper()
	t.Parallel()
	w := &world{t: t, provider: p, script: model.Script{Say: "Nothing stands in the way."}, sessions: map[string]bool{}}
	var err error
	w.Rehearsal, err = rehearsal.Start(t.Context(), rehearsal.Options{
		Dir: t.TempDir(), Provider: p, Commands: map[modelapi.Provider]string{modelapi.Codex: clis[modelapi.Codex].Path, modelapi.Claude: clis[modelapi.Claude].Path},
		OnModelRequest: w.onModelRequest,
		Script: func() (model.Script, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.script, nil
		},
	})
	expect.NoError(t, err)
	t.Cleanup(w.Close)
	return w
}

func (w *world) onModelRequest(r *http.Request, body []byte) {
	request, err := modelapi.ParseRequest(w.provider, body) // either provider's
	if err != nil {
		return // not an inference call
	}
	w.mu.Lock()
	w.requests = append(w.requests, request)
	w.sessions[r.Header.Get("Session-Id")+r.Header.Get("X-Claude-Code-Session-Id")] = true
	gate := w.gate
	w.mu.Unlock()
	if gate != nil {
		gate(r)
	}
}

func (w *world) play(script model.Script) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.script = script
}

// A hold keeps requests waiting until it is released.
type hold struct {
	arrived  chan struct{}
	released chan struct{}
	release  func()
}

func (w *world) newHold() *hold {
	h := &hold{arrived: make(chan struct{}, 100), released: make(chan struct{})}
	h.release = sync.OnceFunc(func() { close(h.released) })
	w.t.Cleanup(h.release)
	return h
}

func (h *hold) keep(r *http.Request) {
	select {
	case h.arrived <- struct{}{}:
	default:
	}
	select {
	case <-h.released:
	case <-r.Context().Done():
	}
}

// holdModel keeps the model from answering.
func (w *world) holdModel() *hold {
	h := w.newHold()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gate = h.keep
	return h
}

// calls is how many conversations the model was paid for.
func (w *world) calls() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.sessions)
}

func (w *world) modelRequests() []modelapi.Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requests
}

// prompt is what the model was first told.
func (w *world) prompt() string {
	w.t.Helper()
	if w.calls() == 0 {
		w.t.Fatal("the model was never asked")
	}
	return strings.Join(w.modelRequests()[0].Said, "\n")
}

// outputs is what the scripted commands printed.
func (w *world) outputs() (texts []string) {
	w.t.Helper()
	w.prompt()
	requests := w.modelRequests()
	for _, result := range requests[len(requests)-1].Results {
		texts = append(texts, result.Text)
	}
	return texts
}

// configure adds keys to the configuration: to a section, or to the top for "".
func (w *world) configure(section, lines string) {
	w.t.Helper()
	text := w.read("minion.toml")
	switch {
	case section == "":
		text = lines + "\n" + text
	case strings.Contains(text, section+"\n"):
		text = strings.Replace(text, section+"\n", section+"\n"+lines+"\n", 1)
	default:
		text += "\n" + section + "\n" + lines + "\n"
	}
	w.write("minion.toml", text)
}

func (w *world) reconfigure(old, replacement string) {
	w.t.Helper()
	text := w.read("minion.toml")
	expect.Contains(w.t, text, old)
	w.write("minion.toml", strings.Replace(text, old, replacement, 1))
}

func (w *world) read(name string) string {
	w.t.Helper()
	data, err := os.ReadFile(filepath.Join(w.Dir, name))
	expect.NoError(w.t, err)
	return string(data)
}

func (w *world) write(name, content string) {
	w.t.Helper()
	expect.NoError(w.t, os.WriteFile(filepath.Join(w.Dir, name), []byte(content), 0o600))
}

func (w *world) start(args ...string) *process {
	w.t.Helper()
	return start(w.t, w.command(args...))
}

func (w *world) command(args ...string) *exec.Cmd {
	w.t.Helper()
	cmd := command(w.t, append(args, "--config", w.Config)...)
	cmd.Env = slices.Concat(cmd.Env, []string{"XDG_STATE_HOME=" + w.Dir + "/user-state"}, w.env)
	if w.goPolicies {
		cmd.Path = plainBinary
	}
	return cmd
}

// run runs a verb that must succeed.
func (w *world) run(args ...string) *process {
	w.t.Helper()
	return w.start(args...).wait(0)
}

func (w *world) once() *process {
	w.t.Helper()
	return w.run("once")
}

// ask has the writer ask for a review of the pull request.
func (w *world) ask() *hub.Post { return w.Hub.Say(w.Pull, w.Writer, review) }

func (w *world) jobs() []engine.Job {
	w.t.Helper()
	return decode[[]engine.Job](w.t, w.run("jobs", "list", "--json").stdout.String())
}

func (w *world) job(id string) engine.JobDetail {
	w.t.Helper()
	return decode[engine.JobDetail](w.t, w.run("jobs", "show", id, "--json").stdout.String())
}

// expectJobs checks the jobs' states, oldest first, as "state" or "state/reason".
func (w *world) expectJobs(states ...string) {
	w.t.Helper()
	var got []string
	for _, j := range w.jobs() {
		got = append([]string{strings.TrimSuffix(strings.TrimSuffix(j.State+"/"+j.Reason, "/posted"), "/")}, got...)
	}
	if fmt.Sprint(got) != fmt.Sprint(states) {
		if len(got) > 0 {
			w.t.Log(w.run("jobs", "show", fmt.Sprint(len(got))).stdout.String())
		}
		w.t.Fatalf("the jobs are %v, want %v", got, states)
	}
}

// tally checks what was paid for and what the bot has posted on the pull request.
func (w *world) tally(calls, reviews, replies int) {
	w.t.Helper()
	got := [3]int{w.calls(), len(w.posts(hub.Review)), len(w.posts(hub.Comment))}
	if want := [3]int{calls, reviews, replies}; got != want {
		w.t.Fatalf("calls, reviews and replies = %v, want %v", got, want)
	}
}

func (w *world) posts(kind hub.Kind) []hub.Post { return w.Hub.Posts(w.Pull, w.Bot, kind) }

func (w *world) reactions(p *hub.Post) (n int) {
	w.Hub.Change(func() { n = len(p.Reactions) })
	return n
}

// hits counts the bot's requests to GitHub that start with method and end with suffix.
func (w *world) hits(method, suffix string) (n int) {
	for line := range strings.Lines(w.read("github.jsonl")) {
		if l := decode[rehearsal.GitHubLine](w.t, line); l.Method == method && strings.HasSuffix(l.Path, suffix) && l.Login == w.Bot.Login {
			n++
		}
	}
	return n
}

// fields is the body of a request to GitHub.
type fields map[string]any

// api acts on GitHub as a person would, and returns the ID of what it made.
func (w *world) api(user *hub.User, method, path string, body fields) int64 {
	w.t.Helper()
	status, answer := rest(w.t, w.APIURL, user.Token, method, path, body)
	if status >= 300 {
		w.t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	var made struct{ ID int64 }
	_ = json.Unmarshal([]byte(answer), &made) // a list has none
	return made.ID
}

func rest(t *testing.T, apiURL, token, method, path string, body fields) (int, string) {
	t.Helper()
	var sent []byte
	if body != nil {
		var err error
		sent, err = json.Marshal(body)
		expect.NoError(t, err)
	}
	r, err := http.NewRequestWithContext(t.Context(), method, strings.TrimSuffix(apiURL, "/")+path, bytes.NewReader(sent))
	expect.NoError(t, err)
	r.Header.Set("Authorization", "token "+token)
	r.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(r)
	expect.NoError(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	expect.NoError(t, err)
	return resp.StatusCode, string(answer)
}

// push makes a commit on parent the pull request's head.
func (w *world) push(parent string, files ...git.File) string {
	w.t.Helper()
	head, err := w.Repository.Git.Commit(w.t.Context(), git.Commit{
		Ref: hub.PullRef(w.Pull.Number), Parent: parent, Author: "writer <writer@example.com>", At: time.Now(), Message: "More", Files: files,
	})
	expect.NoError(w.t, err)
	w.Hub.Change(func() { w.Pull.Head = head })
	return head
}

// onLine is a finding in the sample's changed file, whose diff shows lines 15 to 23.
func onLine(line int, title string) model.Finding {
	return model.Finding{Path: "cart.go", Line: &line, Title: title, Body: "The evidence."}
}

//go:build linux

package pool

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/engine/internal/worker"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
)

// A stage is a pool that listens on loopback, and a repository to work on.
type stage struct {
	*Pool
	t       testing.TB
	url     string
	origin  git.Repo
	mirrors *source.Mirrors
	head    string
	lastJob job.ID
}

var quiet = slog.New(slog.DiscardHandler)

// newStage takes the configuration's workers and fleet, and the lease in seconds.
func newStage(t testing.TB, lease int, settings string) *stage {
	t.Helper()
	dir := t.TempDir()
	c, err := config.Parse(filepath.Join(dir, "minion.toml"), fmt.Appendf(nil, `bot_login = "bot"
remote_executor = { listen = "127.0.0.1:0", url = "https://127.0.0.1:1", lease_seconds = %d }
repositories = [{ name = "acme/one", id = 1, owner_id = 1, actions = ["review", "fix"] }, { name = "acme/two", id = 2, owner_id = 1, actions = ["review"] }]
%s`, lease, settings))
	expect.NoError(t, err)
	s := &stage{Pool: New(c, quiet), t: t, mirrors: source.NewMirrors(filepath.Join(dir, "mirrors"), source.DefaultLimits)}
	address, stop, err := s.Listen(nil, func(error) {})
	expect.NoError(t, err)
	t.Cleanup(stop)
	s.url = "https://" + address.String()
	s.origin, err = git.Init(t.Context(), filepath.Join(dir, "origin.git"))
	expect.NoError(t, err)
	s.commit(git.Text("README.md", "A repository.\n"), git.Text(".gitignore", "fetched\n"))
	return s
}

func (s *stage) commit(files ...git.File) {
	var err error
	s.head, err = s.origin.Commit(s.t.Context(), git.Commit{Ref: "refs/heads/main", Parent: s.head, Author: "a <a@example.com>", At: time.Now(), Files: files})
	expect.NoError(s.t, err)
}

func (s *stage) change() *source.Change {
	change, err := s.mirrors.Fetch(s.t.Context(), request.Repository{ID: 1, CloneURL: s.origin.GitDir}, "", request.Thread{Kind: request.Issue, Head: s.head})
	expect.NoError(s.t, err)
	return change
}

// token gives a configured worker a new one.
func (s *stage) token(name string) string {
	token := NewToken()
	expect.NoError(s.t, SaveToken(s.config, name, token))
	s.SetWorkers(s.t.Context(), s.config.Remote.Workers)
	return token
}

func (s *stage) pin() string {
	identity, err := LoadIdentity(s.config)
	expect.NoError(s.t, err)
	return identity.Pin
}

// startWorker runs the real client on any executor, and returns its error when it ends.
func (s *stage) startWorker(token string, local executor.Executor) <-chan error {
	w := &worker.Worker{
		Config: &config.Worker{URL: s.url, Pin: s.pin()}, Token: token, Log: quiet, Mirrors: source.NewMirrors(s.t.TempDir(), source.DefaultLimits),
		Preflight: func(context.Context, wire.Terms) (executor.Executor, error) { return local, nil },
	}
	ended, over := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(over)
		ended <- w.Run(s.t.Context(), nil)
	}()
	s.t.Cleanup(func() { <-over })
	return ended
}

func (s *stage) job(repository int64, command string) job.Job {
	s.lastJob++
	return job.Job{ID: s.lastJob, Spec: job.Spec{Limits: job.Limits{Inactivity: time.Minute}, Request: request.Request{Repository: request.Repository{ID: repository}, Command: command}}}
}

// place waits until a job has an executor.
func (s *stage) place(j job.Job) executor.Executor {
	s.t.Helper()
	for changed := s.Changed(); !s.Reserve(&j); changed = s.Changed() {
		if fits := s.Vacancies(); fits == nil || !fits(&j) {
			await(s.t, changed)
		}
	}
	place, _, _, err := s.Take(s.t.Context(), j)
	expect.NoError(s.t, err)
	return place
}

func await[T any](t testing.TB, event <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-event:
	case <-time.After(time.Minute):
		t.Fatal("what was awaited never came")
	}
	return value
}

// A puppet is a worker whose every message the test writes.
type puppet struct {
	*stage
	token, secret string
	client        *http.Client
	known         map[string]wire.Place
}

func (s *stage) puppet(token string) *puppet {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &puppet{s, token, rand.Text(), &http.Client{Transport: transport}, map[string]wire.Place{}}
}

func (p *puppet) request(method, route string, body io.Reader) *http.Request {
	r, err := http.NewRequestWithContext(p.t.Context(), method, p.url+route, body)
	expect.NoError(p.t, err)
	r.Header.Set("Authorization", "Bearer "+p.token)
	r.Header.Set(wire.SessionHeader, p.secret)
	r.Header.Set(wire.TargetHeader, "POST /v1/responses")
	return r
}

func (p *puppet) send(method, route, body string) (status int, answer []byte) {
	resp, err := p.client.Do(p.request(method, route, strings.NewReader(body)))
	if err != nil {
		return 0, nil
	}
	defer resp.Body.Close()
	answer, _ = io.ReadAll(resp.Body) // a cut shows in what is missing
	return resp.StatusCode, answer
}

func (p *puppet) post(route, body string) int {
	status, _ := p.send(http.MethodPost, route, body)
	return status
}

// join opens a session, with a poll that is answered at once.
func (p *puppet) join(hello string) *puppet {
	status, _ := p.send(http.MethodPut, wire.SessionRoute, hello)
	expect.Equal(p.t, "joining", [2]int{status, p.post(wire.PollRoute, `{"assignments":{"none":{}}}`)}, [2]int{200, 200})
	return p
}

// next polls until there is a new step or a cancellation, and returns the step's route.
func (p *puppet) next() (string, wire.Order) {
	p.t.Helper()
	for {
		poll, _ := json.Marshal(wire.Poll{Assignments: p.known})
		_, answer := p.send(http.MethodPost, wire.PollRoute, string(poll))
		var orders wire.Orders
		expect.NoError(p.t, json.Unmarshal(answer, &orders))
		maps.DeleteFunc(p.known, func(id string, _ wire.Place) bool { return orders.Assignments[id].Seq == 0 })
		for id, order := range orders.Assignments {
			if order.Place != p.known[id] {
				p.known[id] = order.Place
				return wire.StepRoute(id, order.Seq), order
			}
		}
	}
}

// An outcome is what a step gave the orchestrator.
type outcome[T any] struct {
	value T
	err   error
}

func begin[T any](step func() (T, error)) <-chan outcome[T] {
	ended := make(chan outcome[T], 1)
	go func() {
		value, err := step()
		ended <- outcome[T]{value, err}
	}()
	return ended
}

// open has the puppet take a job.
func (p *puppet) open(j job.Job) executor.Workspace {
	p.t.Helper()
	place, change := p.place(j), p.change()
	opened := begin(func() (executor.Workspace, error) { return place.Open(p.t.Context(), change, true) })
	route, _ := p.next()
	expect.Equal(p.t, "the result of opening", p.post(route+wire.ResultRoute, "{}"), 200)
	o := await(p.t, opened)
	expect.NoError(p.t, o.err)
	return o.value
}

//go:build linux

package pool

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/engine/internal/worker"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
)

const twoWorkers = `workers = [{ name = "a", repositories = ["acme/one"], capacity = 2 }, { name = "b", actions = ["review"], repositories = ["acme/two"] }]`

func TestTokenIsCheckedBeforeAnyBodyIsRead(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	token := s.token("a")
	for _, wrong := range []string{"", token[1:], token + "x", NewToken()} {
		endless, _ := io.Pipe()
		p := s.puppet(wrong)
		resp, err := p.client.Do(p.request(http.MethodPut, wire.SessionRoute, endless))
		expect.NoError(t, err)
		expect.Equal(t, "status", resp.StatusCode, http.StatusUnauthorized)
		expect.NoError(t, errors.Join(endless.Close(), resp.Body.Close()))
	}
	status, said := s.puppet(token).send(http.MethodGet, "/worker/v2/terms", "")
	expect.Contains(t, fmt.Sprint(status, string(said)), "404", "version 1")
}

func TestWorkerCannotRaiseItsProfile(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	token := s.token("a")
	s.puppet(token).join(`{"capacity":50,"name":"b","repositories":["acme/two"]}`)
	s.puppet(token).join(`{}`)
	reserves := func(repository int64, command string) bool { return s.Reserve(new(s.job(repository, command))) }
	expect.Equal(t, "another repository, then three jobs", []bool{reserves(2, "review"), reserves(1, "fix"), reserves(1, "fix"), reserves(1, "fix")}, []bool{false, true, true, false})
	s.puppet(s.token("b")).join(`{}`)
	expect.Equal(t, "another command, then its own", []bool{reserves(2, "fix"), reserves(2, "review")}, []bool{false, true})
}

func TestBadMessagesChangeNothing(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	token := s.token("a")
	own := s.puppet(token).join(`{}`)
	w := own.open(s.job(1, "fix"))
	var brokered, events atomic.Int32
	called := begin(func() (agent.Outcome, error) {
		return w.Call(t.Context(), executor.Call{Event: func(agent.Event) { events.Add(1) }, Broker: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			brokered.Add(1)
			expect.Lacks(t, fmt.Sprint(r.Header), token, own.secret)
		})})
	})
	route, _ := own.next()
	const forged, event = `{"answer":"Zm9yZ2Vk"}`, `[{"kind":"say","text":"x"}]`
	earlier, later := strings.TrimSuffix(route, "2")+"1", strings.TrimSuffix(route, "2")+"3"
	other, sameToken, noSession := s.puppet(s.token("b")).join(`{}`), s.puppet(token).join(`{}`), s.puppet(token)
	stolenSecret := s.puppet(other.token)
	stolenSecret.secret = own.secret
	for name, c := range map[string]struct {
		from        *puppet
		route, body string
		want        int
	}{
		"late":                     {own, earlier + wire.ResultRoute, forged, 409},
		"early":                    {own, later + wire.ResultRoute, forged, 409},
		"malformed":                {own, route + wire.ResultRoute, `{"answer":1}`, 400},
		"null":                     {own, route + wire.ResultRoute, `null`, 400},
		"two in one":               {own, route + wire.ResultRoute, forged + forged, 400},
		"oversized":                {own, route + wire.ResultRoute, `{"answer":"` + strings.Repeat("A", 8<<20) + `"}`, 413},
		"too many values":          {own, route + wire.ResultRoute, `{"changes":[` + strings.Repeat("{},", 2000) + `{}]}`, 413},
		"an event of the engine's": {own, route + wire.EventsRoute, `[{"kind":"write_landed"}]`, 400},
		"source, during a call":    {own, route + wire.SourceRoute, `[]`, 409},
		"a tunnel, during a call":  {own, route + wire.TunnelRoute, ``, 409},
		"another's result":         {other, route + wire.ResultRoute, forged, 409},
		"another's broker":         {other, route + wire.BrokerRoute, ``, 409},
		"another's events":         {other, route + wire.EventsRoute, event, 409},
		"another session's":        {sameToken, route + wire.ResultRoute, forged, 409},
		"no session":               {noSession, route + wire.ResultRoute, forged, 410},
		"another's secret":         {stolenSecret, route + wire.ResultRoute, forged, 410},
	} {
		expect.Equal(t, name, c.from.post(c.route, c.body), c.want)
	}
	expect.Equal(t, "effects so far", [3]int{len(called), int(brokered.Load()), int(events.Load())}, [3]int{})

	expect.Equal(t, "its own, and then the same again", []int{
		own.post(route+wire.BrokerRoute, ""), own.post(route+wire.EventsRoute, event), own.post(route+wire.ResultRoute, `{"answer":"b3du"}`),
		own.post(route+wire.BrokerRoute, ""), own.post(route+wire.EventsRoute, event), own.post(route+wire.ResultRoute, forged),
	}, []int{200, 200, 200, 409, 409, 409})
	expect.Equal(t, "the answer", string(await(t, called).value.Answer), "own")
	expect.Equal(t, "effects", [2]int32{brokered.Load(), events.Load()}, [2]int32{1, 1})
}

func TestResultsAreClaims(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	p := s.puppet(s.token("a")).join(`{}`)
	w := p.open(s.job(1, "fix"))
	reply := func(result string) {
		route, _ := p.next()
		expect.Equal(t, "status", p.post(route+wire.ResultRoute, result), 200)
	}

	report := begin(func() (job.Report, error) { return w.Report(t.Context()) })
	reply(`{"files":{"../../store/CURRENT":"eA==","REPORT.md":"eA=="}}`)
	expect.Equal(t, "the report", await(t, report).value, job.Report{"REPORT.md": []byte("x")})

	checked := begin(func() (job.CheckResult, error) { return w.Check(t.Context(), nil, shell("")) })
	reply(`{"id":"@everyone","output":"` + strings.Repeat("x", 100<<10) + `"}`)
	result := await(t, checked).value
	expect.Equal(t, "the check", [2]bool{result.ID == "sh", len(result.Output) < 17<<10}, [2]bool{true, true})

	checked = begin(func() (job.CheckResult, error) { return w.Check(t.Context(), nil, shell("")) })
	reply(`{"error":{"kind":"outage","class":"outage","note":"@everyone","message":"a\nb"}}`)
	err := await(t, checked).err
	_, classed := errors.AsType[*job.Fault](err)
	expect.Equal(t, "the error", fmt.Sprint(err, " ", classed), "the worker says: a b false")
}

func TestWorkerGetsOnlyNewObjectsOfItsJobsSource(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	p, mirrors := s.puppet(s.token("a")).join(`{}`), source.NewMirrors(t.TempDir(), source.DefaultLimits)
	large := make([]byte, 1<<20)
	rand.Read(large)
	var sizes []int
	for _, files := range [][]git.File{{{Path: "large", Mode: git.Regular, Data: large}}, {git.Text("small", "x")}, nil} {
		if files != nil {
			s.commit(files...)
		}
		j, size := s.job(1, "fix"), 0
		place, change := s.place(j), s.change()
		opened := begin(func() (executor.Workspace, error) { return place.Open(t.Context(), change, false) })
		route, order := p.next()
		received, err := mirrors.Receive(t.Context(), 1, order.Step.Source, func(haves []string, read func(io.Reader) error) error {
			asked, _ := json.Marshal(append(haves, "--all", "refs/heads/main", strings.Repeat("0", 40)))
			_, pack := p.send(http.MethodPost, route+wire.SourceRoute, string(asked))
			size = len(pack)
			return read(bytes.NewReader(pack))
		})
		expect.NoError(t, err)
		_, err = received.Checkout(t.Context(), filepath.Join(t.TempDir(), "checkout"), nil)
		expect.NoError(t, err)
		p.post(route+wire.ResultRoute, "{}")
		expect.NoError(t, await(t, opened).value.Close())
		s.Release(j.ID)
		expect.Equal(t, "the source once the job is over", p.post(route+wire.SourceRoute, "[]"), 409)
		sizes = append(sizes, size)
	}
	expect.Equal(t, fmt.Sprint("the sizes ", sizes), sizes[0] > 1<<20 && 0 < sizes[1] && sizes[1] < 1000 && sizes[2] == 0, true)
}

func TestHeartbeatsAreNoProgress(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	p, j := s.puppet(s.token("a")).join(`{}`), s.job(1, "fix")
	j.Limits.Inactivity = 2 * time.Second
	w := p.open(j)
	collected := begin(func() (job.Edits, error) { return w.Collect(t.Context(), terms) })
	p.next()
	_, order := p.next() // it polls on, and never answers
	expect.Equal(t, "cancelled", order.Cancelled, true)

	err := await(t, collected).err
	fault, _ := errors.AsType[*job.Fault](err)
	expect.Contains(t, fmt.Sprintf("%#v", fault), `Reason:"inactivity"`, "Unverified:true")
	expect.Equal(t, "state", s.Workers()[0].State, "quarantined")
	expect.Equal(t, "it gets another job", s.Reserve(new(s.job(1, "fix"))), false)
	expect.NoError(t, w.Close())
	s.Release(j.ID)
	expect.Equal(t, "its next poll", p.post(wire.PollRoute, "{}"), http.StatusGone)
	s.puppet(p.token).join(`{}`)
	expect.Equal(t, "after a new preflight", s.Reserve(new(s.job(1, "fix"))), true)
}

func TestSilentWorkerLosesItsJob(t *testing.T) {
	t.Parallel()
	s := newStage(t, 2, twoWorkers)
	p := s.puppet(s.token("a")).join(`{}`)
	w := p.open(s.job(1, "fix"))
	_, err := w.Collect(t.Context(), terms)
	expect.Equal(t, "lost", errors.Is(err, executor.ErrLost), true)
	expect.Equal(t, "its next poll", p.post(wire.PollRoute, "{}"), http.StatusGone)
}

// waiter is an executor whose calls last until they are ended.
type waiter struct {
	executor.Workspace
	began, ended chan struct{}
}

func (w waiter) Open(context.Context, *source.Change, bool) (executor.Workspace, error) {
	return w, nil
}

func (waiter) Close() error { return nil }

func (w waiter) Call(ctx context.Context, _ executor.Call) (agent.Outcome, error) {
	close(w.began)
	<-ctx.Done()
	close(w.ended)
	return agent.Outcome{}, ctx.Err()
}

func TestRemovingATokenCutsItsWorkerOff(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	local := waiter{began: make(chan struct{}), ended: make(chan struct{})}
	exited := s.startWorker(s.token("a"), local)
	w, err := s.place(s.job(1, "fix")).Open(t.Context(), s.change(), false)
	expect.NoError(t, err)
	called := begin(func() (agent.Outcome, error) { return w.Call(t.Context(), executor.Call{}) })
	await(t, local.began)

	expect.NoError(t, RemoveToken(s.config, "a"))

	expect.Error(t, await(t, called).err, "its token has been removed")
	await(t, local.ended)
	expect.Error(t, await(t, exited), "401", "minion worker token")
}

func TestWorkerTrustsOnlyItsOrchestrator(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	redirecting := httptest.NewTLSServer(http.RedirectHandler(s.url+wire.TermsRoute, http.StatusTemporaryRedirect))
	defer redirecting.Close()
	for want, c := range map[string]config.Worker{
		"certificate_pin;":           {URL: s.url, Pin: wire.Pin(redirecting.Certificate())},
		"set certificate_pin or":     {URL: s.url},
		"redirects are not followed": {URL: redirecting.URL, Pin: wire.Pin(redirecting.Certificate())},
	} {
		expect.Error(t, (&worker.Worker{Config: &c, Token: s.token("a"), Log: quiet}).Run(t.Context(), nil), want)
	}
}

package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/vfs"
	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/audit"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/git"
)

// A disk loses what was not synced when the power is cut. Each sync of Pebble's
// log, and so each write of the journal or a cursor, is a point for that.
type disk struct {
	*vfs.MemFS
	reach func(point string) bool
	// careless has it skip those syncs, as if the store did not ask for them.
	careless bool
}

func (d *disk) watched(name string, file vfs.File, err error) (vfs.File, error) {
	if err == nil && strings.HasSuffix(name, ".log") {
		file = logFile{file, d}
	}
	return file, err
}

func (d *disk) Create(name string) (vfs.File, error) {
	file, err := d.MemFS.Create(name)
	return d.watched(name, file, err)
}

func (d *disk) ReuseForWrite(old, name string) (vfs.File, error) {
	file, err := d.MemFS.ReuseForWrite(old, name)
	return d.watched(name, file, err)
}

type logFile struct {
	vfs.File
	disk *disk
}

func (f logFile) SyncData() error { return f.Sync() }

func (f logFile) Sync() error {
	f.disk.reach("before a write to the store")
	defer f.disk.reach("after a write to the store")
	if f.disk.careless {
		return nil
	}
	return f.File.Sync()
}

var (
	errNoPower = errors.New("the process is dead")
	errCut     = errors.New("the connection was cut")
)

func connected(r *http.Request) {
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
		trace.GotConn(httptrace.GotConnInfo{})
	}
}

func answer(status int, header http.Header, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body))}
}

// A mishap is what can go wrong with a request.
type mishap string

const (
	unreachable  mishap = "no connection"
	neverArrives mishap = "lost on its way there"
	neverReturns mishap = "lost on its way back"
	failsFirst   mishap = "502 before it is applied"
	failsAfter   mishap = "502 after it is applied"
	invalidAfter mishap = "422 after it is applied"
	limited      mishap = "429"
	longLimit    mishap = "429 for longer than a job may run"
	throttled    mishap = "422, as too fast"
	hidden       mishap = "404 before it is applied"
)

func (w *world) mishap(dice *rand.Rand, isWrite bool) mishap {
	all, rate := []mishap{unreachable, neverArrives, neverReturns, failsFirst, failsAfter, limited}, w.faultRate
	if isWrite { // they are few, and they are what matters
		all, rate = append(all, invalidAfter, longLimit, throttled, hidden), 6*rate
	}
	if w.clock() > stormy || dice.Float64() >= rate {
		return ""
	}
	return all[dice.IntN(len(all))]
}

// network carries requests to the hub.
type network struct{ *world }

func (n network) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body) // it is in memory
	}
	isWrite := r.Method != http.MethodGet && r.URL.Path != "/graphql"
	what := r.Method + " " + r.URL.Path
	time.Sleep(time.Nanosecond) // for whatever else happens at this instant to be over
	if n.isDead() || r.Context().Err() != nil || (isWrite && !n.reach("before "+what)) {
		return nil, errNoPower
	}
	dice := n.dice(what + string(body))
	m := n.mishap(dice, isWrite)
	if time.Sleep(upTo(dice, 100*time.Millisecond)); m == unreachable {
		return nil, errCut
	}
	connected(r)
	recorded := httptest.NewRecorder()
	if m == throttled {
		n.hub.Throttle(upTo(dice, 25*time.Minute))
	}
	if !slices.Contains([]mishap{neverArrives, failsFirst, limited, longLimit, hidden}, m) {
		n.watchWrite(gjson.GetBytes(body, "body").Str)
		sent := r.Clone(context.Background())
		sent.Body = io.NopCloser(bytes.NewReader(body))
		n.hub.ServeHTTP(recorded, sent)
		n.count(recorded)
	}
	if n.note("%s %d %s", what, recorded.Code, m); isWrite {
		n.reach("after " + what)
	}
	time.Sleep(upTo(dice, 100*time.Millisecond))
	resp := recorded.Result()
	switch m {
	case neverArrives, neverReturns:
		return nil, errors.Join(errCut, resp.Body.Close())
	case failsFirst, failsAfter:
		resp = answer(http.StatusBadGateway, http.Header{}, "")
	case invalidAfter:
		resp = answer(http.StatusUnprocessableEntity, http.Header{}, "")
	case limited:
		resp = answer(http.StatusTooManyRequests, http.Header{"Retry-After": {strconv.Itoa(dice.IntN(90))}}, "")
	case longLimit:
		resp = answer(http.StatusTooManyRequests, http.Header{"Retry-After": {"1500"}}, "")
	case hidden:
		resp = answer(http.StatusNotFound, http.Header{}, "")
	}
	resp.Request = r
	return resp, nil
}

func (n network) count(answered *httptest.ResponseRecorder) {
	n.locked(func() {
		if answered.Code != http.StatusNotModified {
			n.costly = append(n.costly, time.Now())
		}
		if answered.Code == http.StatusForbidden && strings.Contains(answered.Body.String(), "rate limit") {
			n.refused++
		}
	})
}

// sources gives every job the same commit, and pushes without Git.
type sources struct{ *world }

func (sources) Tend(context.Context, func(int64) bool) error { return nil }

func (s sources) Busy(id int64) bool { return s.clock() < s.busyUntil[id] }

func (sources) Borrow(_ context.Context, _ request.Repository, _ string, _ request.Thread, use func(*source.Change) error) error {
	return use(change)
}

func (s sources) Stage(_ context.Context, to request.Repository, _ string, _ request.Thread, patch job.Patch, use func(source.Push) error) error {
	return use(func(_ context.Context, _, _, branch string) error {
		dice := s.dice("push " + branch)
		m := s.mishap(dice, true)
		if !s.reach("before the push") || slices.Contains([]mishap{unreachable, limited, longLimit, throttled, hidden}, m) {
			return source.ErrPushUnsent
		}
		if time.Sleep(upTo(dice, time.Second)); m != neverArrives && m != failsFirst {
			s.watchWrite(branch)
			s.watchPush(patch)
			s.locked(func() { s.pushes[branch]++ })
			s.hub.Change(func() {
				for r, fork := range s.forks {
					if r.ID == to.ID {
						fork.Refs["refs/heads/"+branch] = patch.Commit
					}
				}
			})
		}
		s.note("push %s %s", branch, m)
		if s.reach("after the push"); m != "" {
			return errCut
		}
		return nil
	})
}

// callHeader names a call to the provider: its command, and its place among that job's calls.
const callHeader = "X-Codex-Call"

// provider keeps the bill.
type provider struct{ *world }

func (p provider) RoundTrip(r *http.Request) (*http.Response, error) {
	call := r.Header.Get(callHeader)
	dice := p.dice("call " + call)
	m := p.mishap(dice, true)
	if !p.reach("before a call") || m == unreachable {
		return nil, errNoPower
	}
	connected(r)
	time.Sleep(upTo(dice, time.Second))
	switch {
	case m == limited:
		return answer(http.StatusTooManyRequests, http.Header{"Retry-After": {"30"}}, ""), nil
	case m == longLimit, p.providerDown(call):
		return answer(http.StatusServiceUnavailable, http.Header{"Retry-After": {"900"}}, ""), nil
	case m == hidden:
		return answer(http.StatusNotFound, http.Header{}, ""), nil
	case m == throttled:
		const failed = `{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded","message":"Slow down."}}}`
		return answer(http.StatusOK, http.Header{"Content-Type": {"text/event-stream"}}, "event: response.failed\ndata: "+failed+"\n\n"), nil
	}
	if m != neverReturns && m != failsAfter { // an error before any output is not billed
		p.locked(func() { p.paid[call]++ })
		p.note("paid for %s %s", call, m)
	}
	time.Sleep(upTo(dice, 40*time.Second))
	if p.reach("after a call"); m == neverReturns {
		return nil, errCut
	} else if m == failsAfter { // an outage, or the request's own fault
		return answer([]int{http.StatusBadGateway, http.StatusBadRequest}[dice.IntN(2)], http.Header{}, ""), nil
	}
	return answer(http.StatusOK, http.Header{}, `{"usage":{"input_tokens":100,"output_tokens":10}}`), nil
}

// workshop is an executor whose CLI asks the broker once, and gives a valid answer.
type workshop struct{ *world }

func (w workshop) Open(context.Context, *source.Change, bool) (executor.Workspace, error) {
	return &workspace{world: w.world}, nil
}

// members are those of an answer, each as JSON.
type members map[string]string

type workspace struct {
	executor.Workspace // what no job here uses
	world              *world
	command            string
	answered           int
	commits            int // below the checkout
}

var commandName, taskNumber = regexp.MustCompile(`command-\d+`), regexp.MustCompile(`This is task (\d+)`)

func (w *workspace) see(what ...any) {
	w.world.locked(func() { w.world.seen[fmt.Sprint(what...)] = true })
}

func (*workspace) request(name string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/v1/responses", strings.NewReader(`{"model":"m","store":false}`))
	r.Header.Set(callHeader, name)
	return r
}

func (w *workspace) Call(ctx context.Context, call executor.Call) (agent.Outcome, error) {
	if names := commandName.FindAllString(call.Prompt, -1); w.command == "" {
		w.command = slices.MaxFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }) // any other is an earlier one, in the thread
	}
	if task := taskNumber.FindStringSubmatch(call.Prompt); task != nil {
		w.see("worked on ", w.command, "/", task[1])
	}
	recorded := httptest.NewRecorder()
	if w.world.twoTurns {
		call.Broker.ServeHTTP(httptest.NewRecorder(), w.request(fmt.Sprint(w.command, "/", w.answered, "/early")))
	}
	if call.Broker.ServeHTTP(recorded, w.request(fmt.Sprint(w.command, "/", w.answered))); ctx.Err() != nil {
		return agent.Outcome{}, context.Cause(ctx)
	} else if recorded.Code != http.StatusOK {
		return agent.Outcome{Failure: fmt.Sprint("status ", recorded.Code)}, nil
	}
	w.world.locked(func() { w.world.prompts = append(w.world.prompts, call.Prompt) })
	if w.answered++; call.Candidate != nil {
		w.see("reviewed ", call.Candidate.Commit)
	}
	answer := members{
		"summary": `"Fine."`, "answer": `"Fine."`, "findings": "[]", "refutations": `""`, "review_complete": "true", "approved": "true",
		"question": `""`, "earlier": "[]", "threads": "[]", "commit_message": `"Mend it"`,
	}
	if call.Conversation == string(job.Main) {
		maps.Copy(answer, w.world.script(w.command, w.answered))
	}
	var fields []string
	for name, value := range answer {
		if gjson.GetBytes(call.Schema, "properties."+name).Exists() {
			fields = append(fields, fmt.Sprintf("%q:%s", name, value))
		}
	}
	return agent.Outcome{Answer: []byte("{" + strings.Join(fields, ",") + "}")}, nil
}

func (w *workspace) Advance(_ context.Context, patch *job.Patch) error {
	w.commits = len(patch.Commits())
	return nil
}

func (w *workspace) Collect(context.Context, job.FixTerms) (job.Edits, error) {
	return job.Edits{Files: []job.File{{Path: fmt.Append(nil, "new", w.commits), Mode: git.Regular, Data: []byte(strings.ToUpper(w.command))}}}, nil
}

func (*workspace) HasProgram(context.Context, string) error { return nil }

func (w *workspace) Check(_ context.Context, candidate *job.Patch, check job.Check) (job.CheckResult, error) {
	w.see("checked ", candidate.Commit)
	return job.CheckResult{ID: check.ID}, nil
}

func (*workspace) Transcript(context.Context, string) (job.Transcript, error) {
	return job.Transcript{}, errors.ErrUnsupported
}

func (*workspace) Report(context.Context) (job.Report, error) {
	report := job.Report{}
	for _, name := range audit.Files {
		data, err := os.ReadFile("../audit/testdata/report/" + name)
		if err != nil {
			return nil, err
		}
		report[name] = bytes.ReplaceAll(data, []byte("COMMIT"), []byte(change.Head))
	}
	return report, nil
}

func (*workspace) Validate(context.Context, job.Skill, job.Report) error { return nil }

func (*workspace) Close() error { return nil }

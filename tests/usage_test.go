//go:build linux

package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func (w *world) usage(args ...string) engine.UsageReport {
	w.t.Helper()
	return decode[engine.UsageReport](w.t, w.run(append([]string{"usage", "--json"}, args...)...).stdout.String())
}

func (w *world) expectUsageAsSent() {
	w.t.Helper()
	t, sent := w.usage().Totals, w.Model.Sent()
	if t.Total == nil || sent.Total() == 0 {
		w.t.Fatalf("the totals are %+v, and the provider sent %+v", t, sent)
	}
	expect.Equal(w.t, "tokens", modelapi.Usage{Input: *t.Input, CacheRead: *t.CacheRead, CacheCreation: *t.CacheCreation, Output: *t.Output}, sent)
	expect.Equal(w.t, "total", *t.Total, sent.Total())
}

// price lists the job's model at 1, 0.1 and 10 for a million tokens, so that one response costs 0.00114.
func (w *world) price() {
	w.configure("[codex]", `model = "gpt-5.5"`)
	w.configure("[[prices]]", "model = \"gpt-5.5\"\ninput = 1\ncached_input = 0.1\noutput = 10")
}

func TestUsageIsWhatTheProviderSent(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.configure("", fmt.Sprintf("adversarial = %q", p))
		service := w.start("serve")
		run := func(id string, script model.Script) {
			w.play(script)
			w.ask()
			service.awaitLog("job=" + id)
		}
		run("1", model.Script{Run: []string{"true"}, Verdicts: []model.Script{{Blockers: []string{"Look again."}}}, Revisions: []model.Script{{Run: []string{"true"}}}})
		w.run("jobs", "tail", "1")
		failing := model.Script{Run: []string{"true", "true"}}
		for request := 3; request < 20; request++ { // Claude tries again with fewer features
			failing.Faults = append(failing.Faults, model.Fault{Request: request, Status: 400})
		}
		run("2", failing)
		w.run("jobs", "tail", "2")
		run("3", model.Script{Run: []string{"true", "sleep 600"}})
		tail := w.start("jobs", "tail", "3")
		tail.awaitOutput(&tail.stdout, "sleep 600")
		w.run("jobs", "stop", "3")
		tail.wait(0)

		w.expectJobs("published", "failed/call_failed", "stopped/stopped")
		w.expectUsageAsSent()
		served := w.usage("--group-by", "role,model")
		expect.Equal(t, "jobs, failed jobs, calls, groups", []int{served.Totals.Jobs, served.Totals.Failed, served.Totals.Calls, len(served.Groups)}, []int{3, 2, 7, 2})
		service.terminate()
		service.wait(0)
		expect.Equal(t, "the report without a service", w.usage("--group-by", "role,model"), served)
		expect.Equal(t, "calls of another", w.usage("--user", "reader").Totals.Calls, 0)
	})
}

func TestUsageThatIsNotKnownIsNotZero(t *testing.T) {
	w := newWorld(t)
	w.price()
	w.play(model.Script{Faults: []model.Fault{{NoUsage: true}}})
	w.ask()
	w.once()
	expect.Contains(t, w.run("usage").stdout.String(), "ESTIMATED COST", "incomplete")

	held := w.holdModel()
	w.Hub.Say(w.Issue, w.Writer, "@minion-bot audit")
	pass := w.start("once")
	await(t, held.arrived, "the call")
	pass.kill()
	lost := w.usage("--group-by", "command").Groups[0]
	expect.Equal(t, "the lost call", []any{lost.Command, lost.Total, lost.Cost, lost.Coverage}, []any{"audit", (*int64)(nil), (*float64)(nil), "incomplete"})
	expect.Contains(t, w.run("usage", "--group-by", "command").stdout.String(), "unknown")
	expect.Contains(t, w.run("usage", "--group-by", "command", "--csv").stdout.String(), ",,,,,,,USD,incomplete")
	expect.Contains(t, w.start("usage", "--from", "yesterday").wait(2).stderr.String(), "2026-10-01")
}

var endless = model.Script{Run: slices.Repeat([]string{"true"}, 50)}

// Each response is charged 690 tokens.
func TestBudgetsEndACall(t *testing.T) {
	t.Parallel()
	for key, limit := range map[string]string{
		"job_turns": "3", "job_cost": "0.003", "requester_daily_tokens": "2000", "repository_daily_cost": "0.003", "daily_tokens": "2000",
	} {
		t.Run(key, func(t *testing.T) {
			w := newWorld(t)
			w.price()
			w.configure("[budget]", key+" = "+limit)
			w.play(endless)
			w.ask()
			w.once()
			expect.Equal(t, "requests", len(w.modelRequests()), 3)
			expect.Equal(t, "cost", *w.usage().Totals.Cost, 0.00342)
			expect.Contains(t, w.posts(hub.Comment)[0].Body, "A budget ran out", "budget."+key)
			if strings.Contains(key, "daily") { // and a restart does not forget it
				w.ask()
				w.once()
				w.expectJobs("failed/budget", "refused/no_budget_left")
				expect.Contains(t, w.posts(hub.Comment)[1].Body, "budget."+key, "00:00 UTC")
			}
		})
	}
}

func TestBudgetIsSharedByConcurrentJobs(t *testing.T) {
	w := newWorld(t)
	w.configure("[budget]", "daily_tokens = 6900\nrequester_hourly_jobs = 2")
	w.play(endless)
	held := w.holdModel()
	for range 3 {
		w.ask()
	}
	pass := w.start("once")
	await(t, held.arrived, "the first job")
	await(t, held.arrived, "the second job")
	held.release()
	pass.wait(0)
	w.expectJobs("failed/budget", "failed/budget", "refused/no_budget_left")
	if n := len(w.modelRequests()); n != 10 && n != 11 {
		t.Errorf("%d requests were paid for, want 10 and at most the other job's that was in flight", n)
	}
	expect.Contains(t, w.job("3").Cause, "hourly limit is 2 jobs")
	w.expectUsageAsSent()
}

func TestFieldLongContextCostsMore(t *testing.T) {
	w := newWorld(t)
	w.price()
	w.play(model.Script{Run: []string{"true"}, InputTokens: 300_000})
	w.ask()
	w.once()
	w.expectJobs("published")
	// Each response has 400 cached and 50 output tokens. The first is long, and the others have 600 of input.
	long, short := 2*(300_000+40)+1.5*500, 600.0+40+500
	want := (long + short*float64(len(w.modelRequests())-1)) / 1e6
	expect.Equal(t, "the cost", fmt.Sprintf("%.6f", *w.usage().Totals.Cost), fmt.Sprintf("%.6f", want))
}

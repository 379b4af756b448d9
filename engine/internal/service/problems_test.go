package service

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/intake"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// outline gives each problem's kind, whom it concerns, and whether it keeps a queued job from starting.
func outline(problems []Problem) (said string) {
	for _, p := range problems {
		said += fmt.Sprintf("%s partial=%v blocks=%v;", p.Kind, p.Partial, p.Blocks(job.Job{}))
	}
	return said
}

func TestWhatCountsAsAProblem(t *testing.T) {
	now := time.Now()
	c := &config.Config{Repositories: []config.Repository{{Name: "acme/widgets", Rule: request.Rule{RepositoryID: 1}}}}
	ledger := budget.NewLedger(&budget.Terms{Repository: budget.Amount{Tokens: 10}, Total: budget.Amount{Tokens: 100}})
	ledger.Add(now, 1, 7, "a model", modelapi.Usage{Input: 10})
	for name, each := range map[string]struct {
		problems []Problem
		want     string
	}{
		"a full disk":               {hostProblems(nil, errors.New("full"), false), "disk partial=false blocks=true;"},
		"a rate limit":              {gitHubProblems(intake.Status{}, now.Add(time.Minute), now), "rate_limit partial=false blocks=false;"},
		"a limit that is over":      {gitHubProblems(intake.Status{}, now.Add(-time.Minute), now), ""},
		"an offline worker":         {executorProblems(c, []pool.Status{{State: "offline"}}), "executor partial=false blocks=true;"},
		"a busy worker":             {executorProblems(c, []pool.Status{{State: "offline"}, {State: "busy"}}), ""},
		"a failed rewording":        {policyProblems([]policy.Failure{{Hook: abi.RenderReply}}), ""},
		"a repository's budget":     {budgetProblems(c, ledger.Exhausted(now)), "budget partial=true blocks=false;"},
		"yesterday's budget":        {budgetProblems(c, ledger.Exhausted(now.Add(24*time.Hour))), ""},
		"the last places":           {queueProblems(make([]job.Job, 4), []string{"a/b#1"}, 5), "queue partial=true blocks=false;"},
		"no repository":             {repositoryProblems(&config.Config{}, nil), "repository partial=false blocks=false;"},
		"nobody is admitted":        {repositoryProblems(&config.Config{Repositories: []config.Repository{{Rule: request.Rule{DenyAll: true}}}}, nil), "repository partial=false blocks=false;"},
		"the only repository fails": {repositoryProblems(c, []intake.Unreadable{{}}), "repository partial=false blocks=false;"},
		"one of two fails":          {repositoryProblems(&config.Config{Repositories: make([]config.Repository, 2)}, []intake.Unreadable{{}}), "repository partial=true blocks=false;"},
		"a post that is put off":    {jobProblems([]job.Job{{Waiting: &job.Deferred{Class: job.Outage}}}), "job partial=true blocks=false;"},
	} {
		expect.Equal(t, name, outline(each.problems), each.want)
	}
}

func TestProviderProblemLastsThroughAProbeAndEndsWithAnAnswer(t *testing.T) {
	refusals := newProviderRefusals()
	model := job.Model{Provider: modelapi.Codex}
	probing := job.Job{Spec: job.Spec{Main: model}, Outage: true, Running: true, Calls: []job.Call{{Model: model}}}
	refusals.observe(probing, job.Event{Fact: job.Deferred{Class: job.ProviderDown, Cause: "no credit"}})
	expect.Equal(t, "the cause", refusals.problems([]job.Job{probing})[0].Detail, "no credit")
	refusals.observe(probing, job.Event{Fact: job.Metered{}})
	probing.Outage = false
	expect.Equal(t, "after an answer", outline(refusals.problems([]job.Job{probing})), "")
}

func TestProviderProblemOutlastsARestart(t *testing.T) {
	paused := job.Job{Spec: job.Spec{Main: job.Model{Provider: modelapi.Codex}}, Outage: true, Waiting: &job.Deferred{Cause: "429"}}
	problems := newProviderRefusals().problems([]job.Job{paused})
	if len(problems) != 1 {
		t.Fatalf("%d problems, want 1", len(problems))
	}
	expect.Equal(t, "its cause, and whether it blocks", fmt.Sprint(problems[0].Detail, problems[0].Blocks(paused)), "429true")
}

func TestOneJobsAnswerHidesNoOthersWait(t *testing.T) {
	refusals, model := newProviderRefusals(), job.Model{Provider: modelapi.Codex}
	waits := job.Job{ID: 1, Spec: job.Spec{Main: model}, Running: true, Calls: []job.Call{{Model: model}}}
	served := waits
	served.ID = 2
	refusals.callWaits(waits.ID, model.Provider, "429")
	refusals.observe(served, job.Event{Fact: job.Metered{}})
	problems := refusals.problems([]job.Job{waits, served})
	if got := outline(problems); got != "provider partial=true blocks=false;" {
		t.Fatalf("the problems are %q, want a partial one of the provider", got)
	}
	expect.Equal(t, "blocked jobs", []bool{problems[0].Blocks(waits), problems[0].Blocks(served)}, []bool{true, false})
}

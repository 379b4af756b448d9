package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/intake"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/engine/internal/service"
	"github.com/minion-appliance/minion/internal/text"
)

// maxListed is the most jobs that one list shows.
const maxListed = 50

// An activity is an open job as the status shows it.
type activity struct {
	journal.Summary
	Title, Phase, Worker string
	Turns                int
	Latest               journal.Line
}

type statusPage struct {
	Problems []service.Problem
	// Stopped says that a problem concerns all requests.
	Stopped  bool
	LastPoll time.Time
	Filtered bool
	// Running and Waiting are those that the filters choose. The counts are of all.
	Running, Waiting                         []activity
	Active, Queued, Held, Unlisted, Accepted int
	Recent                                   []journal.Summary
	Workers                                  []pool.Status
	Places                                   int
	Rate                                     forge.Rate
	HostState                                string
	Ignored                                  []intake.Mention
	Main, Critic                             job.Model
	Budget                                   budgetUse
}

// budgetUse is today's spending, by the limit that is nearest.
type budgetUse struct {
	Used, Of, Other string
	Limited         bool
	Percent         int
}

func useOf(terms *budget.Terms, spent budget.Amount) budgetUse {
	limit := terms.Total
	tokens := budgetUse{Used: text.Number(spent.Tokens), Of: "tokens, with no limit"}
	cost := budgetUse{Used: terms.Format(spent.Cost), Of: "by estimate"}
	if limit.Tokens > 0 {
		tokens.Of, tokens.Limited = "of "+text.Number(limit.Tokens)+" tokens", true
		tokens.Percent = int(min(100, 100*spent.Tokens/limit.Tokens))
	}
	if limit.Cost > 0 {
		cost.Of, cost.Limited = "of "+terms.Format(limit.Cost)+", by estimate", true
		cost.Percent = int(min(100, 100*spent.Cost/limit.Cost))
	}
	if cost.Limited && cost.Percent >= tokens.Percent {
		cost.Other = tokens.Used + " " + tokens.Of
		return cost
	}
	if spent.Cost > 0 {
		tokens.Other = cost.Used + " " + cost.Of
	}
	return tokens
}

// blocker returns the first problem that keeps a job from starting.
func blocker(j job.Job, problems []service.Problem) (service.Problem, bool) {
	if at := slices.IndexFunc(problems, func(p service.Problem) bool { return p.Blocks(j) }); at >= 0 {
		return problems[at], true
	}
	return service.Problem{}, false
}

// phase says what an open job is doing, in words that hold nothing private.
func phase(j job.Job, problems []service.Problem) string {
	problem, blocked := blocker(j, problems)
	last := len(j.Calls) - 1
	switch {
	case j.Outcome != nil && !j.Settled():
		return "replying"
	case j.Outcome != nil:
		return ""
	case j.Stop != "":
		return "stopping"
	case j.Hold != nil:
		return "waiting for approval"
	case blocked:
		return "blocked. " + problem.Summary
	case j.Waiting != nil && j.Waiting.Until.After(time.Now()):
		return "waiting to try again at " + j.Waiting.Until.UTC().Format(time.TimeOnly) + " UTC"
	case j.Result != nil && !j.Judged:
		return "being put to the policies"
	case j.Pushing():
		return "pushing"
	case j.Result != nil:
		return "posting"
	case !j.Acknowledged:
		return "being acknowledged on GitHub"
	case !j.Running:
		return "waiting for its turn"
	case last < 0:
		return "preparing the checkout"
	case j.Calls[last].ClosedAt.IsZero():
		return fmt.Sprintf("call %d: the %s model is working", last+1, j.Calls[last].Role)
	}
	return "checking the work"
}

// chooses applies the filters that are in the address. Each is part of a name.
func (v *visit) chooses(s journal.Summary) bool {
	matches := func(filter string, values ...string) bool {
		part := strings.ToLower(strings.TrimPrefix(v.query(filter), "@"))
		return slices.ContainsFunc(values, func(value string) bool { return strings.Contains(strings.ToLower(value), part) })
	}
	return matches("repo", s.Repository) && matches("user", s.Requester) && matches("action", s.Action, s.Command)
}

func (v *visit) status() error {
	return live(v, "status", "Status", func() (statusPage, bool, error) {
		p := statusPage{
			Accepted: v.Journal.Count(), Workers: v.Pool.Workers(), Rate: v.Hub.Rate(), Main: v.Main, Critic: v.Critic,
			Budget: useOf(&v.Config.Budget, v.Ledger.Spent(time.Now())), Problems: v.Problems(time.Now()),
			LastPoll: v.Intake.Status().LastPoll, Filtered: v.query("repo")+v.query("user")+v.query("action") != "",
		}
		p.Stopped, p.HostState = len(totalKinds(p.Problems)) > 0, "idle"
		if p.Rate.Reset.Before(time.Now()) { // the figure is of an hour that is over
			p.Rate = forge.Rate{}
		}
		if v.Config.Remote.Local {
			p.Places = v.Config.MaxConcurrentJobs
		}
		for _, j := range v.Journal.Open() {
			a := activity{journal.Summarize(j), j.Request.Thread.Title, phase(j, p.Problems), j.Executor, j.Turns, v.Journal.Latest(j.ID)}
			p.place(a, j.State(), v.chooses(a.Summary))
			if j.Running && j.Executor == "" {
				p.HostState = "busy"
			}
		}
		recent, err := v.Journal.Page(0, 0, maxListed)
		recent = slices.DeleteFunc(recent, func(s journal.Summary) bool { return job.State(s.State).Open() || !v.chooses(s) })
		p.Recent = recent[:min(len(recent), 5)]
		if err == nil {
			p.Ignored, err = v.Cursors.Ignored()
		}
		return p, false, err
	})
}

// place counts a job, and lists it if it is chosen.
func (p *statusPage) place(a activity, state job.State, chosen bool) {
	switch state {
	case job.Running, job.Publishing:
		p.Active++
	case job.Queued:
		p.Queued++
	case job.Held:
		p.Held++
	default:
		return
	}
	switch {
	case !chosen:
	case state == job.Running || state == job.Publishing:
		p.Running = append(p.Running, a)
	case len(p.Waiting) < maxListed:
		p.Waiting = append(p.Waiting, a)
	default:
		p.Unlisted++
	}
}

func (v *visit) testToken() error {
	self, err := v.Hub.Self(v.ctx)
	switch {
	case forge.Status(err) == http.StatusUnauthorized:
		return v.done("/admin", "GitHub did not accept the token: %v", err)
	case err != nil:
		return v.done("/admin", "GitHub could not be asked about the token: %v", err)
	case self.ID != v.Bot.ID:
		return v.done("/admin", "The token belongs to %s (ID %d), and not to the bot, %s.", self.Login, self.ID, v.Bot.Login)
	}
	return v.done("/admin", "GitHub accepts the token, as %s (ID %d).", self.Login, self.ID)
}

// totalKinds names the problems that concern all requests.
func totalKinds(problems []service.Problem) (kinds []string) {
	for _, p := range problems {
		if !p.Partial {
			kinds = append(kinds, string(p.Kind))
		}
	}
	return slices.Compact(kinds)
}

// readiness is open to anyone, so it gives only the kinds.
func (v *visit) readiness() error {
	v.probing.Lock()
	kinds := totalKinds(v.Problems(time.Now()))
	v.probing.Unlock()
	if len(kinds) > 0 {
		http.Error(v.w, strings.Join(kinds, "\n"), http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(v.sendText(), "ok")
	}
	return nil
}

func (v *visit) health() error {
	if v.Journal.Err() != nil {
		http.Error(v.w, "the journal cannot be written", http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(v.sendText(), "ok")
	}
	return nil
}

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
	Running, Waiting                 []activity
	Queued, Held, Unlisted, Accepted int
	Recent                           []journal.Summary
	Workers                          []pool.Status
	Places                           int
	Rate                             forge.Rate
	PausedUntil                      time.Time
	Ignored                          []intake.Mention
	Main, Critic                     job.Model
	Today, Limit                     budget.Amount
	Budget                           *budget.Terms
}

// phase says what an open job is doing, in words that hold nothing private.
func phase(j job.Job) string {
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
	case j.Waiting != nil:
		return "waiting to try again at " + j.Waiting.Until.UTC().Format(time.TimeOnly) + " UTC"
	case j.Pushing():
		return "pushing"
	case j.Result != nil:
		return "posting"
	case !j.Running:
		return "waiting for its turn"
	case last < 0:
		return "preparing the checkout"
	case j.Calls[last].ClosedAt.IsZero():
		return fmt.Sprintf("call %d: the %s model is working", last+1, j.Calls[last].Role)
	}
	return "checking the work"
}

// chooses applies the filters that are in the address.
func (v *visit) chooses(s journal.Summary) bool {
	matches := func(filter string, values ...string) bool {
		return v.query(filter) == "" || slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(value, v.query(filter)) })
	}
	return matches("repo", s.Repository) && matches("user", s.Requester) && matches("action", s.Action, s.Command)
}

func (v *visit) status() error {
	return live(v, "status", "Status", func() (statusPage, bool, error) {
		p := statusPage{
			Accepted: v.Journal.Count(), Workers: v.Pool.Workers(), Rate: v.Hub.Rate(), Main: v.Main, Critic: v.Critic,
			Today: v.Ledger.Spent(time.Now()), Limit: v.Config.Budget.Total, Budget: &v.Config.Budget,
		}
		if v.Config.Remote.Local {
			p.Places = v.Config.MaxConcurrentJobs
		}
		if until := v.Hub.PausedUntil(forge.ForLeads); until.After(time.Now()) {
			p.PausedUntil = until
		}
		for _, j := range v.Journal.Open() {
			if a := (activity{journal.Summarize(j), j.Request.Thread.Title, phase(j), j.Executor, j.Turns, v.Journal.Latest(j.ID)}); v.chooses(a.Summary) {
				p.place(a, j.State())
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

func (p *statusPage) place(a activity, state job.State) {
	switch state {
	case job.Running, job.Publishing:
		p.Running = append(p.Running, a)
		return
	case job.Queued:
		p.Queued++
	case job.Held:
		p.Held++
	default:
		return
	}
	if len(p.Waiting) < maxListed {
		p.Waiting = append(p.Waiting, a)
	} else {
		p.Unlisted++
	}
}

func (v *visit) testToken() error {
	self, err := v.Hub.Self(v.ctx)
	if err != nil {
		return v.done("/admin", "GitHub did not accept the token: %v", err)
	}
	return v.done("/admin", "GitHub accepts the token, as %s (ID %d).", self.Login, self.ID)
}

func (v *visit) health() error {
	if v.Journal.Err() != nil {
		http.Error(v.w, "the journal cannot be written", http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(v.sendText(), "ok")
	}
	return nil
}

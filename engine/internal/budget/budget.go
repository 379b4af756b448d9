// Package budget says whether a job may spend more. It does no I/O.
package budget

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/text"
)

// An Amount is what has been spent, or what may be. In a limit, 0 is none.
type Amount struct {
	Tokens int64 // in the unit of [modelapi.Usage.Charge]
	Cost   float64
}

// Terms are the operator's budgets. In each, 0 is no limit.
type Terms struct {
	Prices
	Job Amount
	// These are for a day, in UTC.
	Requester, Repository, Total  Amount
	JobTurns, RequesterHourlyJobs int
}

// CountsMoney reports whether any budget needs prices.
func (t *Terms) CountsMoney() bool {
	return t.Job.Cost+t.Requester.Cost+t.Repository.Cost+t.Total.Cost > 0
}

// An account is what one daily budget counts. Both IDs are 0 for the total.
type account struct {
	day                   int64
	repository, requester int64
}

func dayOf(t time.Time) int64 { return t.Unix() / (24 * 60 * 60) }

// A Ledger adds up what the calls of each day have spent. A call belongs to the
// day on which it began, as in a usage report. It is safe for concurrent use.
type Ledger struct {
	Terms *Terms

	mu    sync.Mutex
	spent map[account]Amount
}

// NewLedger returns an empty ledger.
func NewLedger(terms *Terms) *Ledger { return &Ledger{Terms: terms, spent: map[account]Amount{}} }

// Add books tokens of a call.
func (l *Ledger) Add(began time.Time, repository, requester int64, model string, used modelapi.Usage) {
	cost, _ := l.Terms.Cost(model, used)
	day := dayOf(began)
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.spent[account{day: day}]; !known { // no call lasts for more than a day
		maps.DeleteFunc(l.spent, func(a account, _ Amount) bool { return a.day < day-1 })
	}
	for _, a := range [...]account{{day: day}, {day: day, repository: repository}, {day: day, requester: requester}} {
		l.spent[a] = Amount{l.spent[a].Tokens + used.Charge(), l.spent[a].Cost + cost}
	}
}

// Observe books a job's event, if it is a response.
func (l *Ledger) Observe(j job.Job, e job.Event) {
	if metered, ok := e.Fact.(job.Metered); ok {
		call := j.Calls[len(j.Calls)-1]
		l.Add(call.OpenedAt, j.Request.Repository.ID, j.Request.Requester.ID, call.Model.Name, metered.Usage)
	}
}

// Spent is a day's total.
func (l *Ledger) Spent(at time.Time) Amount {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.spent[account{day: dayOf(at)}]
}

// exhausted names the limit that has been reached, if any. The words are
// posted, so they give no sum of money.
func (limit Amount) exhausted(spent Amount, whose, key string) string {
	switch {
	case limit.Tokens > 0 && spent.Tokens >= limit.Tokens:
		return fmt.Sprintf("%s limit is %d tokens (budget.%s_tokens)", whose, limit.Tokens, key)
	case limit.Cost > 0 && spent.Cost >= limit.Cost:
		return fmt.Sprintf("%s limit on cost is reached (budget.%s_cost)", whose, key)
	}
	return ""
}

func (l *Ledger) daily(r request.Request, at time.Time) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	day := dayOf(at)
	why := cmp.Or(
		l.Terms.Requester.exhausted(l.spent[account{day: day, requester: r.Requester.ID}], "the requester's daily", "requester_daily"),
		l.Terms.Repository.exhausted(l.spent[account{day: day, repository: r.Repository.ID}], "the repository's daily", "repository_daily"),
		l.Terms.Total.exhausted(l.spent[account{day: day}], "the bot's daily", "daily"))
	if why != "" {
		why += "; a new day begins at 00:00 UTC"
	}
	return why
}

// Admit returns the refusal of a request for which nothing is left, or nil.
func (l *Ledger) Admit(r request.Request, jobsLastHour int, now time.Time) *job.Ended {
	why := l.daily(r, now)
	if most := l.Terms.RequesterHourlyJobs; why == "" && most > 0 && jobsLastHour >= most {
		why = fmt.Sprintf("the requester's hourly limit is %s (budget.requester_hourly_jobs)", text.Count(most, "job"))
	}
	if why == "" {
		return nil
	}
	return &job.Ended{Reason: job.NoBudgetLeft, Note: why}
}

// Allow fails if a job may send no further request to a model, in a call that began at a time.
func (l *Ledger) Allow(j job.Job, model string, began time.Time) error {
	spent, limit := Amount{Tokens: j.Usage().Charge()}, Amount{j.Limits.Tokens, j.Limits.Cost}
	for _, call := range j.Calls {
		cost, _ := l.Terms.Cost(call.Model.Name, call.Usage)
		spent.Cost += cost
	}
	why := cmp.Or(limit.exhausted(spent, "the job's", "job"), l.daily(j.Request, began))
	if why == "" && j.Limits.Turns > 0 && j.Turns >= j.Limits.Turns {
		why = fmt.Sprintf("the job's limit is %s (budget.job_turns, or an agent's max_turns)", text.Count(j.Limits.Turns, "turn"))
	}
	// The start refuses such a model, but an older job may still have one.
	if _, priced := l.Terms.Cost(model, modelapi.Usage{}); why == "" && !priced && (limit.Cost > 0 || l.Terms.CountsMoney()) {
		why = "the job's model has no price, so a limit on cost cannot be kept (prices)"
	}
	if why == "" {
		return nil
	}
	return job.Refuse(job.OutOfBudget, "%s", why)
}

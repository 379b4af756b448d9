package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// A providerState says how many of a provider's jobs may start.
type providerState int

const (
	available providerState = iota // all of them
	probeDue                       // one, to find out whether its outage is over
	paused                         // none: a probe is under way, or the last one's backoff is not over
)

// outages returns the state of each provider. One is down if it has turned a
// job away, and has served no call that began since.
func (pl *planner) outages(jobs []job.Job, active map[job.ID]job.Move, now time.Time) map[modelapi.Provider]providerState {
	for i := range jobs {
		for _, call := range jobs[i].Calls {
			if provider := call.Model.Provider; call.Usage.Total() > 0 && call.OpenedAt.After(pl.served[provider]) {
				pl.served[provider] = call.OpenedAt
			}
		}
	}
	states := map[modelapi.Provider]providerState{}
	for i := range jobs {
		j := &jobs[i]
		provider := j.Main.Provider
		if !j.Outage || pl.served[provider].After(j.DeferredAt) {
			continue
		}
		states[provider] = max(states[provider], probeDue)
		if j.Waiting != nil && now.Before(j.Waiting.Until) {
			states[provider] = paused
		}
	}
	for i := range jobs {
		j := &jobs[i]
		if states[j.Main.Provider] == probeDue && active[j.ID] == job.Work && j.Turns == 0 {
			states[j.Main.Provider] = paused
		}
	}
	return states
}

// probe starts one job of each provider whose probe is due, and returns the jobs of the other providers.
// The job that has failed least goes first, so a request that always fails cannot hold the queue.
func (p *plan) probe(waiting []start, states map[modelapi.Provider]providerState, places Places) (others []start) {
	var candidates []start
	for _, s := range waiting {
		if states[s.job.Main.Provider] == probeDue {
			candidates = append(candidates, s)
		} else {
			others = append(others, s)
		}
	}
	slices.SortStableFunc(candidates, func(a, b start) int { return cmp.Compare(a.job.Setbacks, b.job.Setbacks) })
	for _, s := range candidates {
		provider := s.job.Main.Provider
		if states[provider] == probeDue {
			if fits := places.Vacancies(); fits != nil && fits(s.job) && places.Reserve(s.job) {
				p.starts, states[provider] = append(p.starts, s), paused
				continue
			}
		}
		p.wake = earlier(p.wake, s.step.Until)
	}
	for _, state := range states {
		p.unplaced = p.unplaced || state == probeDue
	}
	return others
}

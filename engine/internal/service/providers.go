package service

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// providerRefusals keeps what the journal does not hold of the providers' outages.
type providerRefusals struct {
	mu sync.Mutex
	// causes say why each provider last refused a request, until it serves one. A job forgets the cause while it tries again.
	causes map[modelapi.Provider]string
	// waiting are the jobs whose open call is waiting for a provider.
	waiting map[job.ID]refusal
}

type refusal struct {
	provider modelapi.Provider
	cause    string
}

func newProviderRefusals() *providerRefusals {
	return &providerRefusals{causes: map[modelapi.Provider]string{}, waiting: map[job.ID]refusal{}}
}

func (r *providerRefusals) callWaits(id job.ID, provider modelapi.Provider, cause string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.causes[provider], r.waiting[id] = cause, refusal{provider, cause}
}

func (r *providerRefusals) observe(j job.Job, e job.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch fact := e.Fact.(type) {
	case job.Deferred:
		if fact.Class == job.ProviderDown {
			r.causes[j.Main.Provider] = fact.Cause
		}
	case job.Metered:
		delete(r.causes, j.Calls[len(j.Calls)-1].Model.Provider)
		delete(r.waiting, j.ID)
	case job.CallClosed:
		delete(r.waiting, j.ID)
	}
}

// problems has one for each provider that a job is waiting for, in the queue or in a call.
func (r *providerRefusals) problems(open []job.Job) (all []Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, provider := range modelapi.Providers {
		var paused bool // the queue waits for it
		var inCalls []job.ID
		cause := r.causes[provider]
		for _, j := range open {
			if j.Outage && j.Main.Provider == provider {
				paused = true
				cause = cmp.Or(cause, j.Cause()) // after a restart, only the job knows it
			} else if r.waiting[j.ID].provider == provider {
				inCalls = append(inCalls, j.ID)
				cause = cmp.Or(cause, r.waiting[j.ID].cause)
			}
		}
		if !paused && inCalls == nil {
			continue
		}
		p := Problem{Kind: ProviderProblem, Summary: fmt.Sprintf("The model provider for %s is refusing requests.", provider), Detail: cause}
		p.Partial = !paused && r.causes[provider] == "" // it has served another job since
		p.blocks = func(j job.Job) bool { return !p.Partial && j.Main.Provider == provider }
		p.stalls = func(j job.Job) bool { return slices.Contains(inCalls, j.ID) }
		all = append(all, p)
	}
	return all
}

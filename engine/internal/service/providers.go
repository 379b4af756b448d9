package service

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// providerRefusals keeps why each provider last turned a call away, until it
// serves one. A job forgets the cause while it tries again.
type providerRefusals struct {
	mu     sync.Mutex
	causes map[modelapi.Provider]string
	// waiting are the jobs whose open call is waiting for a provider.
	waiting map[job.ID]modelapi.Provider
}

func newProviderRefusals() *providerRefusals {
	return &providerRefusals{causes: map[modelapi.Provider]string{}, waiting: map[job.ID]modelapi.Provider{}}
}

func (r *providerRefusals) callWaits(id job.ID, provider modelapi.Provider, cause string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.causes[provider], r.waiting[id] = cause, provider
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
	for _, provider := range slices.Sorted(maps.Keys(r.causes)) {
		uses := func(j job.Job) bool { return j.Main.Provider == provider }
		waits := func(j job.Job) bool { return (j.Outage && uses(j)) || r.waiting[j.ID] == provider }
		if slices.ContainsFunc(open, waits) {
			all = append(all, Problem{
				Kind: ProviderProblem, Summary: fmt.Sprintf("The provider of %s turns calls away.", provider),
				Detail: r.causes[provider], blocks: uses,
			})
		}
	}
	return all
}

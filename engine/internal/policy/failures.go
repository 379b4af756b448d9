package policy

import (
	"sync"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/policyhooks"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A Failure is a hook that gave no valid answer when it was last asked, about a job or a sample.
type Failure struct {
	Policy string
	Hook   abi.Hook
	Cause  string
}

// A hookKey names one hook of one build of a policy, with its settings.
type hookKey struct {
	variant
	settings string
	hook     abi.Hook
}

func keyOf(p job.Policy, hook abi.Hook) hookKey {
	return hookKey{variantOf(p), string(p.Settings), hook}
}

// failures holds the cause for each hook whose last call failed.
type failures struct {
	mu     sync.Mutex
	causes map[hookKey]string
}

func (f *failures) record(p job.Policy, hook abi.Hook, o policyhooks.Outcome) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if o.Err == nil {
		delete(f.causes, keyOf(p, hook))
	} else {
		f.causes[keyOf(p, hook)] = o.Failure()
	}
}

// Failures lists those of the current policies.
func (r *Registry) Failures() (all []Failure) {
	current := r.Current()
	r.failures.mu.Lock()
	defer r.failures.mu.Unlock()
	for _, p := range current {
		for _, hook := range p.Hooks {
			if cause, failed := r.failures.causes[keyOf(p, hook)]; failed {
				all = append(all, Failure{p.Name, hook, cause})
			}
		}
	}
	return all
}

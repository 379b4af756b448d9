package policy

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/policyhooks"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// admit asks every policy, also after one has blocked, so that the journal has each one's word.
func (r *Registry) admit(policies []job.Policy, hook abi.Hook, input json.RawMessage) job.Admission {
	a := job.Admission{Hook: hook, Input: input, Decisions: []job.Decision{}}
	for _, p := range policies {
		if slices.Contains(p.Hooks, hook) {
			a.Decisions = append(a.Decisions, Decide(p, hook, r.call(p, hook, input)))
		}
	}
	return a
}

// Decide is what the outcome of an admit hook counts as.
func Decide(p job.Policy, hook abi.Hook, o policyhooks.Outcome) job.Decision {
	d := job.Decision{Policy: p.Name, Digest: p.Digest, Settings: p.Settings, Answer: o.Admission(hook), Stderr: o.Stderr, Fuel: o.Fuel}
	if o.Err != nil {
		d.Failure = o.Failure()
	}
	return d
}

// AdmitRequest gives a job the current policies, and asks them about it.
func (r *Registry) AdmitRequest(spec job.Spec, approved []job.Model, usage abi.Usage) job.Accepted {
	spec.Policies = r.Current()
	input := abi.RequestInput{Common: common(abi.AdmitRequest, Describe(spec)), Usage: usage, Limits: limits(spec, approved)}
	admission := r.admit(spec.Policies, abi.AdmitRequest, encode(input))
	return job.Accepted{Spec: narrowed(spec, input.Limits, admission.Decisions), Admission: &admission}
}

// narrowed takes the tightest of each limit, and the first choice of a model.
// The host has refused any answer that would widen the offer.
func narrowed(spec job.Spec, offer abi.Limits, decisions []job.Decision) job.Spec {
	for _, d := range slices.Backward(decisions) {
		n, l := d.Answer.Narrow, &spec.Limits
		l.Runtime = min(l.Runtime, cmp.Or(time.Duration(n.MaxRuntimeMinutes)*time.Minute, l.Runtime))
		l.Tokens = min(l.Tokens, cmp.Or(n.JobTokens, l.Tokens))
		l.CleanReviews = max(l.CleanReviews, n.CleanReviews)
		if picked, ok := offer.Pick(n); ok && n.Model+n.Effort != "" {
			spec.Main.Name, spec.Main.Effort = picked.Model, picked.Effort
		}
	}
	return spec
}

// AdmitToolCall asks a job's policies about a tool call.
func (r *Registry) AdmitToolCall(j job.Job, call abi.ToolCall) job.Admission {
	return r.admit(j.Policies, abi.AdmitToolCall, encode(abi.ToolCallInput{Common: common(abi.AdmitToolCall, Describe(j.Spec)), ToolCall: call}))
}

// AdmitPublication asks a job's policies about its saved result.
func (r *Registry) AdmitPublication(j job.Job) job.Admission {
	return r.admit(j.Policies, abi.AdmitPublication, encode(abi.PublicationInput{Common: common(abi.AdmitPublication, Describe(j.Spec)), Result: result(j)}))
}

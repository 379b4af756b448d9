package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/policyhooks"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// ReloadPolicies has a running Serve or Once read the configuration's policies
// and their modules again, for new jobs. If that fails it keeps the old ones.
// Either is logged.
func (e *Engine) ReloadPolicies(ctx context.Context) {
	if err := e.reloadPolicies(ctx); err != nil {
		e.log.Error("the policies are not reloaded, and the old ones stay", "cause", err)
	}
}

func (e *Engine) reloadPolicies(ctx context.Context) error {
	r := e.running.Load()
	if r == nil {
		return errors.New("minion is still starting; signal again")
	}
	c, err := config.Load(e.config.File)
	if err == nil {
		err = r.policies.Load(ctx, c.Policies)
	}
	if err != nil {
		return err
	}
	if err := r.policies.TrySamples(); err != nil {
		e.log.Warn("policies", "detail", err)
	}
	e.log.Info("policies reloaded", "policies", r.policies.String())
	return nil
}

// Watch is Tail for people: the configuration's policies can reword or hide each line.
func (e *Engine) Watch(ctx context.Context, id string, show func(Line)) error {
	request, err := askAbout(ctx, e, control.Request, id, itself)
	if err != nil {
		return err
	}
	policies := policy.NewRegistry(policyhooks.UserCacheDir(), nil)
	defer policies.Close()
	if err := policies.Load(ctx, e.config.Policies); err != nil {
		e.log.Warn("the lines are shown without the policies", "cause", err)
	}
	return e.Tail(ctx, id, func(line Line) {
		if rendered, shown := policies.Event(request, line); shown {
			show(rendered)
		}
	})
}

// A Candidate is a policy to try on past admissions.
type Candidate struct {
	Policy *policyhooks.Policy
	// File is where the module is, which gives it a name as in the configuration.
	File string
	// Replaces names the policy whose decisions it is compared with; by default
	// the one of its own name. Where that was not asked, it is compared with the
	// verdict of those that were.
	Replaces string
	// Settings, if nil, are those that the replaced policy had.
	Settings json.RawMessage
}

// A Replay is what a Candidate would have done differently.
type Replay struct {
	Admissions int          `json:"admissions"`
	Changes    []Difference `json:"changes"`
}

// A Difference is one admission that would have had another action or other limits.
type Difference struct {
	Job     string        `json:"job"`
	Hook    abi.Hook      `json:"hook"`
	Subject string        `json:"subject"` // may be a model's text
	Before  abi.Admission `json:"before"`
	After   abi.Admission `json:"after"`
	Failure string        `json:"failure,omitempty"`
}

// Replay puts the journalled admissions of the last limit jobs, or of all for
// 0, to a candidate, each with the document of its time. It changes nothing.
func (e *Engine) Replay(ctx context.Context, c Candidate, limit int) (Replay, error) {
	replay := Replay{Changes: []Difference{}}
	jobs, err := e.Jobs(ctx, limit)
	if err != nil {
		return replay, err
	}
	named := c.Replaces == ""
	for _, listed := range slices.Backward(jobs) {
		j, err := e.Job(ctx, listed.ID)
		if err != nil {
			return replay, err
		}
		for _, admission := range j.Admissions {
			before, replaced := c.predecessor(admission)
			named = named || replaced
			if !replaced && !c.Policy.Answers(admission.Hook) {
				continue // it would have had no say
			}
			replay.Admissions++
			if after := c.decide(admission, before); after.Answer.Action != before.Answer.Action || after.Answer.Narrow != before.Answer.Narrow {
				replay.Changes = append(replay.Changes, Difference{j.ID, admission.Hook, subject(j, admission), before.Answer, after.Answer, after.Failure})
			}
		}
	}
	if !named {
		return replay, setup(fmt.Errorf("no policy called %q has decided anything in these jobs; `minion jobs show` gives the names", c.Replaces))
	}
	return replay, nil
}

// predecessor returns the decision to compare with, and whether it is one that the candidate replaces.
func (c Candidate) predecessor(a job.Admission) (job.Decision, bool) {
	name := c.Replaces
	if file, err := filepath.Abs(c.File); name == "" && err == nil {
		name = config.PolicyName(file)
	}
	if at := slices.IndexFunc(a.Decisions, func(d job.Decision) bool { return d.Policy == name }); at >= 0 {
		return a.Decisions[at], true
	}
	return a.Verdict(), false
}

func (c Candidate) decide(a job.Admission, before job.Decision) job.Decision {
	if !c.Policy.Answers(a.Hook) {
		return job.Decision{Answer: abi.Admission{Action: abi.Allow}}
	}
	settings := c.Settings
	if _, replaced := c.predecessor(a); settings == nil && replaced {
		settings = before.Settings
	}
	document, err := policyhooks.WithSettings(a.Input, settings)
	outcome := policyhooks.Outcome{Err: err}
	if err == nil {
		outcome = c.Policy.Call(a.Hook, document)
	}
	return policy.Decide(job.Policy{}, a.Hook, outcome)
}

func subject(j JobDetail, a job.Admission) string {
	var input abi.ToolCallInput
	if json.Unmarshal(a.Input, &input) == nil && a.Hook == abi.AdmitToolCall {
		return input.ToolCall.Tool + " " + input.ToolCall.Command + input.ToolCall.Code
	}
	return fmt.Sprintf("%s of %s#%d for %s", j.Command, j.Repository, j.Thread, j.Requester)
}

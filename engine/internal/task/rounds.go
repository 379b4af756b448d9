package task

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A Bench is all that a task can do.
type Bench interface {
	// Ask makes one paid call and returns the answer unchecked.
	Ask(ctx context.Context, q Question) ([]byte, error)
	// Collect returns how the main model has changed the checkout, unvalidated.
	Collect(ctx context.Context, terms job.FixTerms) ([]job.File, error)
	Check(ctx context.Context, candidate *job.Patch, check job.Check) (job.CheckResult, error)
	// Report returns the files that an audit has written, unvalidated.
	Report(ctx context.Context) (job.Report, error)
	// Validate runs a skill's validators on a report.
	Validate(ctx context.Context, skill job.Skill, report job.Report) error
	// Secretless fails if a text holds a token or key.
	Secretless(ctx context.Context, text string) error
	// Guidance is the operator's for a role, and may be empty.
	Guidance(role job.Role) string
	// Note adds a line to the job's private display.
	Note(kind, text string)
}

// A Question is one call.
type Question struct {
	Role   job.Role
	Prompt string
	Schema json.RawMessage
	// Resume goes on with the role's last conversation.
	Resume bool
	// Candidate, if not nil, is what the model finds in the checkout.
	Candidate *job.Patch
}

// A run is one job's work.
type run struct {
	job.Job
	change *source.Change
	bench  Bench
	action action
	// What the pull request changes. diff is empty if it is too large.
	files []source.ChangedFile
	diff  string

	result      job.Result
	answer      string // the latest proposal, without its private part
	refutations []string
	feedback    []string // why the latest proposal was turned down
	critiques   []string // the critic's findings that have yet to be verified
	verdicts    []abi.Verdict
}

// Run carries out a job's action: the main model proposes, the checks and the
// critic object, and so on until the stopping rule says that it is enough.
func Run(ctx context.Context, j job.Job, change *source.Change, bench Bench) (_ job.Result, err error) {
	r := &run{Job: j, change: change, bench: bench, action: actions[j.Action]}
	if r.files, err = change.Files(ctx); err != nil {
		return job.Result{}, err
	}
	if r.diff, _, err = change.Diff(ctx, j.Limits.DiffBytes); err != nil {
		return job.Result{}, err
	}
	if j.Action == request.SecurityAudit {
		if err := proveValidators(ctx, r); err != nil {
			return job.Result{}, err
		}
	}
	rule := stopping{maxRounds: j.Limits.MaxRounds, critic: j.Critic}
	for l := firstRound(); ; {
		var g grade
		switch l.next {
		case propose:
			g, err = r.propose(ctx, l.round)
			if rule.gate = 0; r.result.Patch != nil && j.Critic != nil {
				rule.gate = j.Limits.CleanReviews
			}
		case verification, fullReview:
			g, err = r.criticise(ctx, l)
		default:
			return r.finish(ctx, l)
		}
		if err != nil {
			return job.Result{}, err
		}
		l = rule.after(l, g)
	}
}

func (r *run) propose(ctx context.Context, round int) (_ grade, err error) {
	q := Question{Role: job.Main, Resume: round > 1, Prompt: r.revisionPrompt(round)}
	if round == 1 {
		if q.Prompt, err = r.fitted(r.mainPrompt); err != nil {
			return 0, err
		}
	}
	form := r.action.form()
	if r.Critic != nil {
		form = form.withRefutations()
	}
	q.Schema, r.feedback = form.source, nil
	answer, err := r.bench.Ask(ctx, q)
	if err != nil {
		return 0, err
	}
	fields, err := read[map[string]json.RawMessage](form, answer)
	if err != nil {
		return 0, err
	}
	var refutation string
	if _ = json.Unmarshal(fields[refutationsField], &refutation); round > 1 && strings.TrimSpace(refutation) != "" { // the first has nothing to refute
		r.refutations = append(r.refutations, text.Clip(refutation, job.MaxBodyBytes))
		r.bench.Note("refutation", refutation)
	}
	delete(fields, refutationsField)
	public, _ := json.MarshalIndent(fields, "", " ") // it has just been decoded
	r.answer = string(public)
	if r.result, err = r.action.read(ctx, r, public); err != nil {
		return 0, err
	}
	if r.Critic != nil { // otherwise publishing finds it, and the result is kept
		if err := r.bench.Secretless(ctx, refutation+r.result.Written()); err != nil {
			return 0, err
		}
	}
	return r.check(ctx)
}

// check runs every check, so that one revision can mend them all.
func (r *run) check(ctx context.Context) (g grade, err error) {
	if r.result.Patch == nil {
		return approved, nil
	}
	for _, check := range r.Fix.Checks {
		r.bench.Note("check", "check "+check.ID+": "+strings.Join(check.Command, " "))
		outcome, err := r.bench.Check(ctx, r.result.Patch, check)
		if err != nil {
			return 0, err
		}
		if r.result.Checks = append(r.result.Checks, outcome); outcome.Failure == "" {
			r.bench.Note("check_passed", "check "+check.ID+" passed")
			continue
		}
		r.bench.Note("check_failed", fmt.Sprintf("check %s failed: %s\n%s", check.ID, outcome.Failure, outcome.Output))
		g, r.feedback = blocked, append(r.feedback, fmt.Sprintf("The required check %s, %q in %s, failed: %s\n%s", check.ID, check.Command, check.Dir, outcome.Failure, outcome.Output))
	}
	return g, nil
}

func (r *run) finish(ctx context.Context, l loop) (job.Result, error) {
	result := r.result
	switch l.next {
	case checksUnmet:
		var outcomes []string
		for _, c := range result.Checks {
			outcomes = append(outcomes, fmt.Sprintf("`%s` %s", c.ID, map[bool]string{true: "passed", false: "failed"}[c.Failure == ""]))
		}
		return job.Result{}, job.Refuse(job.ChecksFailed, "after %s, %s", text.Count(l.round, "round"), strings.Join(outcomes, ", "))
	case gateUnmet:
		return job.Result{}, job.Refuse(job.NotClean, "the critic still had a blocker after %s", text.Count(l.round, "round"))
	case capped:
		left := "only findings that do not block"
		if l.open == blocked || r.verdicts[len(r.verdicts)-1].Blockers > 0 {
			left = "a blocker"
		}
		result.Caveats = append(result.Caveats, fmt.Sprintf("The critic had not accepted this after %s, the most that it gets, and still reported %s.", text.Count(l.round, "round"), left))
	}
	if err := r.keepPrivate(ctx); err != nil {
		return job.Result{}, err
	}
	result.Commit, result.Verdicts, result.Caveats = r.change.Head, r.verdicts, append([]string{}, result.Caveats...)
	if result.Patch == nil {
		result.Changes = changes(r.files)
	}
	return result, nil
}

package task

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/schema"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A Bench is all that a task can do.
type Bench interface {
	// Ask makes one paid call and returns the answer unchecked.
	Ask(ctx context.Context, q Question) ([]byte, error)
	// Advance makes the checkout anew, at a patch's commit.
	Advance(ctx context.Context, patch *job.Patch) error
	// Save journals a finished task.
	Save(task job.Delivered) error
	// Collect returns how the main model has changed the checkout, unvalidated.
	Collect(ctx context.Context, terms job.FixTerms) (job.Edits, error)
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

// A Brief is what has been looked up for a job since it was accepted.
type Brief struct {
	// Reviewed is the last review of the same pull request, or nil.
	Reviewed *job.Result
	Evidence job.Evidence
	// Origin is the review thread in which the command was given, or nil.
	Origin *job.ReviewThread
}

// A run is one series of rounds: a job's work, or one stage of a delivery.
type run struct {
	job.Job
	Brief
	change *source.Change
	bench  Bench
	action action
	output *schema.Schema // the agent's, or nil
	// What the pull request changes.
	files     []source.ChangedFile
	diff      string
	diffFits  bool     // otherwise diff is empty
	generated []string // the files that diff leaves out because a program writes them
	since     *string  // the diff since the last review, if that is to be had
	// below is what earlier stages have committed, and stage counts them.
	below   *job.Patch
	stage   int
	ignored []string // the files that those stages wrote and Git ignores

	round         int
	spoke         bool // the main model has a conversation to resume
	toldOfIgnored bool
	result        job.Result
	answer        string       // the latest proposal, without its private part
	message       string       // its commit message, as the model wrote it
	unusable      *job.Fault   // why the latest proposal could not be used, or nil
	failed        []job.Result // the proposals that have failed a check
	fallback      *job.Result  // the latest proposal that could be published, should the rest fail
	refutations   []string
	feedback      []string // why the latest proposal was turned down
	critiques     []string // the critic's findings that have yet to be verified
	verdicts      []abi.Verdict
}

func prepare(ctx context.Context, j job.Job, brief Brief, change *source.Change, bench Bench) (r *run, err error) {
	r = &run{Job: j, Brief: brief, change: change, bench: bench, action: actions[j.Action]}
	if j.Agent != nil && len(j.Agent.Output) > 0 {
		if r.output, err = schema.Frozen(j.Agent.Output); err != nil {
			return nil, err
		}
	}
	if r.files, err = change.Files(ctx); err != nil {
		return nil, err
	}
	var ignored []string
	for _, f := range r.files {
		if isIgnored(j.Review, f.Path) {
			ignored = append(ignored, f.Path)
		}
	}
	if j.Action == request.Review && !j.IsSequel() && len(ignored) == len(r.files) {
		return nil, nothingToReview(len(ignored))
	}
	if r.generated, err = change.Generated(ctx, r.files); err != nil {
		return nil, err
	}
	omitted := slices.Concat(ignored, r.generated)
	if last := brief.Reviewed; last != nil {
		if since, ok := change.Since(ctx, last.Base, last.Commit, j.Limits.DiffBytes, omitted); ok {
			r.since = &since
			return r, nil
		}
	}
	r.diff, r.diffFits, err = change.Diff(ctx, j.Limits.DiffBytes, omitted...)
	return r, err
}

func nothingToReview(ignored int) error {
	if ignored > 0 {
		return job.Refuse(job.NothingToReview, "every changed file is in this repository's `ignore_paths`")
	}
	return job.Refuse(job.NothingToReview, "no file has changed")
}

// FirstPrompt is what Run would ask first. It uses only the bench's Guidance.
func FirstPrompt(ctx context.Context, j job.Job, change *source.Change, bench Bench) (string, error) {
	r, err := prepare(ctx, j, Brief{}, change, bench)
	if err != nil {
		return "", err
	}
	return r.fitted(r.mainPrompt)
}

// Run carries out a job's action.
func Run(ctx context.Context, j job.Job, brief Brief, change *source.Change, bench Bench) (job.Result, error) {
	r, err := prepare(ctx, j, brief, change, bench)
	if err == nil && j.Action == request.SecurityAudit {
		err = proveValidators(ctx, r)
	}
	switch {
	case err != nil:
		return job.Result{}, err
	case j.IsSequel():
		return r.followUp(ctx)
	case j.Delivery != nil:
		return r.deliver(ctx)
	}
	return r.rounds(ctx)
}

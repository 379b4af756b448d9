package task

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A delivery has a stage for each task, and a final one for the whole branch.
// Each stage is a fix of its own: fresh conversations, the checks, and the critic's gate.

func (r *run) isFinalStage() bool { return r.Delivery != nil && r.stage == len(r.Delivery.Tasks) }

func (r *run) deliver(ctx context.Context) (job.Result, error) {
	result, err := r.stages(ctx)
	if len(result.Patch.Net()) == 0 { // as for a fix, there is then only the explanation
		result.Patch, result.Text = nil, cmp.Or(result.Text, r.answer)
	}
	ignored := slices.Compact(slices.Sorted(slices.Values(append(r.ignored, result.Ignored...))))
	result.Ignored = slices.DeleteFunc(ignored, func(name string) bool { // a later task may have committed it
		return slices.ContainsFunc(result.Changes, func(c abi.Change) bool { return c.Path == name })
	})
	if n := len(r.Delivery.Done); n > 0 {
		result.Caveats = append(result.Caveats, fmt.Sprintf("An earlier job had finished %s, which this one kept. To have a task done anew, reword it.", text.Count(n, "task")))
	}
	return result, err
}

func (r *run) stages(ctx context.Context) (result job.Result, err error) {
	var summaries []string
	for _, done := range r.Delivered {
		if err := r.validate(r.below, done.Patch.Files); err != nil { // the terms may be stricter now
			return job.Result{}, err
		}
		r.below, r.stage, summaries = r.below.Then(done.Patch), r.stage+1, append(summaries, done.Text)
		result = job.Result{Commit: r.change.Head, Text: done.Text, Findings: []job.Finding{}, Checks: done.Checks, Verdicts: done.Verdicts}
	}
	for ; !r.isFinalStage(); r.stage++ {
		r.bench.Note("task", fmt.Sprintf("task %d of %d: %s", r.stage+1, len(r.Delivery.Tasks), r.Delivery.Tasks[r.stage].Text))
		if result, err = r.runStage(ctx); err != nil {
			return job.Result{}, err
		}
		done := job.Delivered{Patch: result.Patch.Commits()[r.stage], Text: text.Clip(result.Text, maxRemark), Checks: result.Checks, Verdicts: result.Verdicts}
		if err := r.bench.Save(done); err != nil {
			return job.Result{}, err
		}
		r.below, summaries = result.Patch, append(summaries, done.Text)
		r.ignored = append(r.ignored, result.Ignored...)
	}
	if r.Delivery.Since == "" {
		err = r.stageCandidate(ctx, &result, r.below)
		return result, err
	}
	r.bench.Note("task", "the final review of the whole branch")
	r.result, r.answer = job.Result{Findings: []job.Finding{}, Output: result.Output, Retrospective: result.Retrospective}, strings.Join(summaries, "\n\n")
	if err := r.stageCandidate(ctx, &r.result, r.below); err != nil {
		return job.Result{}, err
	}
	return r.runStage(ctx)
}

// runStage works on a copy, so that no stage knows of another's discussion.
func (r *run) runStage(ctx context.Context) (job.Result, error) {
	if r.below != nil {
		if err := r.bench.Advance(ctx, r.below); err != nil {
			return job.Result{}, err
		}
	}
	stage := *r
	return stage.rounds(ctx)
}

// withTick puts the ticked list in a task's commit, in place of whatever the model has made of that file.
func (r *run) withTick(files []job.File) []job.File {
	if r.Delivery == nil || r.isFinalStage() || r.Delivery.Tasks[r.stage].Tick == nil {
		return files
	}
	tick := *r.Delivery.Tasks[r.stage].Tick
	return append(slices.DeleteFunc(files, func(f job.File) bool { return bytes.Equal(f.Path, tick.Path) }), tick)
}

// ask ends the job with the model's question.
func (r *run) ask(ctx context.Context, question string) error {
	fault := job.Refuse(job.NeedsAnswer, "%s", text.Line(question, maxRemark))
	if r.result = (job.Result{Text: question}); r.Local == nil && (r.Asks(abi.AdmitPublication) || r.keepPrivate(ctx) != nil) { // no policy sees a fixed reply
		fault.Note = "the bot's operator can read it"
	}
	return fault
}

// stageTerms says which part of a delivery a prompt is about.
func (r *run) stageTerms(p *prompt, role job.Role) {
	switch {
	case r.Delivery == nil:
	case r.isFinalStage() && role == job.Main:
		p.say("# This stage\n\nEvery task is committed, and the whole branch, `git diff %s HEAD`, has been examined. Repair only what was found.", r.Delivery.Since)
	case r.isFinalStage():
		p.say("# This stage\n\nEvery task is committed. Review the whole branch, `git diff %s HEAD`, against all that was asked for.", r.Delivery.Since)
	default:
		p.say("# This stage\n\nThis is task %d of %d. Only it is at issue: those before it are committed, and those after it come later.", r.stage+1, len(r.Delivery.Tasks))
		if task := r.Delivery.Tasks[r.stage]; task.Tick != nil {
			p.say("The list is %q. The task's box is ticked for the model, and any other edit of that file is dropped.", task.Tick.Path)
		}
		p.quote("task", r.Delivery.Tasks[r.stage].Text)
	}
}

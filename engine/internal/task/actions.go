// Package task holds the actions: what the models are asked, and what is made of
// their answers. A task returns a result. It cannot reach GitHub.
package task

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// An action is what differs between the kinds of job.
type action struct {
	// aim is the task in a sentence, of a thread and a repository.
	aim string
	// use tells the model what becomes of its answer.
	use  string
	form func() form
	read func(ctx context.Context, r *run, answer []byte) (job.Result, error)
}

var proseForm = sync.OnceValue(func() form { return builtinForm("prose") })

var actions = map[request.Action]action{
	request.Review: {
		"Review %s of %s.", "It is posted as a comment review, in which findings on lines of the diff become line comments.",
		reviewForm, reviewResult,
	},
	request.Reply: {"Answer the request on %s of %s, as described below.", "It is posted as a comment.", proseForm, proseResult},
	request.Fix: {
		"Resolve %s of %s by editing the checkout.",
		"It is posted beside a link to your change, which is whatever you leave in the checkout. If you change nothing, it must say why.",
		proseForm, fixResult,
	},
	request.Address: {
		"Deal with the review threads, the failed checks and the requester's notes on %s of %s by editing the checkout.",
		"It is posted beside a link to your change, which is whatever you leave in the checkout. If you change nothing, it must say why.",
		proseForm, fixResult,
	},
	request.Deliver: {
		"Deliver the task list of %s of %s by editing the checkout.",
		"Keep it to two sentences. Your change is whatever you leave in the checkout, and becomes one commit.",
		proseForm, fixResult,
	},
	request.SecurityAudit: {
		"For %s of %s, audit the security of the whole checkout, as your skills describe.", "Keep it to a sentence: only the report counts.",
		proseForm, auditResult,
	},
}

func proseResult(_ context.Context, _ *run, answer []byte) (job.Result, error) {
	prose, err := read[struct{ Answer string }](proseForm(), answer)
	result := job.Result{Text: strings.TrimSpace(prose.Answer), Findings: []job.Finding{}}
	if err == nil && result.Text == "" {
		err = job.Fail(job.BadAnswer, "the answer is empty")
	}
	return result, err
}

const maxShownDiff = 256 << 10

// fixResult freezes what the model has left in the checkout.
func fixResult(ctx context.Context, r *run, answer []byte) (job.Result, error) {
	result, unusable := proseResult(ctx, r, answer)
	files, err := r.bench.Collect(ctx, *r.Fix)
	if err != nil {
		return result, err
	}
	if files = r.withTick(files); len(files) == 0 && unusable != nil {
		return result, unusable
	}
	if len(result.Text) > job.MaxBodyBytes/2 && len(files) > 0 { // the change is what was asked for
		result.Text, result.Caveats = "", []string{"The model's description of the change was too long to post."}
	}
	if len(files) == 0 && (r.Delivery == nil || r.isFinalStage()) { // a task that needs no change still gets its commit
		err = r.stageCandidate(ctx, &result, r.below)
		return result, err
	}
	patch := r.below.Then(job.Patch{Author: r.Fix.Author, At: r.AcceptedAt, Files: files, Message: r.message()})
	if err := r.validate(r.below, files); err != nil {
		return job.Result{}, err
	}
	if err := r.stageCandidate(ctx, &result, patch); err != nil {
		return job.Result{}, err
	}
	r.bench.Note("candidate", fmt.Sprintf("candidate %.12s changes %s", patch.Commit, text.Count(len(files), "file")))
	r.bench.Note("edit", result.Diff)
	return result, nil
}

// maxBranchBytes bounds all the commits of a delivery together.
const maxBranchBytes = 16 << 20

func (r *run) validate(below *job.Patch, files []job.File) error {
	if below == nil {
		return r.change.Validate(files, *r.Fix)
	}
	total := 0
	for _, commit := range below.Then(job.Patch{Files: files}).Commits() {
		for _, f := range commit.Files {
			total += len(f.Data)
		}
	}
	if total > max(maxBranchBytes, r.Fix.MaxBytes) {
		return job.Refuse(job.BadChange, "its commits together have over %d MiB", maxBranchBytes>>20)
	}
	return r.change.After(below).Validate(files, *r.Fix)
}

// message holds no text of the model's or of GitHub's, and nothing that GitHub would act on.
func (r *run) message() string {
	subject, number := "Propose a change", r.Request.Thread.Number
	switch {
	case r.isFinalStage():
		subject = "Repair what the final review found"
	case r.Delivery != nil && r.Local != nil: // the list is the user's own
		subject = text.Line(r.Delivery.Tasks[r.stage].Text, 72)
	case r.Delivery != nil:
		subject = fmt.Sprintf("Deliver task %d of issue %d", r.stage+1, number)
	case r.Local != nil:
	case r.Action == request.Address:
		subject = fmt.Sprint("Address the review of pull request ", number)
	default:
		subject += fmt.Sprint(" for issue ", number)
	}
	return fmt.Sprintf("%s\n\nMinion-Request: %s\n", subject, r.Request.Key())
}

// stageCandidate makes the commit of a patch, which may be nil, and describes it in a result.
func (r *run) stageCandidate(ctx context.Context, result *job.Result, patch *job.Patch) error {
	if result.Patch, result.Changes = patch, []abi.Change{}; patch == nil {
		return nil
	}
	staged, err := r.change.Stage(ctx, *patch)
	if err != nil {
		return err
	}
	defer staged.Close()
	patch.Commit = staged.Commit
	result.Diff, _ = staged.Diff(ctx, maxShownDiff) // it is only for show, and the change has been paid for
	for _, f := range patch.Net() {
		status := "modified"
		if f.Mode == "" {
			status = "deleted"
		} else if f.OldMode == "" {
			status = "added"
		}
		result.Changes = append(result.Changes, abi.Change{Path: string(f.Path), OldPath: string(f.Path), Status: status, Bytes: int64(len(f.Data))})
	}
	return nil
}

// Package task holds the actions: what the models are asked, and what is made of
// their answers. A task returns a result. It cannot reach GitHub.
package task

import (
	"cmp"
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
	request.Reply: {"Answer the request on %s of %s, as your skills describe.", "It is posted as a comment.", proseForm, proseResult},
	request.Fix: {
		"Resolve %s of %s by editing the checkout.",
		"It is posted beside a link to your change, which is whatever you leave in the checkout. If you change nothing, it must say why.",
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
	if err != nil || len(files) == 0 {
		return result, cmp.Or(err, unusable)
	}
	if err := r.change.Validate(files, *r.Fix); err != nil {
		return job.Result{}, err
	}
	// The message holds no model text, and nothing that GitHub would act on.
	result.Patch = &job.Patch{
		Author: r.Fix.Author, At: r.AcceptedAt, Files: files,
		Message: fmt.Sprintf("Propose a change for issue %d\n\nMinion-Request: %s\n", r.Request.Thread.Number, r.Request.Key()),
	}
	staged, err := r.change.Stage(ctx, *result.Patch)
	if err != nil {
		return job.Result{}, err
	}
	defer staged.Close()
	result.Patch.Commit = staged.Commit
	result.Diff, _ = staged.Diff(ctx, maxShownDiff) // it is only for show, and the change has been paid for
	for _, f := range files {
		status := "modified"
		if f.Mode == "" {
			status = "deleted"
		} else if f.OldMode == "" {
			status = "added"
		}
		result.Changes = append(result.Changes, abi.Change{Path: string(f.Path), OldPath: string(f.Path), Status: status, Bytes: int64(len(f.Data))})
	}
	if len(result.Text) > job.MaxBodyBytes/2 { // the change is what was asked for
		result.Text, result.Caveats = "", []string{"The model's description of the change was too long to post."}
	}
	r.bench.Note("candidate", fmt.Sprintf("candidate %.12s changes %s", staged.Commit, text.Count(len(files), "file")))
	return result, nil
}

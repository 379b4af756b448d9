// Package task holds the actions: what the models are asked, and what is made of
// their answers. A task returns a result. It cannot reach GitHub.
package task

import (
	"context"
	"strings"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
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

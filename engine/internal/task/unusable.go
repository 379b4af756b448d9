package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

// maxCorrections is how often an unusable answer goes back to a model that has no round left for it.
const maxCorrections = 2

// correctable returns the fault of an answer or a change that the model could put right, or else nil.
// A secret in an answer is no such fault: to send that back would confirm the secret.
func correctable(err error) *job.Fault {
	fault, ok := errors.AsType[*job.Fault](err)
	reasons := []job.Reason{job.BadAnswer, job.BadVerdict, job.BadChange, job.BadReport, job.PrivateInAnswer}
	if !ok || fault.Unverified || !slices.Contains(reasons, fault.Reason) {
		return nil
	}
	return fault
}

// explain tells a model why its answer was not used.
func explain(fault *job.Fault) string {
	subject := "Your answer"
	if fault.Reason == job.BadChange {
		subject = "Your change"
	}
	return fmt.Sprintf("%s cannot be used: %s\n%s", subject, text.Clip(fault.Error(), 4*maxRemark), fault.Excerpt)
}

// sendBack has the main model correct an unusable proposal in the next round. The same fault twice running ends the job.
func (r *run) sendBack(fault *job.Fault) (grade, error) {
	if r.unusable != nil && explain(r.unusable) == explain(fault) {
		return 0, fault
	}
	r.unusable, r.feedback = fault, []string{explain(fault)}
	r.bench.Note("notice", explain(fault))
	return blocked, nil
}

// askUntilUsable makes a call outside the main model's rounds. An answer that use finds
// unusable goes back to the same conversation, unless it has the same fault as the last.
func (r *run) askUntilUsable(ctx context.Context, q Question, use func(answer []byte) error) error {
	for attempt, last := 1, ""; ; attempt++ {
		answer, err := r.bench.Ask(ctx, q)
		if err == nil {
			err = use(answer)
		}
		fault := correctable(err)
		if fault == nil || attempt > maxCorrections || explain(fault) == last {
			return err
		}
		last = explain(fault)
		r.bench.Note("notice", last)
		var p prompt
		p.say("This is attempt %d. Give your whole answer again, in the given schema.", attempt+1)
		p.quote("feedback", last)
		q.Prompt, q.Resume = p.String(), true
	}
}

package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/text"
)

// rounds has the main model propose, the checks and the critic object, and so
// on until the stopping rule says that it is enough.
func (r *run) rounds(ctx context.Context) (job.Result, error) {
	result, err := r.playRounds(ctx)
	if err != nil && r.fallback != nil && spoilsOnlyARevision(err) && ctx.Err() == nil {
		r.bench.Note("notice", "the revision is given up: "+err.Error())
		return *r.fallback, nil
	}
	return result, err
}

// spoilsOnlyARevision reports whether a fault leaves an earlier proposal as good as it was.
func spoilsOnlyARevision(err error) bool {
	fault, ok := errors.AsType[*job.Fault](err)
	reasons := []job.Reason{job.ChecksFailed, job.OutOfBudget, job.CallFailed, job.ModelRefused}
	return correctable(err) != nil || (ok && !fault.Unverified && slices.Contains(reasons, fault.Reason))
}

func (r *run) playRounds(ctx context.Context) (_ job.Result, err error) {
	rule := stopping{maxRounds: r.Limits.MaxRounds, critic: r.Critic}
	for l := firstRound(); ; {
		var g grade
		switch l.next {
		case propose:
			r.round = l.round
			g, err = r.propose(ctx)
			rule.gate = 0
			if r.hasCandidate() && r.Critic != nil {
				rule.gate = r.Limits.CleanReviews
			}
			if r.unusable != nil && l.round == rule.maxRounds { // it gets a spare round
				rule.maxRounds = min(l.round+1, r.Limits.MaxRounds+maxCorrections)
			}
		case verification, fullReview:
			if g, err = r.criticise(ctx, l); err == nil {
				r.keepFallback(rule, l, g)
			}
		default:
			return r.finish(l)
		}
		if err != nil {
			return job.Result{}, err
		}
		l = rule.after(l, g)
	}
}

// keepFallback notes whether the proposal that the critic has just graded could be published if no round followed.
func (r *run) keepFallback(rule stopping, l loop, g grade) {
	rule.maxRounds = l.round
	switch {
	case r.Action == request.SecurityAudit: // a revision overwrites the report
	case rule.gate == 0, rule.after(l, g).next == capped:
		caveat := fmt.Sprintf("This is the work of round %d, since the rest could not be completed. The critic had reported %s.", l.round, r.leftOpen(l))
		r.fallback = new(r.complete(caveat))
	case g == blocked: // that may be true of an earlier proposal too
		r.fallback = nil
	}
}

func (r *run) finish(l loop) (job.Result, error) {
	rounds := text.Count(l.round, "round")
	switch {
	case l.next == checksUnmet && r.unusable != nil:
		return job.Result{}, r.unusable
	case l.next == checksUnmet:
		return job.Result{}, checksFailed("after "+rounds+",", r.result.Checks)
	case l.next == gateUnmet:
		return job.Result{}, job.Refuse(job.NotClean, "the critic still had a blocker after %s", rounds)
	case l.next == capped:
		return r.complete(fmt.Sprintf("The critic had not accepted this after %s, the most that it gets, and still reported %s.", rounds, r.leftOpen(l))), nil
	}
	return r.complete(), nil
}

// leftOpen says what the critic has against the latest proposal.
func (r *run) leftOpen(l loop) string {
	switch last := r.verdicts[len(r.verdicts)-1]; {
	case l.open == blocked, last.Blockers > 0:
		return "a blocker"
	case l.open == approved && last.Findings == 0:
		return "nothing so far"
	}
	return "only findings that do not block"
}

// complete returns the latest proposal as a job's result.
func (r *run) complete(caveats ...string) job.Result {
	result := r.result
	result.Commit, result.Verdicts = r.change.Head, slices.Clone(r.verdicts)
	result.Caveats = append(append([]string{}, result.Caveats...), caveats...)
	if result.Patch == nil {
		result.Changes = changes(r.files)
	}
	return result
}

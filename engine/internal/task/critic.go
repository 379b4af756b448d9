package task

import (
	"context"
	"fmt"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

var verdictForm = sync.OnceValue(func() form { return builtinForm("verdict") })

type verdict struct {
	Complete bool `json:"review_complete"`
	Approved bool
	Findings []struct {
		Blocking bool
		Text     string
	}
}

func readVerdict(answer []byte) (verdict, error) {
	v, err := read[verdict](verdictForm(), answer)
	switch {
	case err != nil:
		return v, job.Fail(job.BadVerdict, "%v", err)
	case !v.Complete:
		return v, job.Fail(job.BadVerdict, "the critic did not finish its review")
	case v.Approved != (len(v.Findings) == 0):
		return v, job.Fail(job.BadVerdict, "the critic's verdict contradicts its %s", text.Count(len(v.Findings), "finding"))
	}
	return v, nil
}

// criticise makes one call of the critic.
func (r *run) criticise(ctx context.Context, l loop) (g grade, err error) {
	q := Question{Role: job.CriticRole, Resume: l.next == verification, Schema: verdictForm().source, Candidate: r.result.Patch}
	if q.Resume {
		q.Prompt = r.verificationPrompt(l.round)
	} else if q.Prompt, err = r.fitted(r.criticPrompt); err != nil {
		return 0, err
	}
	var v verdict
	if err := r.askUntilUsable(ctx, q, func(answer []byte) (err error) {
		if err := r.bench.Secretless(ctx, string(answer)); err != nil {
			return err
		}
		v, err = readVerdict(answer)
		return err
	}); err != nil {
		return 0, err
	}
	if q.Resume {
		r.critiques = nil
	}
	summary := abi.Verdict{Round: l.round, Phase: string(l.next), Findings: len(v.Findings)}
	for _, f := range v.Findings {
		label := "Does not block: "
		if g = max(g, nits); f.Blocking {
			g, label = blocked, "Blocks: "
			summary.Blockers++
		}
		r.feedback, r.critiques = append(r.feedback, label+f.Text), append(r.critiques, label+f.Text)
		r.bench.Note("critique", label+f.Text)
	}
	r.verdicts = append(r.verdicts, summary)
	r.bench.Note("verdict", fmt.Sprintf("round %d, %s review: %s, %d blocking", l.round, l.next, text.Count(summary.Findings, "finding"), summary.Blockers))
	return g, nil
}

package control

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
)

// A Remark is one job's retrospective. Its JSON is public.
type Remark struct {
	Job string `json:"job"`
	// Agent is the job's, or else its command.
	Agent string    `json:"agent"`
	At    time.Time `json:"at"`
	// Seconds is the time that its calls took.
	Seconds float64 `json:"seconds"`
	Tokens  int64   `json:"total_tokens"`
	job.Retrospective
}

// maxFeedbackJobs bounds the jobs that are read whole.
const maxFeedbackJobs = 1000

func feedback(_ context.Context, d Desk, name string) (all []Remark, _ error) {
	var ids []job.ID
	err := d.Summaries(func(s journal.Summary) bool {
		if id, _ := job.ParseID(s.ID); name == "" || name == s.Agent || name == s.Command { // the store has written it
			ids = append(ids, id)
		}
		return len(ids) < maxFeedbackJobs
	})
	for _, id := range ids {
		j, _, readErr := d.History(id)
		if !errors.Is(readErr, journal.ErrForgotten) {
			err = errors.Join(err, readErr)
		}
		if j.Result == nil || j.Result.Retrospective == nil {
			continue
		}
		s := journal.Summarize(j)
		r := Remark{Job: s.ID, Agent: cmp.Or(s.Agent, s.Command), At: j.AcceptedAt, Tokens: s.TotalTokens, Retrospective: *j.Result.Retrospective}
		for _, call := range j.Calls {
			r.Seconds += call.ClosedAt.Sub(call.OpenedAt).Round(time.Millisecond).Seconds()
		}
		all = append(all, r)
	}
	return all, err
}

package task

import (
	"fmt"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

type threadOutcome struct {
	Number        float64
	Outcome, Note string
}

func (p *prompt) thread(t job.ReviewThread) {
	if t.Outdated {
		p.say("Its lines have changed since, and are numbered as they were.")
	}
	p.quote("thread", t.Place.String()+"\n\n"+t.Text)
}

// origin says where a command that stands in a line comment was given.
func (r *run) origin(p *prompt) {
	if r.Origin != nil {
		p.say("# Where the request was made\n\nIt is a line comment, so the notes are about these lines, and follow any comments below.")
		p.thread(*r.Origin)
	}
}

func (r *run) evidence(p *prompt) {
	for i, thread := range r.Evidence.Threads {
		p.say("# Review thread %d", i+1)
		p.thread(thread)
	}
	for i, check := range r.Evidence.Checks {
		p.say("# Failed check %d", i+1)
		p.quote("log", check.Name+"\n\n"+check.Log)
	}
}

// settleThreads gives every thread an outcome. Without a change, none was mended.
func (r *run) settleThreads(outcomes []threadOutcome) {
	for i, thread := range r.Evidence.Threads {
		addressed := job.Addressed{URL: thread.URL, Place: thread.Place, Outcome: "open"}
		if at := slices.IndexFunc(outcomes, func(o threadOutcome) bool { return o.Number == float64(i+1) }); at >= 0 {
			addressed.Note = text.Line(outcomes[at].Note, 400)
			if outcomes[at].Outcome != "mended" || r.result.Patch != nil {
				addressed.Outcome = outcomes[at].Outcome
			}
		}
		r.result.Threads = append(r.result.Threads, addressed)
	}
	for _, check := range r.Evidence.Checks {
		r.result.FailedChecks = append(r.result.FailedChecks, check.Name)
	}
	if n := r.Evidence.Omitted; n > 0 {
		r.result.Caveats = append(r.result.Caveats, fmt.Sprintf("There was no room for %d more of the threads and checks.", n))
	}
}

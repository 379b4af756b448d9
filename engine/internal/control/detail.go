package control

import (
	"cmp"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// A Detail is a job as `jobs show` gives it. Its JSON is public.
type Detail struct {
	journal.Summary
	// Forgotten says that the job's private records have been deleted, so that the rest is empty.
	Forgotten bool      `json:"forgotten,omitempty"`
	Title     string    `json:"title"`
	SourceURL string    `json:"source_url"`
	Commit    string    `json:"commit,omitempty"`
	Worker    string    `json:"worker,omitempty"`
	Deadline  time.Time `json:"deadline,omitzero"`
	// Cause says why the job waits, or why it ended without a result.
	Cause      string          `json:"cause,omitempty"`
	PostURL    string          `json:"post_url,omitempty"`
	Usage      modelapi.Usage  `json:"usage"`
	Calls      []Call          `json:"calls"`
	Result     *job.Result     `json:"result,omitempty"`
	Admissions []job.Admission `json:"admissions"`
	Timeline   []journal.Line  `json:"timeline"`
}

// A Call is one run of a CLI.
type Call struct {
	Role      job.Role          `json:"role"`
	Provider  modelapi.Provider `json:"provider"`
	Model     string            `json:"model"`
	Effort    string            `json:"effort"`
	StartedAt time.Time         `json:"started_at"`
	EndedAt   time.Time         `json:"ended_at,omitzero"`
	Unpaid    bool              `json:"unpaid"`
	Usage     modelapi.Usage    `json:"usage"`
}

func detail(j job.Job, events []job.Event) Detail {
	d := Detail{
		Summary: journal.Summarize(j), Title: j.Request.Thread.Title, SourceURL: j.Request.Source.URL, Commit: j.Request.Thread.Head,
		Cause: j.Cause(), Deadline: j.Deadline, Worker: j.Executor, PostURL: cmp.Or(j.Publication.URL, j.Reply.URL), Usage: j.Usage(), Calls: []Call{}, Admissions: []job.Admission{}, Result: j.Result,
	}
	for _, c := range j.Calls {
		d.Calls = append(d.Calls, Call{c.Role, c.Model.Provider, c.Model.Name, c.Model.Effort, c.OpenedAt, c.ClosedAt, c.Unpaid, c.Usage})
	}
	for _, e := range events {
		if accepted, ok := e.Fact.(job.Accepted); ok && accepted.Admission != nil {
			d.Admissions = append(d.Admissions, *accepted.Admission)
		} else if judged, ok := e.Fact.(job.Judged); ok {
			d.Admissions = append(d.Admissions, judged.Admission)
		}
		if _, noise := e.Fact.(job.Metered); !noise && !journal.IsRoutine(e.Fact) {
			d.Timeline = append(d.Timeline, journal.Line{At: e.At, Kind: e.Kind(), Text: e.Fact.String()})
		}
	}
	return d
}

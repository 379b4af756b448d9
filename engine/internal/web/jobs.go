package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/audit"
	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/service"
	"github.com/minion-appliance/minion/engine/internal/usage"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// maxLines is how much of a job's display its page has.
const maxLines = 300

type listPage struct {
	Jobs     []journal.Summary
	Older    string // the ID before which the next page starts, if there may be one
	Unlinked bool
	// Unchecked says that GitHub cannot confirm the reader's access, so some jobs are shown without their threads.
	Unchecked bool
}

func (v *visit) list(requester int64) (p listPage, err error) {
	before, _ := job.ParseID(v.query("before")) // anything else is the first page
	if p.Jobs, err = v.Journal.Page(before, requester, maxListed); len(p.Jobs) == maxListed {
		p.Older = p.Jobs[maxListed-1].ID
	}
	return p, err
}

func (v *visit) jobs() error {
	p, err := v.list(0)
	if err != nil {
		return err
	}
	return show(v, "jobs", "Jobs", p)
}

// A jobPage is what a job's requester may see of it. The rest is in Private.
type jobPage struct {
	journal.Summary
	Forgotten, Stoppable, Publishable, Unchecked                       bool
	Title, SourceURL, Commit, Phase, Explanation, Publication, PostURL string
	Models                                                             []job.Model
	Deadline                                                           time.Time
	Left                                                               time.Duration
	Turns, Attempts                                                    int
	Calls                                                              []callRow
	Totals                                                             usage.Figures
	Currency                                                           string
	Timeline                                                           []journal.Line
	Private                                                            *privatePart
}

type callRow struct {
	job.Call
	Number  int
	Figures usage.Figures
}

type privatePart struct {
	Cause, Worker, Notes string
	Commits              []commitRow
	Result               *job.Result
	Decisions            []decision
	Allowed              int // tool calls that passed without a word
	// The lines of the display, by what they are about.
	Activity, Critic, Checks []journal.Line
	Skipped                  int
	Reports                  []string
}

type decision struct {
	job.Decision
	Hook abi.Hook
	Tool string
}

func (v *visit) jobID() (job.ID, error) {
	id, err := job.ParseID(v.r.PathValue("id"))
	if err != nil {
		return 0, errNoJob
	}
	return id, nil
}

func (v *visit) job() error {
	id, err := v.jobID()
	if err != nil {
		return err
	}
	return live(v, "job", "Job "+id.String(), func() (jobPage, bool, error) { return v.readJob(id, true) })
}

func (v *visit) readJob(id job.ID, private bool) (p jobPage, last bool, err error) {
	j, events, err := v.Journal.History(id)
	if errors.Is(err, journal.ErrForgotten) {
		p.Summary, err = v.Journal.Summary(id)
		p.Forgotten = true
		return p, true, err
	} else if err != nil {
		return p, true, err
	}
	var problems []service.Problem
	if j.State() == job.Queued {
		problems = v.Problems(time.Now())
	}
	p = publicPart(j, v.Config.Budget.Prices, problems)
	for _, e := range events {
		if _, noise := e.Fact.(job.Metered); noise || journal.IsRoutine(e.Fact) {
			continue
		}
		line := journal.Line{At: e.At, Kind: e.Kind(), Text: e.Fact.String()}
		if _, plain := e.Fact.(job.CallOpened); !private && !plain {
			line.Text = strings.ReplaceAll(line.Kind, "_", " ")
		}
		p.Timeline = append(p.Timeline, line)
	}
	if p.Timeline = p.Timeline[max(0, len(p.Timeline)-maxLines):]; private {
		p.Private, err = v.privatePart(j, events, problems)
	}
	return p, j.Settled(), err
}

func publicPart(j job.Job, prices budget.Prices, problems []service.Problem) jobPage {
	p := jobPage{
		Summary: journal.Summarize(j), Stoppable: j.Outcome == nil && j.Stop == "", Title: j.Request.Thread.Title, SourceURL: j.Request.Source.URL,
		Commit: j.Request.Thread.Head, Phase: phase(j, problems), Publication: publication(j), PostURL: cmp.Or(j.Publication.URL, j.Reply.URL),
		Models: []job.Model{j.Main}, Turns: j.Turns, Attempts: j.Attempts, Currency: prices.Currency, Publishable: j.CanReissue(),
	}
	if j.Result == nil { // the deadline is for the work alone
		p.Deadline = j.Deadline
	}
	if j.Critic != nil {
		p.Models = append(p.Models, j.Critic.Model)
	}
	if j.Outcome != nil && j.Outcome.Reason.Reply() != "" {
		p.Explanation = j.Outcome.Reason.Reply()
		if j.Outcome.Reason == job.OutOfBudget || j.Outcome.Reason == job.NoBudgetLeft { // other notes are checked only when they are posted
			p.Explanation += " Cause: " + j.Outcome.Note + "."
		}
	} else if j.Outcome == nil && j.Hold == nil && !p.Deadline.IsZero() {
		p.Left = time.Until(j.Deadline)
	}
	for i, call := range j.Calls {
		p.Calls = append(p.Calls, callRow{call, i + 1, usage.Of(j.Calls[i:i+1], prices)})
	}
	p.Totals = usage.Of(j.Calls, prices)
	return p
}

func publication(j job.Job) string {
	states := map[job.WriteState]string{
		job.InDoubt: "sent, and not yet seen", job.Suspected: "rejected, and being looked for", job.Landed: "on GitHub", job.Abandoned: "given up",
	}
	var parts []string
	for i, w := range []job.Write{j.Push, j.Publication, j.Reply} {
		if w.State != job.Unsent && (!w.IssuedAt.IsZero() || w.State == job.Landed) {
			parts = append(parts, [...]string{"The branch", "The result", "The reply that says why it ended"}[i]+" is "+states[w.State]+".")
		}
	}
	return cmp.Or(strings.Join(parts, " "), "Nothing has been sent.")
}

func (v *visit) privatePart(j job.Job, events []job.Event, problems []service.Problem) (*privatePart, error) {
	p := &privatePart{Cause: j.Cause(), Worker: j.Executor, Result: j.Result, Notes: j.Request.Notes}
	if problem, blocked := blocker(j, problems); blocked {
		p.Cause = problem.Detail
	}
	if j.Result != nil {
		p.Commits = commitsOf(j.Result.Patch)
	}
	for _, e := range events {
		switch f := e.Fact.(type) {
		case job.Accepted:
			if f.Admission != nil {
				p.note(job.Judged{Admission: *f.Admission})
			}
		case job.Judged:
			p.note(f)
		}
	}
	for _, name := range audit.Files {
		if v.reportPath(j.ID, name) != "" {
			p.Reports = append(p.Reports, name)
		}
	}
	lines, skipped, err := v.Journal.LastLines(j.ID, 10*maxLines)
	for _, line := range lines {
		switch line.Kind {
		case "critique", "verdict", "refutation":
			p.Critic = append(p.Critic, line)
		case "check", "check_passed", "check_failed", "candidate":
			p.Checks = append(p.Checks, line)
		case "call_opened", "tool", "result", "edit", "say", "notice", "refused", "policy":
			p.Activity = append(p.Activity, line)
		}
	}
	p.Skipped = skipped + max(0, len(p.Activity)-maxLines)
	p.Activity = p.Activity[max(0, len(p.Activity)-maxLines):]
	return p, err
}

func (p *privatePart) note(f job.Judged) {
	for _, d := range f.Admission.Decisions {
		if f.Admission.Hook == abi.AdmitToolCall && d.Answer.Action == abi.Allow {
			p.Allowed++
		} else if len(p.Decisions) < maxLines {
			p.Decisions = append(p.Decisions, decision{d, f.Admission.Hook, f.Tool})
		}
	}
}

func (v *visit) jobLog() error {
	id, err := v.jobID()
	if err != nil {
		return err
	}
	lines, _, err := v.Journal.Lines(id, 0)
	if err != nil {
		return err
	}
	out := v.sendText()
	for _, line := range lines {
		fmt.Fprintf(out, "%s %s %s\n", line.At.Format(time.RFC3339), line.Kind, strings.ReplaceAll(text.Visible(line.Text), "\n", "\n    "))
	}
	return nil
}

// reportPath is "" if the job has no such file.
func (v *visit) reportPath(id job.ID, name string) string {
	if !slices.Contains(audit.Files, name) {
		return ""
	}
	found, _ := fs.Glob(os.DirFS(v.Config.ReportsDir()), id.String()+"-*/"+name) // the pattern is sound
	if len(found) == 0 {
		return ""
	}
	return filepath.Join(v.Config.ReportsDir(), found[0])
}

func (v *visit) reportFile() error {
	id, _ := v.jobID() // no job has the ID 0
	data, err := os.ReadFile(v.reportPath(id, v.r.PathValue("file")))
	if err != nil {
		return refuse(http.StatusNotFound, "The job has no such report.")
	}
	fmt.Fprint(v.sendText(), text.Visible(string(data)))
	return nil
}

func order(op control.Op[control.Order, journal.Summary]) func(*visit) error {
	return func(v *visit) error { return v.order(op, v.session.Name, "/admin/actions/") }
}

// order does not wait long for the outcome: the job's page shows it when it comes.
func (v *visit) order(op control.Op[control.Order, journal.Summary], by, back string) error {
	id, err := v.jobID()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(v.ctx, time.Second)
	defer cancel()
	switch _, err := op.At(ctx, v.desk, control.Order{Job: id, Person: job.Person{By: by}}); {
	case errors.Is(err, journal.ErrNoJob), errors.Is(err, journal.ErrBroken):
		return err
	case err != nil:
		return refuse(http.StatusConflict, "That cannot be done: %v.", err)
	}
	return v.redirect(back + id.String())
}

package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/engine/internal/usage"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// The things that can be asked.
var (
	// List returns at most the given number of jobs, or all for 0, newest first.
	List = Op[int, []journal.Summary]{"list", list}
	// Show returns one job.
	Show = Op[job.ID, Detail]{"show", show}
	// Tail returns a job's next lines. A service waits a while for some.
	Tail = Op[Position, Lines]{"tail", tail}
	// Stop stops a job, and waits a while to see it end.
	Stop = Op[Order, journal.Summary]{"stop", stop}
	// Approve ends a job's hold.
	Approve = Op[Order, journal.Summary]{"approve", approve}
	// Publish has a job that has ended post its saved result after all, and waits a while to see it end.
	Publish = Op[Order, journal.Summary]{"publish", publish}
	// Overlay returns what invitations and the dashboard have added to the configuration.
	Overlay = Op[struct{}, roster.Overlay]{"overlay", overlay}
	// Reset takes back the dashboard's edits. A service refuses it.
	Reset = Op[struct{}, struct{}]{"reset", reset}
	// Usage returns a report.
	Usage = Op[PricedQuery, usage.Report]{"usage", report}
	// Workers returns the service's, or nil if none runs.
	Workers = Op[struct{}, []pool.Status]{"workers", workers}
	// Request returns what a job was asked to do.
	Request = Op[job.ID, abi.Request]{"request", describe}
	// Whole returns all of a job's state.
	Whole = Op[job.ID, job.Job]{"whole", whole}
	// Feedback returns the latest retrospectives of an agent or a command, or of all for "".
	Feedback = Op[string, []Remark]{"feedback", feedback}
)

var ops = []interface{ register(*http.ServeMux, Desk) }{List, Show, Tail, Stop, Approve, Publish, Overlay, Reset, Usage, Workers, Request, Whole, Feedback}

// patience is longer than a sandbox and its broker take to end.
const patience = 25 * time.Second

func list(_ context.Context, d Desk, limit int) ([]journal.Summary, error) {
	jobs := []journal.Summary{}
	err := d.Summaries(func(s journal.Summary) bool {
		jobs = append(jobs, s)
		return len(jobs) != limit
	})
	return jobs, err
}

func show(_ context.Context, d Desk, id job.ID) (Detail, error) {
	j, events, err := d.History(id)
	if errors.Is(err, journal.ErrForgotten) {
		summary, err := d.Summary(id)
		return Detail{Summary: summary, Forgotten: true, Calls: []Call{}, Admissions: []job.Admission{}, Timeline: []journal.Line{}}, err
	}
	return detail(j, events), err
}

// A Position is a place in a job's display.
type Position struct {
	Job  job.ID
	Line int
}

// Lines is a part of a job's display.
type Lines struct {
	Lines []journal.Line
	Last  bool // no more will come
}

func tail(ctx context.Context, d Desk, at Position) (part Lines, err error) {
	d.await(ctx, func() bool {
		part.Lines, part.Last, err = d.Lines(at.Job, at.Line)
		return err != nil || part.Last || len(part.Lines) > 0
	})
	return part, err
}

// An Order is a job, and who wants something done to it.
type Order struct {
	Job job.ID
	job.Person
}

func stop(ctx context.Context, d Desk, o Order) (journal.Summary, error) {
	id := o.Job
	j, _, err := d.History(id)
	if err != nil {
		return journal.Summary{}, err
	}
	if j.Stop == "" {
		if err := d.Append(id, job.StopRequested{Person: o.Person}); err != nil {
			if j, _, _ = d.History(id); j.Outcome != nil {
				err = fmt.Errorf("job %s has ended already, as %s", id, j.State())
			}
			return journal.Summary{}, err
		}
	}
	// With no service, no sandbox runs: they die with it. Its next pass replies.
	if open, ok := d.Get(id); ok && !d.live() {
		if step := open.Next(time.Now()); step.Move == job.Record {
			if err := d.Append(id, step.Fact); err != nil {
				return journal.Summary{}, err
			}
		}
	}
	return d.awaitOutcome(ctx, id)
}

func (d Desk) awaitOutcome(ctx context.Context, id job.ID) (journal.Summary, error) {
	d.await(ctx, func() bool {
		open, ok := d.Get(id)
		return !ok || open.Outcome != nil
	})
	return d.Summary(id)
}

func publish(ctx context.Context, d Desk, o Order) (journal.Summary, error) {
	id := o.Job
	if err := d.Reissue(id, o.Person); errors.Is(err, job.ErrFenced) {
		j, _, err := d.History(id)
		return journal.Summary{}, cmp.Or(err, fmt.Errorf("job %s cannot be published: %w", id, j.WhyNotReissue()))
	} else if err != nil {
		return journal.Summary{}, err
	}
	return d.awaitOutcome(ctx, id)
}

func overlay(_ context.Context, d Desk, _ struct{}) (roster.Overlay, error) {
	return roster.Read(d.Store)
}

func reset(_ context.Context, d Desk, nothing struct{}) (struct{}, error) {
	if d.live() {
		return nothing, errors.New("the service is running; stop it first, or take the edits back on the dashboard")
	}
	return nothing, roster.Reset(d.Store)
}

// A PricedQuery has the asker's prices, so that a running service makes no difference to the report.
type PricedQuery struct {
	usage.Query
	Prices budget.Prices
}

func report(_ context.Context, d Desk, q PricedQuery) (usage.Report, error) {
	return usage.Run(d.Calls, q.Query, q.Prices)
}

func workers(_ context.Context, d Desk, _ struct{}) ([]pool.Status, error) {
	if !d.live() {
		return nil, nil
	}
	return d.Workers(), nil
}

func approve(_ context.Context, d Desk, o Order) (journal.Summary, error) {
	id := o.Job
	refused := d.Append(id, job.Approved{Person: o.Person})
	j, _, err := d.History(id)
	if err == nil && errors.Is(refused, job.ErrFenced) {
		refused = fmt.Errorf("job %s is %s, and only one that is held, for less than a week, can be approved", id, j.State())
	}
	return journal.Summarize(j), cmp.Or(err, refused)
}

func describe(_ context.Context, d Desk, id job.ID) (abi.Request, error) {
	j, _, err := d.History(id)
	return policy.Describe(j.Spec), err
}

func whole(_ context.Context, d Desk, id job.ID) (job.Job, error) {
	j, _, err := d.History(id)
	return j, err
}

// await returns when done is true, or it is no use waiting for that.
func (d Desk) await(ctx context.Context, done func() bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		changed := d.Changed()
		if ended := ctx.Err() != nil; done() || ended || !d.live() {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/local"
)

type (
	// A Job is one accepted request, as a list shows it.
	Job = journal.Summary
	// A JobDetail is all that is known of a job. Its text may be a model's or a stranger's.
	JobDetail = control.Detail
	// A Line is one entry of a job's live display. Its text may be a model's.
	Line = journal.Line
)

// tailPause is how often a store without a service is looked at.
const tailPause = 500 * time.Millisecond

func ask[Q, A any](ctx context.Context, e *Engine, op control.Op[Q, A], question Q) (A, error) {
	return op.Ask(ctx, e.config.RecordsDir(), e.config.StoreDir(), question)
}

// keeper returns the engine whose store has a job, and the job's ID there.
func (e *Engine) keeper(id string) (*Engine, string) {
	if dir, rest, isLocal := local.Locate(id); isLocal {
		return &Engine{config: e.config.In(dir), log: e.log}, rest
	}
	return e, id
}

// askEach asks the service's store and those of the user's local runs. take is
// given each answer, with what starts the IDs of that store's jobs.
func askEach[Q, A any](ctx context.Context, e *Engine, op control.Op[Q, A], question Q, take func(answer A, prefix string)) error {
	for _, prefix := range append([]string{""}, local.Slots()...) {
		keeper, _ := e.keeper(prefix)
		if answer, err := ask(ctx, keeper, op, question); err == nil {
			take(answer, prefix)
		} else if !errors.Is(err, control.ErrNoStore) {
			return err
		}
	}
	return nil
}

// askAbout is ask for one job, whose ID is as the user gave it.
func askAbout[Q, A any](ctx context.Context, e *Engine, op control.Op[Q, A], id string, question func(job.ID) Q) (answer A, err error) {
	keeper, written := e.keeper(id)
	number, err := job.ParseID(written)
	if err == nil {
		answer, err = ask(ctx, keeper, op, question(number))
	}
	if _, malformed := errors.AsType[*strconv.NumError](err); malformed || errors.Is(err, journal.ErrNoJob) || errors.Is(err, control.ErrNoStore) {
		err = setup(fmt.Errorf("there is no job %q; `minion jobs list` shows the jobs", id))
	}
	return answer, err
}

func (e *Engine) order(ctx context.Context, op control.Op[control.Order, Job], id string) (Job, error) {
	j, err := askAbout(ctx, e, op, id, func(id job.ID) control.Order { return control.Order{Job: id} })
	j.ID = id
	return j, err
}

func itself(id job.ID) job.ID { return id }

// Jobs lists at most limit jobs, or all if it is 0, newest first. The user's local runs are among them.
func (e *Engine) Jobs(ctx context.Context, limit int) ([]Job, error) {
	all := []Job{}
	err := askEach(ctx, e, control.List, limit, func(jobs []Job, prefix string) {
		for _, j := range jobs {
			j.ID = prefix + j.ID
			all = append(all, j)
		}
		if prefix != "" {
			slices.SortStableFunc(all, func(a, b Job) int { return b.AcceptedAt.Compare(a.AcceptedAt) })
		}
	})
	if limit > 0 {
		all = all[:min(limit, len(all))]
	}
	return all, err
}

// Job returns one job.
func (e *Engine) Job(ctx context.Context, id string) (JobDetail, error) {
	j, err := askAbout(ctx, e, control.Show, id, itself)
	j.ID = id
	return j, err
}

// Stop fences a job's calls and its result, and ends its sandbox. The job's
// Stop field says whether that was seen to happen.
func (e *Engine) Stop(ctx context.Context, id string) (Job, error) {
	return e.order(ctx, control.Stop, id)
}

// Approve lets a held job go on.
func (e *Engine) Approve(ctx context.Context, id string) (Job, error) {
	return e.order(ctx, control.Approve, id)
}

// Publish has an unconfirmed job look for its result once more, and post it if
// it is not there. Without a service, the next pass does that.
func (e *Engine) Publish(ctx context.Context, id string) (Job, error) {
	return e.order(ctx, control.Publish, id)
}

// Tail shows a job's lines from the first, and follows them until the job is
// over, across restarts of the service.
func (e *Engine) Tail(ctx context.Context, id string, show func(Line)) error {
	for shown := 0; ; {
		part, err := askAbout(ctx, e, control.Tail, id, func(id job.ID) control.Position { return control.Position{Job: id, Line: shown} })
		for _, line := range part.Lines {
			show(line)
		}
		if shown += len(part.Lines); err != nil || part.Last {
			return err
		}
		if len(part.Lines) == 0 {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(tailPause):
			}
		}
	}
}

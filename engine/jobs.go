package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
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
	return op.Ask(ctx, e.config.StateDir, e.config.StoreDir(), question)
}

// askAbout is ask for one job, whose ID is as the user gave it.
func askAbout[Q, A any](ctx context.Context, e *Engine, op control.Op[Q, A], id string, question func(job.ID) Q) (answer A, err error) {
	number, err := job.ParseID(id)
	if err == nil {
		answer, err = ask(ctx, e, op, question(number))
	}
	if _, malformed := errors.AsType[*strconv.NumError](err); malformed || errors.Is(err, journal.ErrNoJob) || errors.Is(err, control.ErrNoStore) {
		err = setup(fmt.Errorf("there is no job %q; `minion jobs list` shows the jobs", id))
	}
	return answer, err
}

func itself(id job.ID) job.ID { return id }

func order(id job.ID) control.Order { return control.Order{Job: id} }

// Jobs lists at most limit jobs, or all if it is 0, newest first.
func (e *Engine) Jobs(ctx context.Context, limit int) ([]Job, error) {
	jobs, err := ask(ctx, e, control.List, limit)
	if errors.Is(err, control.ErrNoStore) {
		return []Job{}, nil
	}
	return jobs, err
}

// Job returns one job.
func (e *Engine) Job(ctx context.Context, id string) (JobDetail, error) {
	return askAbout(ctx, e, control.Show, id, itself)
}

// Stop fences a job's calls and its result, and ends its sandbox. The job's
// Stop field says whether that was seen to happen.
func (e *Engine) Stop(ctx context.Context, id string) (Job, error) {
	return askAbout(ctx, e, control.Stop, id, order)
}

// Approve lets a held job go on.
func (e *Engine) Approve(ctx context.Context, id string) (Job, error) {
	return askAbout(ctx, e, control.Approve, id, order)
}

// Publish has an unconfirmed job look for its result once more, and post it if
// it is not there. Without a service, the next pass does that.
func (e *Engine) Publish(ctx context.Context, id string) (Job, error) {
	return askAbout(ctx, e, control.Publish, id, order)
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

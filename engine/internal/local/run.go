package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/engine/internal/schedule"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/task"
	"github.com/minion-appliance/minion/engine/internal/work"
)

// A Display follows a job. Either function may be nil.
type Display struct {
	// Line is given each line, after the policies' render_event.
	Line func(journal.Line)
	// Used is told the job's tokens so far.
	Used func(tokens int64)
	// Confirm asks the user a question, and reports whether they agreed. It is nil if nobody can answer.
	Confirm func(ctx context.Context, question string) bool
}

// A Desk does the jobs of a slot, one at a time.
type Desk struct {
	*Slot
	Runner   *work.Runner
	Executor executor.Executor
	Approved []job.Model
}

// admit gives a delivery the tasks that an unfinished one in this slot has saved,
// and puts the job to the policies, as the service does.
func (d *Desk) admit(spec job.Spec) (job.Accepted, error) {
	recent, err := d.Journal.Recent(spec.Request, time.Now())
	if err == nil && spec.Delivery != nil {
		err = d.Journal.Earlier(spec.Request, spec.Action, time.Now().Add(-d.Config.Retention.Age), func(before job.Job) bool {
			if spec.Repeats(before.Spec) && before.State() != job.Published {
				spec.Delivery.Done = before.Delivered
			}
			return !spec.Repeats(before.Spec)
		})
	}
	return d.Runner.Policies.AdmitRequest(spec, d.Approved, recent), err
}

// Do takes a job from its admission to its end. Once ctx is done, it is stopped.
func (d *Desk) Do(ctx context.Context, spec job.Spec, display Display) (job.Job, error) {
	accepted, err := d.admit(spec)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return job.Job{}, err
	}
	j, err := d.Journal.Accept(accepted)
	if err != nil {
		return j, err
	}
	defer context.AfterFunc(ctx, func() { _ = d.Journal.Append(j.ID, job.StopRequested{}) })() // it may have ended
	places := pool.New(d.Config, d.Runner.Log)
	places.UseLocal(d.Executor)
	scheduler := schedule.Scheduler{Journal: d.Journal, Places: places, Steps: map[job.Move]schedule.Step{job.Work: d.work, job.Judge: d.Runner.Judge, job.Post: d.post}}
	over := make(chan struct{})
	go func() {
		defer close(over)
		d.follow(j, display)
	}()
	err = scheduler.Run(context.WithoutCancel(ctx), over)
	<-over
	j, _, readErr := d.Journal.History(j.ID)
	return j, cmp.Or(err, readErr)
}

// follow returns once the job is over and all of its lines are shown.
func (d *Desk) follow(j job.Job, display Display) {
	for shown, held := 0, false; ; {
		changed := d.Journal.Changed()
		lines, last, err := d.Journal.Lines(j.ID, shown)
		shown += len(lines)
		now, open := d.Journal.Get(j.ID)
		if open && display.Used != nil {
			display.Used(now.Usage().Total())
		}
		if now.Hold != nil && !held {
			lines = append(lines, journal.Line{At: time.Now(), Kind: "notice", Text: fmt.Sprintf("held until `minion jobs approve %s%s`", d.Letter, j.ID)})
		}
		held = now.Hold != nil
		for _, line := range lines {
			if strings.HasPrefix(line.Kind, "write_") { // nothing is posted
				continue
			} else if line, show := d.Runner.Policies.Event(policy.Describe(j.Spec), line); show && display.Line != nil {
				display.Line(line)
			}
		}
		if last || err != nil || d.Journal.Err() != nil {
			return
		}
		<-changed
	}
}

// work never waits for a fault to pass, since a person is waiting.
func (d *Desk) work(ctx context.Context, j job.Job) error {
	err := job.Retry(job.Final, d.Runner.Room())
	if err == nil {
		err = d.Runner.Run(ctx, j, task.Brief{}, j.Request.Repository, d.Executor, "")
	}
	if fault, ok := errors.AsType[*job.Fault](err); ok && fault.Class != job.Final {
		return &job.Fault{Class: job.Final, Reason: fault.Reason, Unverified: fault.Unverified, Err: err}
	}
	return err
}

// post makes a fix's branch. The result itself is the caller's to print.
func (d *Desk) post(ctx context.Context, j job.Job) error {
	if err := job.Secretless(j.Result.Written(), d.Runner.Secrets(ctx)); err != nil {
		return err
	} else if err := d.Journal.Append(j.ID, job.WriteIssued{}); err != nil {
		return err
	} else if !j.Pushing() {
		return d.Journal.Append(j.ID, job.WriteLanded{})
	}
	ctx = context.WithoutCancel(ctx)
	err := d.Mirrors.Borrow(ctx, j.Request.Repository, "", j.Request.Thread, func(change *source.Change) error {
		staged, err := change.Stage(ctx, *j.Result.Patch)
		if err != nil {
			return err
		}
		defer staged.Close()
		return staged.Land(ctx, source.Bare(j.Local.GitDir), j.Local.Known, j.Branch(), j.Local.From)
	})
	if err != nil {
		return cmp.Or(d.Journal.Append(j.ID, job.WriteRejected{Cause: err.Error()}), error(job.Fail(job.WriteRefused, "%v", err)))
	}
	return d.Journal.Append(j.ID, job.WriteLanded{URL: j.Branch()})
}

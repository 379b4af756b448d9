// Package schedule moves jobs on. It has no state of its own that matters: it
// asks each open job what it needs next, so recovery is just a start.
package schedule

import (
	"context"
	"errors"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
)

const (
	// linger is the longest backoff that a single pass waits out.
	linger = 10 * time.Second
	// drainTime is how long running jobs get to finish at shutdown.
	drainTime = 5 * time.Minute
)

// A Step carries out one move, and journals what it achieves.
type Step func(context.Context, job.Job) error

// A Scheduler runs the steps of the journal's open jobs.
type Scheduler struct {
	Journal *journal.Journal
	Steps   map[job.Move]Step
	Places  Places
	// MirrorBusy, if set, reports whether a repository is in a long fetch. Its other jobs then wait without a slot.
	MirrorBusy func(repository int64) bool
	// OnePass has Run return when nothing is left to do soon.
	OnePass bool
	// Patience is how long one pass waits, from its start, for an executor to turn up.
	Patience time.Duration

	planner planner
	// inherited holds the jobs of an earlier process for which this one has yet to begin a step.
	inherited map[job.ID]bool
}

type running struct {
	move   job.Move
	cancel context.CancelCauseFunc
}

var (
	errShutdown = &job.Fault{Class: job.Outage, Reason: job.Shutdown, Err: errors.New("minion is shutting down")}
	errStopped  = job.Fail(job.StoppedByPerson, "the job was stopped")
)

// Run schedules until drain is closed and the running jobs have finished, or
// ctx is done and they have been stopped. No step outlives it. It fails only if
// the journal does.
func (s *Scheduler) Run(ctx context.Context, drain <-chan struct{}) error {
	if err := s.Recover(); err != nil {
		return err
	}
	s.planner.mirrorBusy = s.MirrorBusy
	steps, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	defer context.AfterFunc(ctx, func() { abort(errShutdown) })()

	active, finished := map[job.ID]running{}, make(chan job.ID)
	places, aborted, patience := s.Places, steps.Done(), time.After(s.Patience)
	for {
		changed, vacated := s.Journal.Changed(), s.Places.Changed()
		if s.Journal.Err() != nil || ctx.Err() != nil {
			abort(errShutdown)
		}
		select { // before any plan, the first included
		case <-drain:
			drain, places = nil, nil
			defer time.AfterFunc(drainTime, func() { abort(errShutdown) }).Stop()
		default:
		}
		var p plan
		if steps.Err() == nil {
			p = s.plan(active, places)
		}
		recorded := false
		for _, next := range p.starts {
			if next.step.Move == job.Record {
				_ = s.Journal.Append(next.job.ID, next.step.Fact) // see take
				recorded = true
				continue
			}
			if s.inherited[next.job.ID] {
				delete(s.inherited, next.job.ID)
				_ = s.Journal.Append(next.job.ID, job.Retried{}) // see take
			}
			stepCtx, cancel := context.WithCancelCause(steps)
			active[next.job.ID] = running{next.step.Move, cancel}
			go func() {
				defer cancel(nil)
				s.take(stepCtx, next)
				finished <- next.job.ID
			}()
		}
		if recorded {
			continue
		}
		draining := places == nil
		nothingSoon := !p.looking && (!p.unplaced || patience == nil) && (p.awaited.IsZero() || time.Until(p.awaited) > linger)
		if len(active) == 0 && (steps.Err() != nil || draining || (s.OnePass && nothingSoon)) {
			return s.Journal.Err()
		}
		var wake <-chan time.Time
		if !p.wake.IsZero() {
			wake = time.After(time.Until(p.wake))
		}
		select {
		case id := <-finished:
			if active[id].move == job.Work {
				s.Places.Release(id)
			}
			delete(active, id)
		case <-vacated:
		case <-patience:
			patience = nil
		case <-drain:
		case <-aborted:
			aborted = nil
		case <-changed:
		case <-wake:
		}
	}
}

// Recover takes over the jobs that an earlier process left running or waiting. Run begins with it.
func (s *Scheduler) Recover() error {
	if s.inherited != nil {
		return nil
	}
	s.inherited = map[job.ID]bool{}
	for _, j := range s.Journal.Open() {
		s.inherited[j.ID] = j.Events > 1 // a local run has accepted its own job by now
		if fact := j.AfterRestart(time.Now()); fact != nil {
			if err := s.Journal.Append(j.ID, fact); errors.Is(err, journal.ErrBroken) {
				return err
			}
		}
	}
	return nil
}

// plan also passes stops on to the work that they concern.
func (s *Scheduler) plan(active map[job.ID]running, places Places) plan {
	jobs, moves := s.Journal.Open(), map[job.ID]job.Move{}
	for id, step := range active {
		moves[id] = step.move
	}
	for _, j := range jobs {
		if j.Stop == job.StopAsked && moves[j.ID] == job.Work {
			active[j.ID].cancel(errStopped)
		}
	}
	return s.planner.plan(jobs, moves, places, time.Now())
}

// take runs a step and hands its failure to the failure policy. A fact that is
// fenced was overtaken, and a broken journal is seen by Run.
func (s *Scheduler) take(ctx context.Context, next start) {
	if err := s.Steps[next.step.Move](ctx, *next.job); err != nil {
		_ = s.Journal.Decide(next.job.ID, func(j job.Job) job.Fact { return j.After(err, time.Now()) })
	}
}

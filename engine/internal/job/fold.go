package job

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrFenced means that a fact cannot follow the job's earlier ones. The effect
// that it announces must not happen.
var ErrFenced = errors.New("the job's state does not allow it")

// Apply returns the job after an event.
func (j Job) Apply(e Event) (Job, error) {
	_, reopens := e.Fact.(Reissued)
	if _, first := e.Fact.(Accepted); first != (j.Events == 0) || (j.Settled() && !reopens) {
		return j, fmt.Errorf("%s: %w", e.Kind(), ErrFenced)
	}
	next := j
	next.Calls = slices.Clone(j.Calls)
	if err := e.Fact.apply(&next, e.At); err != nil {
		return j, fmt.Errorf("%s: %w", e.Kind(), err)
	}
	switch e.Fact.(type) {
	case Retried, Recovered, Started, Deferred: // none shows that a step has come to its end
	default:
		next.Retries = 0
	}
	next.Events++
	return next, nil
}

// Fold rebuilds a job from its events.
func Fold(id ID, events []Event) (j Job, err error) {
	j.ID = id
	for _, e := range events {
		if j, err = j.Apply(e); err != nil {
			return j, fmt.Errorf("event %d of job %s: %w", j.Events, id, err)
		}
	}
	return j, nil
}

// require lets a fact stand if all of its conditions held. Apply discards the
// changes of one that does not.
func require(conditions ...bool) error {
	if slices.Contains(conditions, false) {
		return ErrFenced
	}
	return nil
}

// cleared reports whether nothing forbids the job to go on.
func (j *Job) cleared() bool {
	return j.Outcome == nil && j.Stop == "" && j.Hold == nil && j.Refusal == nil
}

// live reports whether the job may still cause a call.
func (j *Job) live(at time.Time) bool {
	return j.cleared() && (j.Deadline.IsZero() || at.Before(j.Deadline))
}

func (j *Job) progressed() { j.Setbacks, j.Waiting = 0, nil }

func (j *Job) write() *Write {
	switch {
	case j.Outcome != nil:
		return &j.Reply
	case j.Pushing():
		return &j.Push
	}
	return &j.Publication
}

func (j *Job) end(outcome Ended, at time.Time) {
	j.Outcome, j.EndedAt, j.Running, j.Outage, j.Hold = &outcome, at, false, false, nil
	j.progressed()
	if j.Stop == StopAsked {
		j.Stop = StopConfirmed
		if outcome.Unverified {
			j.Stop = StopUnverified
		}
	}
	if outcome.Reason.Reply() == "" || j.Local != nil {
		j.Reply.State = Abandoned
	}
}

func (f Accepted) apply(j *Job, at time.Time) error {
	j.Spec, j.AcceptedAt, j.QueuedAt = f.Spec, at, at
	j.Acknowledged = j.Local != nil
	if j.Delivery != nil {
		j.Delivered = j.Delivery.Done
	}
	if f.Admission != nil {
		j.heed(*f.Admission, at)
	}
	return nil
}

func (Acknowledged) apply(j *Job, _ time.Time) error {
	j.Acknowledged = true
	j.progressed()
	return require(j.Outcome == nil)
}

func (f Started) apply(j *Job, at time.Time) error {
	err := require(j.live(at), j.Acknowledged, !j.Running, !j.Paid(), j.Result == nil)
	if j.Deadline.IsZero() {
		j.Deadline = at.Add(j.Limits.Runtime)
	}
	j.Running, j.Waiting, j.Executor = true, nil, f.Executor
	return err
}

func (f Deferred) apply(j *Job, at time.Time) error {
	j.Running, j.Waiting, j.DeferredAt = false, &f, at
	j.Setbacks++
	j.Outage = f.Class == ProviderDown
	if j.Outage && !j.Paid() { // it is back in the queue, and its runtime starts anew
		j.Deadline = time.Time{}
	}
	if f.Class == Passing {
		j.Attempts++
	}
	if f.Class != Crashed { // the step has returned
		j.Retries = 0
	}
	return nil
}

func (Retried) apply(j *Job, _ time.Time) error {
	j.Retries++
	j.Waiting = nil
	return nil
}

func (Recovered) apply(j *Job, _ time.Time) error {
	j.Running, j.Waiting = false, nil
	return nil
}

func (f CallOpened) apply(j *Job, at time.Time) error {
	err := require(j.live(at), j.Running, !j.callOpen())
	j.Calls = append(j.Calls, Call{Role: f.Role, Model: f.Model, OpenedAt: at})
	return err
}

func (f Metered) apply(j *Job, _ time.Time) error {
	if !j.callOpen() {
		return ErrFenced
	}
	call := &j.Calls[len(j.Calls)-1]
	call.Usage, j.Outage, j.Turns = call.Usage.Plus(f.Usage), false, j.Turns+1
	return nil
}

func (f CallClosed) apply(j *Job, at time.Time) error {
	if !j.callOpen() {
		return ErrFenced
	}
	call := &j.Calls[len(j.Calls)-1]
	call.ClosedAt, call.Unpaid = at, f.Unpaid
	return require(!f.Unpaid || call.Usage.Total() == 0)
}

func (f ResultSaved) apply(j *Job, at time.Time) error {
	// A result that comes after a stop is kept, though only an operator can have it posted.
	err := require(j.Outcome == nil, j.Running, !j.callOpen())
	j.Result, j.ReadyAt, j.Running = &f.Result, at, false
	j.progressed()
	return err
}

func (f WriteIssued) apply(j *Job, at time.Time) error {
	w := j.write()
	err := require(w.State == Unsent, j.Outcome != nil || (j.cleared() && j.Judged))
	w.State, w.IssuedAt, w.HasFallback, j.Waiting = InDoubt, at, f.HasFallback, nil
	return err
}

func (f WriteRejected) apply(j *Job, _ time.Time) error {
	w := j.write()
	err := require(w.State == InDoubt)
	if w.State = Unsent; f.Invalid {
		w.State = Suspected
	}
	return err
}

func (f WriteLanded) apply(j *Job, at time.Time) error {
	w, pushed := j.write(), j.Pushing()
	reason := Posted
	if w.State == Unsent {
		reason = AlreadyPosted
	}
	w.State, w.URL = Landed, f.URL
	j.progressed()
	if j.Outcome == nil && !pushed {
		j.end(Ended{Reason: reason}, at)
	}
	return nil
}

func (WriteMissing) apply(j *Job, at time.Time) error {
	w := j.write()
	err := require(w.unresolved(), !at.Before(w.IssuedAt.Add(j.Limits.Grace)))
	j.progressed()
	was := w.State
	w.State = Abandoned
	switch {
	case j.Outcome != nil:
	case was == InDoubt:
		j.end(Ended{Reason: WriteUnknown, Detail: "the write may or may not have landed; look at the thread, and for a fix at the fork"}, at)
	case w.Refusals > 0 && !w.HasFallback:
		j.end(Ended{Reason: WriteRefused}, at)
	default:
		w.State = Unsent
		w.Refusals++
	}
	return err
}

func (ReplyWaived) apply(j *Job, _ time.Time) error {
	j.Reply.State = Abandoned
	j.progressed()
	return require(j.Outcome != nil)
}

func (StopRequested) apply(j *Job, _ time.Time) error {
	j.Stop = StopAsked
	return require(j.Outcome == nil)
}

func (f Ended) apply(j *Job, at time.Time) error {
	// A failure reply beside a result that did land would be a second post.
	err := require(j.Outcome == nil, f.Reason.State() != "", !j.write().unresolved() || f.Reason == WriteUnknown)
	j.end(f, at)
	return err
}

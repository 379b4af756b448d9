package job

import "time"

const (
	// MaxAttempts is how many passing faults end a job.
	MaxAttempts = 3
	// MaxQueueWait is how long a job may wait for its first executor.
	MaxQueueWait = 24 * time.Hour
	// MaxPublishWait is how long a saved result is offered to GitHub.
	MaxPublishWait = 7 * 24 * time.Hour
	// maxWriteWait is how long a fixed reply, or a look for a post, is retried.
	maxWriteWait = 24 * time.Hour
	// minWriteTries keeps the time in which minion was not running from counting as a time of tries.
	minWriteTries = 20
)

// A Move is a kind of step.
type Move int

// The moves.
const (
	Rest        Move = iota // the job is settled
	Wait                    // until Step.Until
	Record                  // journal Step.Fact
	Acknowledge             // look for an earlier answer, then react
	Work                    // take an executor and run the action
	Judge                   // put the result to the policies
	Post                    // issue [Job.Write]
	Look                    // look for an issued write on GitHub
)

// A Step is what a job needs next.
type Step struct {
	Move  Move
	Until time.Time
	Fact  Fact
}

func record(f Fact) Step { return Step{Move: Record, Fact: f} }

// Next says what to do for a job on which no step is under way.
func (j Job) Next(now time.Time) Step {
	switch {
	case j.Settled():
		return Step{Move: Rest}
	case j.Write().unresolved():
		// Nothing else can be decided until it is known whether the post is there.
		return j.when(now, Look, time.Time{})
	case j.Outcome != nil:
		if j.triedEnough(j.EndedAt.Add(maxWriteWait), now) {
			return record(ReplyWaived{"GitHub did not take it for a day"})
		}
		return j.when(now, Post, time.Time{})
	case j.Stop != "":
		return record(Ended{Reason: StoppedByPerson})
	case j.Paid() && j.Result == nil && j.Hold == nil:
		return record(Ended{Reason: CallLost, Detail: "minion was interrupted during a call"})
	}

	limit, expiry := j.limit(now)
	switch {
	case !limit.IsZero() && !now.Before(limit):
		ended := Ended{Reason: expiry}
		if j.Waiting != nil {
			ended.Detail = j.Waiting.Cause
		}
		return record(ended)
	case !j.Acknowledged:
		return j.when(now, Acknowledge, limit)
	case j.Hold != nil:
		return Step{Move: Wait, Until: limit}
	case j.Refusal != nil:
		return record(*j.Refusal)
	case j.Result != nil && !j.Judged:
		return j.when(now, Judge, limit)
	case j.Result != nil:
		return j.when(now, Post, limit)
	}
	return j.when(now, Work, limit)
}

// limit returns when an open job expires, and the reason that it then gets. The time is zero if none is set yet.
func (j Job) limit(now time.Time) (time.Time, Reason) {
	switch publishBy := j.ReadyAt.Add(MaxPublishWait); {
	case j.Hold != nil:
		return j.Hold.Since.Add(MaxHold), HeldTooLong
	case j.Result != nil && j.triedEnough(publishBy, now):
		return publishBy, NotPublished
	case j.Result != nil:
		return time.Time{}, NotPublished
	case j.Deadline.IsZero():
		return j.QueuedAt.Add(MaxQueueWait), WaitedTooLong
	}
	return j.Deadline, OutOfTime
}

// triedEnough reports whether a write may be given up.
func (j Job) triedEnough(deadline, now time.Time) bool {
	return !now.Before(deadline) && j.Setbacks >= minWriteTries
}

// when is move if the job's wait is over. Until is then the time by which Next
// must be asked again, should the move not start.
func (j Job) when(now time.Time, move Move, limit time.Time) Step {
	if j.Waiting == nil || !now.Before(j.Waiting.Until) {
		return Step{Move: move, Until: limit}
	}
	if !limit.IsZero() && limit.Before(j.Waiting.Until) {
		return Step{Move: Wait, Until: limit}
	}
	return Step{Move: Wait, Until: j.Waiting.Until}
}

// InGrace reports whether a write in doubt is still being given time to appear.
func (j Job) InGrace(now time.Time) bool {
	w := j.Write()
	return w.unresolved() && now.Before(w.IssuedAt.Add(j.Limits.Grace))
}

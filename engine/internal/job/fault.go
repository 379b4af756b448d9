package job

import (
	"errors"
	"fmt"
	"time"

	"github.com/minion-appliance/minion/internal/text"
)

// A FaultClass says what may be done about a fault.
type FaultClass string

// The classes of fault.
const (
	// Outage is trouble that is not the job's: GitHub, a full disk, a shutdown.
	Outage FaultClass = "outage"
	// ProviderDown is a provider that turned a call away before any output.
	ProviderDown FaultClass = "provider"
	// Passing may or may not happen again, and uses an attempt.
	Passing FaultClass = "passing"
	// Crashed is a step during which the process has died more than once.
	Crashed FaultClass = "crashed"
	// Final ends the job.
	Final FaultClass = "final"
)

// A Fault is an error that knows what it means for a job. Any other error is
// final, since nothing is known about what it left behind.
type Fault struct {
	Class FaultClass
	// Reason is what the job ends with, if the fault is final or follows a paid call.
	Reason Reason
	// Note, if any, tells the requester more. It holds no internals.
	Note string
	// Excerpt, if any, is untrusted text that shows the cause.
	Excerpt string
	// NotBefore is the earliest retry that the other side allows.
	NotBefore time.Time
	// Unverified says that a sandbox was not seen to end.
	Unverified bool
	Err        error
}

func (f *Fault) Error() string { return f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }

// Fail returns a final fault.
func Fail(reason Reason, format string, args ...any) *Fault {
	return &Fault{Class: Final, Reason: reason, Err: fmt.Errorf(format, args...)}
}

// Refuse returns a final fault whose cause the requester may read.
func Refuse(reason Reason, format string, args ...any) *Fault {
	f := Fail(reason, format, args...)
	f.Note = f.Error()
	return f
}

// Retry gives err a class, unless it is nil or has one.
func Retry(class FaultClass, err error) error {
	if _, classed := errors.AsType[*Fault](err); err == nil || classed {
		return err
	}
	return &Fault{Class: class, Err: err}
}

// After is the failure policy: it says what an error in a step means for the job.
func (j Job) After(err error, now time.Time) Fact {
	f, classed := errors.AsType[*Fault](err)
	if !classed {
		f = &Fault{Class: Final}
	}
	cause := text.Line(err.Error(), 2000)
	deferred := Deferred{Class: f.Class, Cause: cause, Imposed: f.NotBefore.After(now), Until: later(f.NotBefore, now.Add(backoff(f.Class, j.Setbacks)))}
	ended := Ended{Reason: f.Reason, Note: f.Note, Detail: cause, Excerpt: f.Excerpt, Unverified: f.Unverified}
	if ended.Reason == "" {
		ended.Reason = Internal
		if j.Result == nil && !j.Deadline.IsZero() && !now.Before(j.Deadline) {
			ended.Reason = OutOfTime
		}
	}
	if ended.Note == err.Error() {
		ended.Detail = ""
	}
	retriable := f.Class == Outage || f.Class == ProviderDown || f.Class == Passing

	switch w := j.Write(); {
	case w.unresolved() && !j.triedEnough(w.IssuedAt.Add(maxWriteWait), now):
		deferred.Class = Outage
		return deferred
	case j.Outcome != nil && retriable && !w.unresolved():
		return deferred
	case j.Outcome != nil:
		return ReplyWaived{cause}
	case w.unresolved():
		return Ended{Reason: WriteUnknown, Detail: cause}
	case j.Stop != "":
		return Ended{Reason: StoppedByPerson, Unverified: f.Unverified}
	case !retriable, j.Paid() && j.Result == nil && j.Hold == nil:
		return ended
	case f.Class == Passing && j.Result == nil && j.Attempts+1 >= MaxAttempts:
		return Ended{Reason: OutOfAttempts, Detail: cause}
	}
	return deferred
}

// A step that has been retried this often without returning is first put off, and then given up.
const suspectRetries, maxRetries = 2, 8

// AfterRestart says what a new process does with an open job, or is nil if there is nothing to do.
func (j Job) AfterRestart(now time.Time) Fact {
	suspect := j.Retries >= suspectRetries && j.Waiting == nil && !j.Write().unresolved()
	switch {
	case suspect && j.Retries >= maxRetries:
		return j.After(Fail(Internal, "minion died %d times in a row during a step of this job", j.Retries), now)
	case suspect:
		// The job's ID staggers the waits, so that a job which only ran beside the fatal one gets to run alone.
		wait := time.Minute<<(j.Retries-suspectRetries) + time.Duration(j.ID%60)*time.Second
		return Deferred{Class: Crashed, Cause: "minion keeps dying during a step of this job", Until: now.Add(wait), Imposed: true}
	case j.Running, j.Waiting != nil && !j.Waiting.Imposed:
		return Recovered{}
	}
	return nil
}

// RetryInPlace says whether and when to repeat a call that certainly cost
// nothing, after so many earlier tries.
func (f *Fault) RetryInPlace(setbacks int, now time.Time) (time.Time, bool) {
	return later(f.NotBefore, now.Add(backoff(Passing, setbacks))), f.Class == ProviderDown || (f.Class == Passing && setbacks+1 < MaxAttempts)
}

// AfterAbsence says what it means that an issued write was not on GitHub at a
// look that began at the time looked.
func (j Job) AfterAbsence(looked time.Time) Fact {
	end := j.Write().IssuedAt.Add(j.Limits.Grace)
	if !looked.Before(end) {
		return WriteMissing{}
	}
	until := looked.Add(min(backoff(Outage, j.Setbacks), end.Sub(looked)))
	return Deferred{Class: Outage, Cause: "the post is not on GitHub yet", Until: until}
}

// backoff doubles up to a quarter of an hour. A provider's starts higher,
// because the CLI has done the quick retries.
func backoff(class FaultClass, setbacks int) time.Duration {
	first := time.Second
	switch class {
	case Passing:
		first = 4 * time.Second
	case ProviderDown:
		first = 30 * time.Second
	}
	return min(first<<min(setbacks, 10), 15*time.Minute)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

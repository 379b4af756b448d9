package job

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

type (
	// Restored holds a job that has come out of a backup. Anything may have
	// been done for it since, so GitHub is looked at again before it goes on.
	Restored struct {
		BackedUpAt time.Time `json:"backed_up_at"`
	}
	// Reissued is an operator's word that a job's saved result is not on GitHub,
	// and is to be sent. No other fact can follow a job's outcome.
	Reissued struct{ Person }
)

// A Person is who asked for something on the dashboard. It is empty for the command line.
type Person struct {
	By string `json:"by,omitempty"`
}

func (p Person) did(what string) string {
	if p.By == "" {
		return what
	}
	return what + " by " + p.By
}

func (Restored) String() string { return "restored from a backup, and held" }
func (f Reissued) String() string {
	return cmp.Or(f.By, "an operator") + " asks for the result to be posted again"
}

func (f Restored) apply(j *Job, at time.Time) error {
	paused, why := f.BackedUpAt, "it was open in a backup that has been restored, and may have been paid for since"
	if j.Hold != nil {
		paused, why = j.Hold.Since, j.Hold.Why
	}
	if !j.Deadline.IsZero() {
		j.Deadline = j.Deadline.Add(at.Sub(paused))
	}
	j.Hold, j.Acknowledged, j.Running, j.Outage = &Hold{at, why}, false, false, false
	j.progressed()
	return require(j.Outcome == nil)
}

func (Reissued) apply(j *Job, at time.Time) error {
	if !j.CanReissue() {
		return ErrFenced
	}
	j.Outcome, j.EndedAt, j.Reply, j.Stop = nil, time.Time{}, Write{}, ""
	j.Reissued, j.ReadyAt, j.Deadline = true, at, at.Add(j.Limits.Runtime)
	j.write().State = Unsent
	return nil
}

// CanReissue reports whether an operator can have the job's saved result published after all.
func (j Job) CanReissue() bool { return j.WhyNotReissue() == nil }

// WhyNotReissue says why not, or is nil.
func (j Job) WhyNotReissue() error {
	switch {
	case j.Local != nil:
		return errors.New("it is a local run")
	case j.Outcome == nil, j.State() == Published:
		return fmt.Errorf("it is %s", j.State())
	case j.Result == nil:
		return errors.New("it has no saved result; post a new command")
	case j.Refusal != nil:
		return errors.New("a policy has blocked its result")
	case !j.Settled():
		return errors.New("its reply is still being posted; try again once that is done")
	}
	return nil
}

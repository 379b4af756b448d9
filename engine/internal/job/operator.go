package job

import (
	"cmp"
	"time"
)

type (
	// Restored holds a job that has come out of a backup. Anything may have
	// been done for it since, so GitHub is looked at again before it goes on.
	Restored struct {
		BackedUpAt time.Time `json:"backed_up_at"`
	}
	// Reissued is an operator's word that an unconfirmed write did not land,
	// and may be sent once more. No other fact can follow a job's outcome.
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
	if j.State() != Unconfirmed || j.Result == nil {
		return ErrFenced
	}
	j.Outcome, j.EndedAt, j.Reply, j.Stop, j.Deadline = nil, time.Time{}, Write{}, "", at.Add(j.Limits.Runtime)
	j.write().State = Unsent
	return nil
}

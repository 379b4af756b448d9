package intake

import (
	"cmp"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
)

// A Status says how well requests are being found.
type Status struct {
	LastPoll    time.Time // the last that succeeded; zero if none has since the start
	PollFailure error     // nil if the latest succeeded
	// Unreadable are the repositories in which a read has failed, and is to be tried again.
	Unreadable []Unreadable
	// Waiting names the threads whose commands wait for a place in the queue.
	Waiting []string
}

// Unreadable is a repository, and why it cannot be read.
type Unreadable struct{ Repository, Cause string }

// Status may be called while Run runs.
func (in *Intake) Status() Status {
	if status := in.status.Load(); status != nil {
		return *status
	}
	return Status{}
}

// publishStatus copies what other goroutines may see.
func (in *Intake) publishStatus() {
	status := Status{LastPoll: in.lastPoll, PollFailure: in.pollErr}
	for _, r := range in.Cursors.repositories {
		cause := r.sweepSetback.cause
		for number, pending := range r.Threads {
			cause = max(cause, pending.cause) // the same one every time
			if pending.waiting != nil {
				status.Waiting = append(status.Waiting, request.Name(r.Name, number))
			}
		}
		for _, pull := range r.pullSetbacks {
			cause = max(cause, pull.cause)
		}
		for _, s := range r.strangers {
			cause = cmp.Or(cause, s.setback.cause)
		}
		if cause != "" {
			status.Unreadable = append(status.Unreadable, Unreadable{r.Name, cause})
		}
	}
	slices.Sort(status.Waiting)
	in.status.Store(&status)
}

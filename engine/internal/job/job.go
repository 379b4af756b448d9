// Package job is the life of one accepted request, as pure functions.
//
// A job is its list of events. [Job.Apply] folds one into the state, for a live
// job and a recovered one alike, and refuses any that would pay or post twice.
// [Job.Next] says what to do now, and [Job.After] what a fault means.
//
// The JSON names in this package are part of the store's format.
package job

import (
	"cmp"
	"strconv"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// An ID numbers the jobs of one store from 1.
type ID uint64

func (id ID) String() string { return strconv.FormatUint(uint64(id), 10) }

// ParseID is the inverse of [ID.String].
func ParseID(s string) (ID, error) {
	n, err := strconv.ParseUint(s, 10, 64)
	return ID(n), err
}

// A Spec is everything that is frozen when a job is accepted.
type Spec struct {
	Request  request.Request `json:"request"`
	Action   request.Action  `json:"action"`
	Main     Model           `json:"main"`
	Critic   *Critic         `json:"critic,omitempty"`
	Fix      *FixTerms       `json:"fix,omitempty"`
	Skills   []Skill         `json:"skills"`
	Limits   Limits          `json:"limits"`
	Policies []Policy        `json:"policies"`
	// Refusal, if set, is the fixed reply that the request gets instead of work.
	Refusal *Ended `json:"refusal,omitempty"`

	Agent *Agent `json:"agent,omitempty"`
	// Retrospective asks the main model for one.
	Retrospective bool `json:"retrospective,omitempty"`
	// Lookups gives the models the read-only tools that are bound to the job.
	Lookups  bool        `json:"lookups,omitempty"`
	Servers  []Server    `json:"servers,omitempty"`
	Review   ReviewTerms `json:"review,omitzero"`
	Delivery *Delivery   `json:"delivery,omitempty"`
	// Local is set for a job of the command line, which writes nothing to GitHub.
	Local *Local `json:"local,omitempty"`
}

// A Model is a resolved choice of provider, model and effort.
type Model struct {
	Provider modelapi.Provider `json:"provider"`
	Name     string            `json:"name"`
	Effort   string            `json:"effort"`
}

// A Critic is the second model, and when its word is enough.
type Critic struct {
	Model  Model   `json:"model"`
	Skills []Skill `json:"skills"`
	// From round NonblockingAfter on, unless that is 0, Streak full reviews in a
	// row without a blocker are as good as an approval.
	NonblockingAfter int `json:"nonblocking_after"`
	Streak           int `json:"streak"`
}

// Limits bound a job.
type Limits struct {
	Runtime    time.Duration `json:"runtime"`
	Inactivity time.Duration `json:"inactivity"`
	Grace      time.Duration `json:"grace"`
	Tokens     int64         `json:"tokens"`
	DiffBytes  int           `json:"diff_bytes"`
	MaxRounds  int           `json:"max_rounds"`
	// CleanReviews is how many a fix needs, if there is a critic.
	CleanReviews int `json:"clean_reviews"`
	// Cost and Turns are 0 for no limit.
	Cost  float64 `json:"cost,omitempty"`
	Turns int     `json:"turns,omitempty"`
}

// A Job is the state that a job's events fold into. It is a value: Apply
// returns a new one.
type Job struct {
	ID ID
	Spec
	Events     int
	AcceptedAt time.Time
	QueuedAt   time.Time // its acceptance, or its approval

	Acknowledged bool
	Deadline     time.Time // for its work; zero until the job first gets an executor
	Running      bool      // it has an executor
	Executor     string    // the last worker that it had
	Calls        []Call
	Turns        int         // the requests that a provider has answered
	LookedUp     int         // uses of the tools that read GitHub
	Delivered    []Delivered // the tasks that are finished, by this job or before it
	Result       *Result
	ReadyAt      time.Time // when the result was saved, or last cleared by an operator
	Reissued     bool      // an operator has opened it again, to publish the result
	Push         Write
	Publication  Write
	Stop         StopState

	Hold      *Hold
	Judged    bool // the policies have seen the result
	ToolCalls int  // that the policies have seen
	Blocked   []BlockedCall

	Attempts int       // passing faults so far
	Setbacks int       // deferrals since the last progress; they lengthen the wait
	Waiting  *Deferred // the current deferral, if any
	Outage   bool      // its provider turned it away, and has not served it since
	// Retries counts the restarts in a row after which a step of the job began and never returned.
	Retries int

	DeferredAt time.Time // when it was last deferred

	Outcome *Ended
	EndedAt time.Time
	Reply   Write // the fixed reply, for an outcome that is not a result
}

// A Call is one run of a CLI.
type Call struct {
	Role     Role
	Model    Model
	OpenedAt time.Time
	ClosedAt time.Time // zero while it runs, and for good if it was lost
	Usage    modelapi.Usage
	Unpaid   bool // it closed, and certainly cost nothing
}

// A Role is a call's part in a job.
type Role string

// The roles.
const (
	Main       Role = "main" // does the work
	CriticRole Role = "critic"
)

// A Write is the state of one post to GitHub.
type Write struct {
	State    WriteState
	IssuedAt time.Time
	// Refusals counts the times that GitHub found the post invalid. Each one makes the next post simpler.
	Refusals int
	// HasFallback says that the issued post has a simpler form, should GitHub find it invalid.
	HasFallback bool
	URL         string
}

// A WriteState says how far a write has come.
type WriteState string

// The states of a write.
const (
	Unsent    WriteState = ""          // not issued, or certainly rejected
	InDoubt   WriteState = "issued"    // it may have landed
	Suspected WriteState = "invalid"   // answered with 422, after which GitHub has been known to keep the post
	Landed    WriteState = "landed"    // seen on GitHub
	Abandoned WriteState = "abandoned" // never to be issued again
)

// A StopState says how far a stop has come.
type StopState string

// The states of a stop.
const (
	StopAsked      StopState = "requested"
	StopConfirmed  StopState = "confirmed"
	StopUnverified StopState = "unverified"
)

// State is the job's state as operators see it.
func (j Job) State() State {
	switch {
	case j.Outcome != nil:
		return j.Outcome.Reason.State()
	case j.Hold != nil:
		return Held
	case j.Result != nil:
		return Publishing
	case j.Running:
		return Running
	}
	return Queued
}

// Cause tells an operator why the job waits, or why it ended without a result.
func (j Job) Cause() string {
	switch {
	case j.Outcome != nil:
		return cmp.Or(j.Outcome.Detail, j.Outcome.Note, j.Outcome.Reason.Reply())
	case j.Hold != nil:
		return j.Hold.Why
	case j.Waiting != nil:
		return j.Waiting.Cause
	}
	return ""
}

// Settled reports whether nothing is left to do for the job, its reply included.
func (j Job) Settled() bool {
	return j.Outcome != nil && (j.Reply.State == Landed || j.Reply.State == Abandoned)
}

// Paid reports whether any call may have cost something.
func (j Job) Paid() bool {
	for _, c := range j.Calls {
		if !c.Unpaid {
			return true
		}
	}
	return false
}

// Usage adds up the job's calls.
func (j Job) Usage() (total modelapi.Usage) {
	for _, c := range j.Calls {
		total = total.Plus(c.Usage)
		total.Incomplete = total.Incomplete || (c.ClosedAt.IsZero() && j.Outcome != nil)
	}
	return total
}

// Write is the one that is due: the push, the result, or the fixed reply once the job has ended.
func (j Job) Write() Write { return *j.write() }

func (j Job) callOpen() bool { return len(j.Calls) > 0 && j.Calls[len(j.Calls)-1].ClosedAt.IsZero() }

func (w Write) unresolved() bool { return w.State == InDoubt || w.State == Suspected }

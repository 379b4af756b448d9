package job

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A Delivery is a list of tasks, each of which becomes one commit.
type Delivery struct {
	Tasks []Task `json:"tasks"`
	// Done are the first of them, as an earlier job has finished them.
	Done []Delivered `json:"done,omitempty"`
	// Since is the commit at which the branch begins, for its final review. With none, there is no such review.
	Since string `json:"since,omitempty"`
}

// A Task is one item of the list.
type Task struct {
	Text string `json:"text"`
	// Tick, if not nil, is the list with this item ticked, and goes in the task's commit.
	Tick *File `json:"tick,omitempty"`
}

// Delivered is one commit with the evidence for it.
type Delivered struct {
	Patch    Patch         `json:"patch"` // without those before it
	Text     string        `json:"text"`
	Checks   []CheckResult `json:"checks,omitempty"`
	Verdicts []abi.Verdict `json:"verdicts"`
}

// Proven reports whether the commit passed its checks, and its last review found no blocker.
func (d Delivered) Proven() bool {
	return d.Patch.Commit != "" && len(d.Verdicts) > 0 && d.Verdicts[len(d.Verdicts)-1].Blockers == 0 &&
		!slices.ContainsFunc(d.Checks, func(c CheckResult) bool { return c.Failure != "" })
}

// TaskSaved keeps the next task's work, so that it is never paid for again.
type TaskSaved struct {
	Task Delivered `json:"task"`
}

func (f TaskSaved) String() string { return fmt.Sprintf("task saved as %.12s", f.Task.Patch.Commit) }

// Like a result, it is kept even if it comes after a stop.
func (f TaskSaved) apply(j *Job, _ time.Time) error {
	j.Delivered = append(slices.Clip(j.Delivered), f.Task)
	return require(j.Outcome == nil, j.Running, !j.callOpen(), f.Task.Proven(), j.Delivery != nil && len(j.Delivered) <= len(j.Delivery.Tasks))
}

// Repeats reports whether a delivery has the command, the base and the list of an earlier one.
func (s Spec) Repeats(before Spec) bool {
	return before.Delivery != nil && before.Request.Command == s.Request.Command && before.Request.Thread.Head == s.Request.Thread.Head &&
		reflect.DeepEqual(before.Delivery.Tasks, s.Delivery.Tasks)
}

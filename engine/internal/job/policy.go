package job

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// MaxHold is how long a job waits for approval.
const MaxHold = 7 * 24 * time.Hour

// A Policy is a module as it was when a job was accepted.
type Policy struct {
	Name      string          `json:"name"`
	Digest    string          `json:"digest"`
	Settings  json.RawMessage `json:"settings,omitempty"`
	Fuel      int64           `json:"fuel"`
	MemoryMiB int             `json:"memory_mib"`
	Hooks     []abi.Hook      `json:"hooks"`
}

// Asks reports whether any of the job's policies answers a hook.
func (s Spec) Asks(hook abi.Hook) bool {
	return slices.ContainsFunc(s.Policies, func(p Policy) bool { return slices.Contains(p.Hooks, hook) })
}

// An Admission is one question to a job's policies, with all that is needed to ask it again.
type Admission struct {
	Hook abi.Hook `json:"hook"`
	// Input is the document, without any policy's settings.
	Input     json.RawMessage `json:"input"`
	Decisions []Decision      `json:"decisions"`
}

// A Decision is one policy's part in an admission.
type Decision struct {
	Policy   string          `json:"policy"`
	Digest   string          `json:"digest"`
	Settings json.RawMessage `json:"settings,omitempty"`
	// Answer is what counts. If there is a Failure, it is the engine's.
	Answer  abi.Admission `json:"answer"`
	Failure string        `json:"failure,omitempty"`
	Stderr  string        `json:"stderr,omitempty"`
	Fuel    int64         `json:"fuel"`
}

// Verdict is the first of the strictest decisions. With none, all is allowed.
func (a Admission) Verdict() Decision {
	strictness := []abi.Action{abi.Allow, abi.Hold, abi.Block}
	verdict := Decision{Answer: abi.Admission{Action: abi.Allow}}
	for _, d := range a.Decisions {
		if slices.Index(strictness, d.Answer.Action) > slices.Index(strictness, verdict.Answer.Action) {
			verdict = d
		}
	}
	return verdict
}

// String says it for an operator.
func (d Decision) String() string {
	if d.Failure != "" {
		return fmt.Sprintf("the policy %s failed, which counts as %s: %s", d.Policy, d.Answer.Action, d.Failure)
	}
	if d.Answer.Reason == "" {
		return fmt.Sprintf("the policy %s says %s", d.Policy, d.Answer.Action)
	}
	return fmt.Sprintf("the policy %s says %s: %s", d.Policy, d.Answer.Action, d.Answer.Reason)
}

// A Hold is a wait for an operator's approval.
type Hold struct {
	Since time.Time
	Why   string
}

// A BlockedCall is a tool call that a policy kept from running. The CLI's saved
// conversation has it under another name, so it is needed for as long as that is.
type BlockedCall struct{ ID, Tool, Reason string }

type (
	// Judged is the policies' word on a tool call or on the saved result.
	Judged struct {
		Admission Admission `json:"admission"`
		// For a tool call.
		CallID string `json:"call_id,omitempty"`
		Tool   string `json:"tool,omitempty"`
	}
	// Approved ends a hold.
	Approved struct{ Person }
)

func (f Judged) String() string {
	subject := "the result"
	if f.Admission.Hook == abi.AdmitToolCall {
		subject = "a call of " + text.Line(f.Tool, 100)
	}
	if verdict := f.Admission.Verdict(); verdict.Answer.Action != abi.Allow {
		return subject + ": " + verdict.String()
	}
	return subject + " is allowed"
}

func (f Approved) String() string { return f.did("approved") }

// heed holds or refuses the job, as an admission says.
func (j *Job) heed(a Admission, at time.Time) {
	switch verdict := a.Verdict(); verdict.Answer.Action {
	case abi.Hold:
		j.Hold = &Hold{at, verdict.String()}
	case abi.Block:
		j.Refusal = &Ended{Reason: Blocked, Note: verdict.Answer.Reason, Detail: verdict.String()}
	}
}

func (f Judged) apply(j *Job, at time.Time) error {
	if f.Admission.Hook != abi.AdmitToolCall {
		err := require(j.Outcome == nil, j.Result != nil, !j.Judged)
		j.Judged = true
		j.heed(f.Admission, at)
		return err
	}
	if verdict := f.Admission.Verdict().Answer; verdict.Action != abi.Allow {
		j.Blocked = append(slices.Clip(j.Blocked), BlockedCall{f.CallID, f.Tool, verdict.Reason})
	}
	j.ToolCalls++
	return require(j.callOpen())
}

// The time on hold counts against neither the deadline nor the wait in the queue.
func (Approved) apply(j *Job, at time.Time) error {
	if j.Hold == nil {
		return ErrFenced
	}
	err := require(j.Outcome == nil, j.Stop == "", at.Before(j.Hold.Since.Add(MaxHold)))
	if j.Deadline.IsZero() {
		j.QueuedAt = at
	} else {
		j.Deadline = j.Deadline.Add(at.Sub(j.Hold.Since))
	}
	if j.Result != nil {
		j.ReadyAt = at
	}
	j.Hold = nil
	return err
}

// Package executor runs the steps of a job in sandboxes. It decides nothing
// and holds no secret: the orchestrator says what to run, and serves the broker.
package executor

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
)

// An Executor is a place where jobs run.
type Executor interface {
	// Open checks out a change for one job. If it is writable, calls can edit it.
	Open(ctx context.Context, change *source.Change, writable bool) (Workspace, error)
}

// A Workspace is one job's checkout.
type Workspace interface {
	// Call runs a CLI to its end, or until ctx is done. An outcome that the
	// CLI had given by then is kept. Unless the error is
	// [sandbox.ErrUnverified], none of the call's processes is left.
	Call(ctx context.Context, call Call) (agent.Outcome, error)
	// Collect returns how the calls have changed the checkout, unvalidated.
	Collect(ctx context.Context, terms job.FixTerms) ([]job.File, error)
	// Check runs a check on a copy of its own of a candidate, with no broker.
	// A check that fails is no error.
	Check(ctx context.Context, candidate *job.Patch, check job.Check) (job.CheckResult, error)
	// Close removes the checkout, unless a sandbox may still be using it.
	Close() error
}

// A Call is one run of a CLI.
type Call struct {
	Model  job.Model
	Prompt string
	Schema json.RawMessage
	// Conversation, if not empty, names one that can be resumed. Unless Resume
	// is set, the call starts it afresh.
	Conversation string
	Resume       bool
	// Candidate, if not nil, is what the call sees, read-only, in place of the checkout.
	Candidate *job.Patch
	// Broker answers the one socket that leads out of the sandbox.
	Broker http.Handler
	// Event is told what happens, as it happens.
	Event func(agent.Event)
}

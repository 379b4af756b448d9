// Package executor runs the steps of a job in sandboxes. It decides nothing
// and holds no secret: the orchestrator says what to run, and serves the broker.
package executor

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
)

// ErrLost means that an executor has gone, with whatever ran there.
var ErrLost = errors.New("contact with the worker was lost")

// An Executor is a place where jobs run.
type Executor interface {
	// Open checks out a change for one job. If it is writable, calls can edit it.
	Open(ctx context.Context, change *source.Change, writable bool) (Workspace, error)
}

// A Workspace is one job's checkout.
type Workspace interface {
	// HasProgram fails unless a sandbox can run a check's program.
	HasProgram(ctx context.Context, program string) error
	// Setup runs a command on a copy of its own of the pinned commit. The calls
	// then get a copy of what it left. A failure is no error.
	Setup(ctx context.Context, command job.Check, proxy http.Handler) (job.CheckResult, error)
	// Call runs a CLI to its end, or until ctx is done. An outcome that the
	// CLI had given by then is kept, and its usage is this call's alone. Unless the error is
	// [sandbox.ErrUnverified], none of the call's processes is left.
	Call(ctx context.Context, call Call) (agent.Outcome, error)
	// Advance makes the checkout anew, at a patch's commit.
	Advance(ctx context.Context, patch *job.Patch) error
	// Transcript returns the record of a conversation.
	Transcript(ctx context.Context, conversation string) (job.Transcript, error)
	// Collect returns how the calls have changed the checkout, unvalidated.
	Collect(ctx context.Context, terms job.FixTerms) (job.Edits, error)
	// Check runs a check on a copy of its own of a candidate, with no broker. That copy has what
	// Setup left, unless Setup read a file that the candidate changes; Setup is then repeated, offline.
	// A check that fails is no error.
	Check(ctx context.Context, candidate *job.Patch, check job.Check) (job.CheckResult, error)
	// Report returns those files of an audit's report that are there and can be read.
	Report(ctx context.Context) (job.Report, error)
	// Validate runs a skill's validators on a copy of a report, with no broker and no checkout.
	Validate(ctx context.Context, skill job.Skill, report job.Report) error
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
	// A Frozen call never sees the checkout that other calls edit. It gets a
	// scratch copy of Candidate, or of the pinned commit if that is nil.
	Frozen    bool
	Candidate *job.Patch
	Skills    []job.Skill
	Report    Access // to an audit's report. A call that writes it may start sub-agents
	// Lookups says that Broker also serves [agent.ToolsRoute].
	Lookups     bool
	Servers     []job.Server
	Environment job.Environment
	Sequel
	// Login is the folder of a login that the caller has taken, or empty. Broker is then a tunnel.
	Login string
	// Broker answers the one socket that leads out of the sandbox.
	Broker http.Handler
	// Event is told what happens, as it happens.
	Event func(agent.Event)

	decoy bool // it is a preflight, with a stand-in for a login
}

// A Sequel has a call go on with an earlier job's conversation. Only this host can.
type Sequel struct {
	Transcript *job.Transcript
	// Terminal, if not nil, gets the CLI's own interface. The call then has no answer.
	Terminal *Terminal
}

// Access is what a call may do with a folder.
type Access int

// The kinds of Access.
const (
	Hidden Access = iota
	Reads
	Writes
)

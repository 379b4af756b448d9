// Package wire is version 1 of the protocol between the orchestrator and its
// workers, which docs/worker-protocol.md describes. Its JSON names are public,
// and fields are only ever added.
//
// The worker makes every request. A poll tells it what each of its assignments
// is to be doing, and so can be repeated, or lost, without harm.
package wire

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/audit"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
)

// Routes. The last five are below a step; see [StepRoute].
const (
	Prefix       = "/worker/v1"
	TermsRoute   = Prefix + "/terms"
	SessionRoute = Prefix + "/session"
	PollRoute    = Prefix + "/poll"

	SourceRoute = "/source"
	BrokerRoute = "/broker"
	TunnelRoute = "/tunnel"
	EventsRoute = "/events"
	ResultRoute = "/result"
)

// StepRoute is where the routes of one step begin.
func StepRoute(assignment string, seq int) string {
	return fmt.Sprintf("%s/assignments/%s/steps/%d", Prefix, assignment, seq)
}

const (
	// SessionHeader holds a secret that the worker makes up for each session.
	SessionHeader = "Minion-Session"
	// TargetHeader holds what a sandbox asked for: "METHOD /path", or host:port.
	// In the URL, that could lead a request with the worker's token elsewhere.
	TargetHeader = "Minion-Target"
)

// Terms are what a worker must prove before it opens a session.
type Terms struct {
	Name         string  `json:"name"`
	LeaseSeconds int     `json:"lease_seconds"`
	Models       []Model `json:"models"`
}

// Lease is how long the orchestrator goes on without a poll.
func (t Terms) Lease() time.Duration { return time.Duration(t.LeaseSeconds) * time.Second }

// A Model is one that jobs may use, with what the broker lets through for it.
type Model struct {
	job.Model
	Unlisted    bool     `json:"unlisted"`
	AllowFields []string `json:"allow_fields"`
	AllowKinds  []string `json:"allow_kinds"`
}

// A Hello opens a session, and says that the preflight has passed.
type Hello struct {
	// Capacity can only lower the profile's; 0 leaves that.
	Capacity int  `json:"capacity"`
	Once     bool `json:"once"`
}

// A Poll says how far the worker has got with each assignment, by its ID.
type Poll struct {
	Assignments map[string]Place `json:"assignments"`
	// Draining asks for no further assignment.
	Draining bool `json:"draining"`
	// AtOnce asks for an answer even without news, since the worker's lease is running low.
	AtOnce bool `json:"at_once"`
}

// A Place is an assignment's latest step, from 1.
type Place struct {
	Seq int `json:"seq"`
	// Cancelled says that the step is to end at once.
	Cancelled bool `json:"cancelled"`
}

// Orders answers a poll. An assignment that it leaves out is over.
type Orders struct {
	Assignments map[string]Order `json:"assignments"`
}

// An Order has its step only if that is new to the worker.
type Order struct {
	Place
	Step *Step `json:"step,omitempty"`
}

// A Kind names a method of [executor.Workspace], or its opening.
type Kind string

// The kinds of step.
const (
	Open       Kind = "open"
	HasProgram Kind = "has_program"
	Setup      Kind = "setup"
	Call       Kind = "call"
	Collect    Kind = "collect"
	Check      Kind = "check"
	Report     Kind = "report"
	Validate   Kind = "validate"
	Advance    Kind = "advance"
	Transcript Kind = "transcript"
)

// A Step has the fields that its kind needs.
type Step struct {
	Kind Kind   `json:"kind"`
	Job  string `json:"job"` // for the log

	Repository int64           `json:"repository,omitempty"`
	Source     source.Snapshot `json:"source,omitzero"`
	Writable   bool            `json:"writable,omitempty"`

	Program   string       `json:"program,omitempty"`
	Command   job.Check    `json:"command,omitzero"`
	Candidate *job.Patch   `json:"candidate,omitempty"`
	Terms     job.FixTerms `json:"terms,omitzero"`
	Skills    []job.Skill  `json:"skills,omitempty"`
	Files     job.Report   `json:"files,omitempty"`

	Model        job.Model       `json:"model,omitzero"`
	Prompt       string          `json:"prompt,omitempty"`
	Schema       json.RawMessage `json:"schema,omitempty"`
	Conversation string          `json:"conversation,omitempty"`
	Resume       bool            `json:"resume,omitempty"`
	Frozen       bool            `json:"frozen,omitempty"`
	ReportAccess executor.Access `json:"report_access,omitempty"`
	Lookups      bool            `json:"lookups,omitempty"`
	Servers      []job.Server    `json:"servers,omitempty"`
	Environment  job.Environment `json:"environment,omitzero"`
}

// An Event is something to show while a call runs.
type Event struct {
	Kind agent.EventKind `json:"kind"`
	Text string          `json:"text"`
}

// Bounds on what a worker sends.
const (
	MaxMessageBytes = 1 << 20 // but for a result
	MaxEventBytes   = 8 << 10
	MaxEvents       = 16 // in one message, however their text is escaped
	MaxAnswerBytes  = 4 << 20
)

// A Result is a worker's claim of how a step went.
type Result struct {
	Error *Error `json:"error,omitempty"`

	Answer    []byte `json:"answer,omitempty"`
	BadAnswer bool   `json:"bad_answer,omitempty"`
	// Failure is why a call gave no answer, or a command failed.
	Failure string `json:"failure,omitempty"`
	Output  string `json:"output,omitempty"`

	Changes []job.File `json:"changes,omitempty"`
	Ignored []string   `json:"ignored,omitempty"`
	Files   job.Report `json:"files,omitempty"`
	// Session is the CLI's name for the conversation in Files.
	Session string `json:"session,omitempty"`
}

// MaxResultBytes is what an honest result of the step can take. Bytes travel in base64.
func (s Step) MaxResultBytes() int64 {
	var content int
	switch s.Kind {
	case Call:
		content = MaxAnswerBytes
	case Collect:
		content = s.Terms.MaxFileBytes() + s.Terms.MaxFiles*4096
	case Transcript:
		content = job.MaxTranscriptBytes
	case Report:
		content = len(audit.Files) * audit.MaxFileBytes
	}
	return int64(content)*3/2 + MaxMessageBytes
}

// MaxResultValues bounds the JSON values in a result, each of which takes far more memory than text.
func (s Step) MaxResultValues() int { return 1024 + 8*s.Terms.MaxFiles }

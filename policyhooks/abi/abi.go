// Package abi defines the documents that a policy is given and the answers that
// it may return. Fields are only ever added, so a policy must ignore those that
// it does not know. docs/policy-abi.md has the calling convention.
package abi

import (
	"cmp"
	"encoding/json"
	"time"
)

// Version is that of the ABI. A module marks it by exporting minion_abi_v1.
const Version = 1

// A Hook is a question that a policy can answer, by the name of its export.
type Hook string

// The hooks.
const (
	AdmitRequest     Hook = "admit_request"
	AdmitToolCall    Hook = "admit_tool_call"
	AdmitPublication Hook = "admit_publication"
	RenderGuidance   Hook = "render_guidance"
	RenderReply      Hook = "render_reply"
	RenderEvent      Hook = "render_event"
)

// Hooks lists them all. A hook's place is its bit in the result of minion_hooks.
func Hooks() []Hook {
	return []Hook{AdmitRequest, AdmitToolCall, AdmitPublication, RenderGuidance, RenderReply, RenderEvent}
}

// Admits reports whether the hook gives an [Admission], and not a [Rendering].
func (h Hook) Admits() bool { return h == AdmitRequest || h == AdmitToolCall || h == AdmitPublication }

// Common is how every document starts.
type Common struct {
	ABI  int  `json:"abi"`
	Hook Hook `json:"hook"`
	// Now is the real time. The clock that the module can read is not.
	Now time.Time `json:"now"`
	// Settings is the policy's table of that name in the configuration.
	Settings json.RawMessage `json:"settings" jsonschema:"type=object"`
	Request  Request         `json:"request"`
}

// Start returns the part that all documents have.
func (c Common) Start() Common { return c }

// A Request is the command that a job answers.
type Request struct {
	// Command is the name that was typed.
	Command string `json:"command"`
	// Action is what the engine does for it, such as "review".
	Action string `json:"action"`
	// Notes are the lines after the command.
	Notes      string     `json:"notes"`
	Repository Repository `json:"repository"`
	Requester  Requester  `json:"requester"`
	Thread     Thread     `json:"thread"`
}

// A Repository is where a request was made.
type Repository struct {
	ID int64 `json:"id"`
	// Name is owner/name.
	Name    string `json:"name"`
	Private bool   `json:"private"`
}

// A Requester is who asked. Trust the ID: a login can pass to someone else.
type Requester struct {
	ID    int64  `json:"id"`
	Login string `json:"login"`
	// Permission is "write", "maintain" or "admin".
	Permission string `json:"permission"`
}

// A Thread is an issue or a pull request.
type Thread struct {
	// Kind is "issue" or "pull_request".
	Kind   string `json:"kind"`
	Number int    `json:"number"`
	// Title may be a stranger's text.
	Title  string   `json:"title"`
	Labels []string `json:"labels"`
	// FromFork says that a pull request's head is in another repository.
	FromFork bool `json:"from_fork"`
}

// RequestInput is given to admit_request, once every mechanical check has passed.
type RequestInput struct {
	Common
	Usage  Usage  `json:"usage"`
	Limits Limits `json:"limits"`
}

// Usage counts what came before this request. Requests are admitted one at a
// time, so none is missing.
type Usage struct {
	Requester  Counts `json:"requester"`
	Repository Counts `json:"repository"`
	Total      Counts `json:"total"`
}

// Counts leave out jobs that were refused before they cost anything.
type Counts struct {
	JobsLastHour int `json:"jobs_last_hour"`
	// JobsLastDay covers the last 24 hours.
	JobsLastDay int `json:"jobs_last_day"`
	// OpenJobs are held, queued, running or publishing.
	OpenJobs int `json:"open_jobs"`
	// TokensLastDay is for calls that began in the last 24 hours. As in a budget, a cache read counts a tenth.
	TokensLastDay int64 `json:"tokens_last_day"`
}

// Limits are what the job gets unless a policy narrows them.
type Limits struct {
	MaxRuntimeMinutes int    `json:"max_runtime_minutes"`
	JobTokens         int64  `json:"job_tokens"`
	CleanReviews      int    `json:"clean_reviews"`
	Model             string `json:"model"`
	Effort            string `json:"effort"`
	// ApprovedModels are the others that a policy may pick.
	ApprovedModels []Model `json:"approved_models"`
}

// Pick returns the model that a narrowing comes to, and whether it is the job's
// own or an approved one. Without a model that is the job's, and without an
// effort the first at which the model may be used.
func (l Limits) Pick(n Narrow) (Model, bool) {
	for _, m := range append([]Model{{l.Model, l.Effort}}, l.ApprovedModels...) {
		if m.Model == cmp.Or(n.Model, l.Model) && m.Effort == cmp.Or(n.Effort, m.Effort) {
			return m, true
		}
	}
	return Model{}, false
}

// A Model is a model at one effort.
type Model struct {
	Model  string `json:"model"`
	Effort string `json:"effort"`
}

// ToolCallInput is given to admit_tool_call, before the CLI sees the call.
type ToolCallInput struct {
	Common
	ToolCall ToolCall `json:"tool_call"`
}

// A ToolCall is something that the model wants the CLI to do.
type ToolCall struct {
	// Provider is "codex" or "claude".
	Provider string `json:"provider"`
	// Role is the model's part in the job, such as "main".
	Role string `json:"role"`
	// Tool is the CLI's own name for it, such as "Bash", "exec_command" or "exec".
	Tool string `json:"tool"`
	// Input is the tool's argument: an object, or a string for a tool that takes free text.
	Input json.RawMessage `json:"input"`
	// Command is the shell command, if the tool runs one or types into one.
	Command string `json:"command"`
	// Code is the JavaScript of Codex's code mode, from which most of its models run their commands.
	Code string `json:"code"`
	// Calls is how many tool calls came before this one in the job.
	Calls int `json:"calls"`
	// ConsecutiveFailures is how many of the latest ones failed or were blocked.
	ConsecutiveFailures int `json:"consecutive_failures"`
}

// PublicationInput is given to admit_publication, before any write.
type PublicationInput struct {
	Common
	Result Result `json:"result"`
}

// A Result is a job's validated work. Its text is the model's.
type Result struct {
	// Commit is the one that was examined.
	Commit   string    `json:"commit"`
	Text     string    `json:"text"`
	Findings []Finding `json:"findings"`
	// Changes are those that a fix makes, or else those of the pull request.
	Changes []Change `json:"changes"`
	// Checks are those that ran on a fix. All of them passed.
	Checks []Check `json:"checks"`
	// Verdicts are the critic's, in order.
	Verdicts []Verdict `json:"verdicts"`
	// Caveats are the engine's, and are posted whatever a policy renders.
	Caveats []string `json:"caveats"`
	// Output is an agent's, and fits its schema. Other jobs have none.
	Output json.RawMessage `json:"output,omitempty"`
	// Tokens is what the job used. As in a budget, a cache read counts a tenth.
	Tokens int64 `json:"tokens"`
}

// A Check is a required check that the engine ran.
type Check struct {
	ID     string `json:"id"`
	Passed bool   `json:"passed"`
}

// A Verdict is the outcome of one call of the critic.
type Verdict struct {
	Round int `json:"round"`
	// Phase is "full" for a fresh review, or "verification" of earlier findings.
	Phase    string `json:"phase"`
	Findings int    `json:"findings"`
	// Blockers is how many of the findings block.
	Blockers int `json:"blockers"`
}

// A Finding is one defect that a review names.
type Finding struct {
	// Severity is "critical", "high", "medium" or "low".
	Severity string `json:"severity"`
	Title    string `json:"title"`
	Body     string `json:"body"`
	// Path is empty for a finding about the change as a whole.
	Path string `json:"path"`
	// Line is 0 for a finding about a file as a whole.
	Line int `json:"line"`
	// Inline says that it is posted as a line comment, and not in the body.
	Inline bool `json:"inline"`
}

// A Change is one path that differs.
type Change struct {
	Path string `json:"path"`
	// OldPath differs from Path after a rename.
	OldPath string `json:"old_path"`
	// Status is "added", "modified", "deleted" or "renamed".
	Status string `json:"status"`
	// Bytes is the file's size after the change.
	Bytes int64 `json:"bytes"`
}

// GuidanceInput is given to render_guidance, when a prompt is built.
type GuidanceInput struct {
	Common
	Guidance Guidance `json:"guidance"`
}

// Guidance is the operator's own part of a prompt.
type Guidance struct {
	// Role is the model's part in the job, such as "main".
	Role string `json:"role"`
	// Text is what the policies before this one have written; empty for the first.
	Text string `json:"text"`
}

// ReplyInput is given to render_reply.
type ReplyInput struct {
	Common
	Reply Reply `json:"reply"`
}

// A Reply is a result that is about to be posted.
type Reply struct {
	// Kind is "review" or "comment".
	Kind string `json:"kind"`
	// Body is the Markdown that follows the marker, the commit line and the
	// caveats, as the policies before this one have left it.
	Body   string `json:"body"`
	Result Result `json:"result"`
}

// EventInput is given to render_event.
type EventInput struct {
	Common
	Event Event `json:"event"`
}

// An Event is a line of the live display, as the policies before this one have left it.
type Event struct {
	// Kind is "say", "tool", "result" or "notice" from a call, or else a step
	// of the job, such as "metered" or "ended".
	Kind  string `json:"kind"`
	Text  string `json:"text"`
	Style Style  `json:"style"`
}

package abi

// An Action is what an answer says to do.
type Action string

// The actions of an [Admission], from the most lenient to the strictest, and of a [Rendering].
const (
	Allow Action = "allow"
	Hold  Action = "hold"
	Block Action = "block"

	Default Action = "default"
	Text    Action = "text"
	Hide    Action = "hide"
)

// An Admission is the answer to an admit hook.
type Admission struct {
	Action Action `json:"action"`
	// Reason is shown to the requester for a block, to the model for a blocked
	// tool call, and to the operator for a hold.
	Reason string `json:"reason,omitempty"`
	Narrow Narrow `json:"narrow,omitzero"`
}

// Narrow tightens a job that admit_request allows. What is left out stays as
// it is, and whatever would widen a limit blocks the request.
type Narrow struct {
	MaxRuntimeMinutes int   `json:"max_runtime_minutes,omitempty" jsonschema:"minimum=1"`
	JobTokens         int64 `json:"job_tokens,omitempty" jsonschema:"minimum=1"`
	CleanReviews      int   `json:"clean_reviews,omitempty" jsonschema:"minimum=0,maximum=20"`
	// Model and Effort must together be one of limits.approved_models.
	Model  string `json:"model,omitempty"`
	Effort string `json:"effort,omitempty"`
}

// A Rendering is the answer to a render hook.
type Rendering struct {
	Action Action `json:"action"`
	// Value replaces the text.
	Value string `json:"value,omitempty" jsonschema:"minLength=1"`
	Style Style  `json:"style,omitempty" jsonschema:"enum=plain,enum=bold,enum=dim,enum=red,enum=green,enum=yellow,enum=blue,enum=magenta,enum=cyan"`
}

// A Style is how a terminal shows a line.
type Style string

// The styles.
const (
	Plain   Style = "plain"
	Bold    Style = "bold"
	Dim     Style = "dim"
	Red     Style = "red"
	Green   Style = "green"
	Yellow  Style = "yellow"
	Blue    Style = "blue"
	Magenta Style = "magenta"
	Cyan    Style = "cyan"
)

package job

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/minion-appliance/minion/internal/text"
)

// An Agent is an operator's folder of instructions, with its parameters filled in.
type Agent struct {
	Name   string          `json:"name"`
	Text   string          `json:"text"`
	Params json.RawMessage `json:"params,omitempty"`
	// Output is the schema of its output with the files that it refers to, or empty for none.
	Output map[string]json.RawMessage `json:"output,omitempty"`
	// Files are its instructions and its preamble, by name. Text has them too.
	Files          map[string]string `json:"files,omitempty"`
	HasInputSchema bool              `json:"has_input_schema,omitempty"`
}

// An Environment is what an agent adds to the model's sandbox. Its JSON is part of the worker protocol.
type Environment struct {
	Variables []string          `json:"variables,omitempty"` // as NAME=VALUE
	Files     map[string]string `json:"files,omitempty"`     // by their paths in the sandbox
}

// A Retrospective is what the main model says of its own work. It is private.
type Retrospective struct {
	Worked   string `json:"worked"`
	Confused string `json:"confused"`
	Wish     string `json:"wish"`
}

// A Server is an operator's MCP server, which the CLI starts in the sandbox.
type Server struct {
	Name    string            `json:"name"`
	Command []string          `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
}

// MaxLookups bounds what one job takes of GitHub's rate limit.
const MaxLookups = 50

// LookedUp records what a tool that reads GitHub gave the model.
type LookedUp struct {
	Tool   string `json:"tool"`
	Number int    `json:"number,omitempty"` // of the thread that it was asked for
	Text   string `json:"text"`
}

func (f LookedUp) String() string {
	return fmt.Sprintf("looked up %s: %s", strings.TrimSuffix(fmt.Sprint(f.Tool, " ", f.Number), " 0"), text.Count(len(f.Text), "byte"))
}

func (LookedUp) apply(j *Job, at time.Time) error {
	j.LookedUp++
	return require(j.live(at), j.callOpen(), j.LookedUp <= MaxLookups)
}

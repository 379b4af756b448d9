// Package agent knows the Codex and Claude CLIs: how to start each so that it
// loads nothing from a checkout, and how to read what it prints. It starts no
// process itself.
package agent

import (
	"encoding/json"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
)

// WorkDir is where a CLI starts. It is empty and lies outside the checkout,
// because both CLIs load instructions and settings from where they start.
const WorkDir = sandbox.Home + "/work"

// A Run is one call of a CLI.
type Run struct {
	Model, Effort string
	Schema        json.RawMessage
	// InnerSandbox turns on the CLI's own sandbox, as a second layer.
	InnerSandbox bool
	// Writable is a folder that commands may change, or empty.
	Writable string
	// SubAgents lets Codex start others, which go through the broker as it does.
	SubAgents bool
	// Resume is the session to go on with, or empty.
	Resume string
	Access Access
	// Lookups has the CLI use the MCP server at [ToolsRoute].
	Lookups bool
	Servers []job.Server
}

// ToolsRoute is where the broker's socket serves the job's own tools.
const ToolsRoute = "/mcp"

const toolsServer, toolsURL = "minion", "http://" + sandbox.Address + ToolsRoute

// Access is how a CLI reaches its model.
type Access int

// The kinds of Access.
const (
	// Brokered sends plain requests to the broker, which adds the key.
	Brokered Access = iota
	// ByLogin uses the login in the CLI's folder, through a tunnel. The CLI's
	// own sandbox is on, and hides both from commands.
	ByLogin
	// AsIfByLogin confines commands as ByLogin does, and is Brokered otherwise,
	// so that a preflight can prove the confinement without a provider.
	AsIfByLogin
)

// Login says how a CLI keeps and uses a subscription's login.
type Login struct {
	// Folder is the CLI's own, in a sandbox. File, within it, holds the login.
	Folder, File string
	// Tokens are the places of the secrets in that file's JSON.
	Tokens []string
	// Hosts are all that the CLI needs to reach, as host:port.
	Hosts []string
	// Aliases are names under which commands run the CLI. It links them in Folder, which is hidden.
	Aliases []string
	// SignIn asks a person to log in, with no browser on this host.
	SignIn Command
	// Asks says that SignIn needs something typed.
	Asks bool
}

// A Command is how to start a CLI in a sandbox.
type Command struct {
	Args  []string // after the program
	Env   []string
	Files []sandbox.File
	Stdin string
}

// A CLI is one provider's command line program.
type CLI interface {
	// Call starts a run. The prompt goes on standard input, which has no size
	// limit, and must begin with our own text: Claude obeys a leading slash.
	Call(run Run, prompt string) Command
	// Interact opens its own interface on run.Resume.
	Interact(run Run) Command
	// Sessions is the folder that must outlive a call for it to be resumed. It
	// holds transcripts, and nothing that the CLI takes as settings.
	Sessions() string
	// Login describes its saved login.
	Login() Login
	// NewStream reads the output of one Call.
	NewStream() Stream
	// Help prints the options that Call can use.
	Help() Command
	// ListModels asks for the catalogue without inference.
	ListModels() Command
	// ParseModels reads the output of ListModels.
	ParseModels(output []byte) (Catalogue, error)
}

// For returns a provider's CLI.
func For(p modelapi.Provider) CLI {
	if p == modelapi.Claude {
		return claude{}
	}
	return codex{}
}

// A Stream follows a CLI's output. It skips lines that it does not know.
type Stream interface {
	// Read takes one line and says what happened in it.
	Read(line []byte) []Event
	// Outcome is nil until the CLI has said how the run ended, and then never
	// changes. The exit status adds nothing: both CLIs can exit 0 after a failure.
	Outcome() *Outcome
}

// An Outcome is an answer, not yet validated, or else the CLI's account of why
// there is none.
type Outcome struct {
	Answer  []byte
	Session string
	Failure string
	// BadAnswer says that the failure is the model's: it gave no answer that fits.
	BadAnswer bool
	// Usage is the CLI's count for the whole session so far, or nil if it gave none.
	Usage *modelapi.Usage
	// TurnedAway says that, by the CLI's account, the provider did no work: it
	// refused the login, is at a limit, or is down.
	TurnedAway bool
	// PolicyRefusal says that, by the CLI's account, the provider's usage policy forbids the task.
	PolicyRefusal bool
}

// tokens bounds a CLI's count, so that no sum of counts is negative or overflows.
func tokens(count int64) int64 { return min(max(0, count), 1<<40) }

// An Event is something to show while a call runs. Its text is the model's.
type Event struct {
	Kind EventKind
	Text string
}

// An EventKind says what an Event's text is.
type EventKind string

// The kinds of event.
const (
	Said       EventKind = "say"    // the model's commentary
	ToolCall   EventKind = "tool"   // a command that it runs, or another tool that it uses
	ToolResult EventKind = "result" // the command's output
	Notice     EventKind = "notice" // the CLI's own warning, such as a retry
)

// EventKinds lists them all.
var EventKinds = []EventKind{Said, ToolCall, ToolResult, Notice}

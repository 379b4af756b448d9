package modelapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// A Request is what a stand-in for a model needs to know of an inference call.
type Request struct {
	Provider Provider
	Model    string
	Stream   bool
	// Schema is what the final answer must match; nil if it is free text.
	Schema       json.RawMessage
	StrictSchema bool
	// Said holds the user's turns, and Results the tool results, in order.
	Said    []string
	Results []ToolResult

	tools map[string]bool // by name, and within a namespace also as "namespace.name"
}

// A ToolResult is what a tool gave back for one call.
type ToolResult struct{ CallID, Text string }

// AnswerTool is how Claude returns a structured answer.
const AnswerTool = "StructuredOutput"

// A part is a message, an item, a content block or a tool of either API.
type part struct {
	Type, Role, Name, Text string
	CallID                 string          `json:"call_id"`
	ToolUseID              string          `json:"tool_use_id"`
	InputSchema            json.RawMessage `json:"input_schema"`
	Content, Output, Tools parts
}

// parts also reads the short form, a bare string.
type parts []part

func (p *parts) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*p = parts{{Text: text}}
		return nil
	}
	return json.Unmarshal(data, (*[]part)(p))
}

func (p parts) text() string {
	var all strings.Builder
	for _, each := range p {
		all.WriteString(each.Text)
	}
	return all.String()
}

// ParseRequest reads the body of an inference call.
func ParseRequest(p Provider, body []byte) (Request, error) {
	var wire struct {
		Model                  string
		Stream                 bool
		Input, Messages, Tools parts
		Text                   struct {
			Format struct {
				Strict bool
				Schema json.RawMessage
			}
		}
	}
	if err := json.Unmarshal(body, &wire); err != nil {
		return Request{}, fmt.Errorf("read the inference request: %w", err)
	}
	r := Request{
		Provider: p, Model: wire.Model, Stream: wire.Stream, tools: map[string]bool{},
		Schema: wire.Text.Format.Schema, StrictSchema: wire.Text.Format.Strict,
	}
	r.offer(wire.Tools)
	for _, item := range append(wire.Input, wire.Messages...) {
		r.offer(item.Tools)
		if strings.HasSuffix(item.Type, "_call_output") {
			r.Results = append(r.Results, ToolResult{item.CallID, item.Output.text()})
		}
		for _, block := range item.Content {
			if block.Type == "tool_result" {
				r.Results = append(r.Results, ToolResult{block.ToolUseID, block.Content.text()})
			}
		}
		if item.Role == "user" {
			r.Said = append(r.Said, item.Content.text())
		}
	}
	return r, nil
}

func (r *Request) offer(tools parts) {
	for _, tool := range tools {
		r.tools[tool.Name] = true
		if tool.Name == AnswerTool {
			r.Schema = tool.InputSchema
		}
		for _, inner := range tool.Tools {
			r.tools[tool.Name+"."+inner.Name] = true
		}
		r.offer(tool.Tools)
	}
}

// A ToolCall asks the CLI to use one of its tools.
type ToolCall struct {
	ID, Name, Namespace string
	Input               string // a JSON object, unless Freeform
	Freeform            bool
}

// codeModeShell runs a command to its end from Codex's JavaScript tool.
const codeModeShell = `// @exec: {"yield_time_ms": 600000}
let step = await tools.exec_command({cmd: %s, yield_time_ms: 30000});
let output = step.output;
while (step.session_id != null) {
  step = await tools.write_stdin({session_id: step.session_id, chars: "", yield_time_ms: 30000});
  output += step.output;
}
text(output + "\nProcess exited with code " + step.exit_code);`

// Shell builds the call that runs a command, with whichever tool the request offers.
func (r Request) Shell(id, command string) (*ToolCall, error) {
	quoted, _ := json.Marshal(command) // a string always encodes
	switch {
	case r.tools["Bash"]:
		return &ToolCall{ID: id, Name: "Bash", Input: fmt.Sprintf(`{"command":%s,"timeout":600000}`, quoted)}, nil
	case r.tools["exec_command"]:
		return &ToolCall{ID: id, Name: "exec_command", Input: fmt.Sprintf(`{"cmd":%s,"yield_time_ms":30000}`, quoted)}, nil
	case r.tools["exec"]:
		return &ToolCall{ID: id, Name: "exec", Input: fmt.Sprintf(codeModeShell, quoted), Freeform: true}, nil
	}
	return nil, errors.New("the CLI offers no tool that runs a command")
}

// MCP builds the call of a server's tool, in whichever way the request offers it.
func (r Request) MCP(id, server, tool string, arguments json.RawMessage) (*ToolCall, error) {
	switch namespace, whole := "mcp__"+server, "mcp__"+server+"__"+tool; {
	case r.tools[whole]:
		return &ToolCall{ID: id, Name: whole, Input: string(arguments)}, nil
	case r.tools[namespace+"."+tool]:
		return &ToolCall{ID: id, Namespace: namespace, Name: tool, Input: string(arguments)}, nil
	case r.tools["exec"]:
		return &ToolCall{ID: id, Name: "exec", Input: fmt.Sprintf("for (const part of (await tools.%s(%s)).content) text(part.text);", whole, arguments), Freeform: true}, nil
	}
	return nil, fmt.Errorf("the CLI does not offer the tool %s of %s", tool, server)
}

// Builtin builds the call of one of the CLI's own tools.
func (r Request) Builtin(id, tool string, arguments json.RawMessage) (*ToolCall, error) {
	if !r.tools[tool] {
		return nil, fmt.Errorf("the CLI does not offer the tool %s", tool)
	}
	return &ToolCall{ID: id, Name: tool, Input: string(arguments)}, nil
}

// Delegate builds the two calls with which Codex starts a sub-agent and waits for it.
func Delegate(task string) [2]ToolCall {
	quoted, _ := json.Marshal(task) // a string always encodes
	return [2]ToolCall{
		{Namespace: "collaboration", Name: "spawn_agent", Input: fmt.Sprintf(`{"task_name":"helper","fork_turns":"none","message":%s}`, quoted)},
		{Namespace: "collaboration", Name: "wait_agent", Input: `{"timeout_ms":120000}`},
	}
}

// Answer builds the reply that gives document as the final answer.
func (r Request) Answer(id, document string) Reply {
	if r.tools[AnswerTool] && json.Valid([]byte(document)) {
		return Reply{ID: id, Call: &ToolCall{ID: id, Name: AnswerTool, Input: document}}
	}
	return Reply{ID: id, Text: document}
}

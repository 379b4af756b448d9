package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"

	"github.com/minion-appliance/minion/internal/text"
)

// A Script says what the model does in one conversation: it waits, runs each
// command in the checkout, and answers.
type Script struct {
	DelaySeconds float64   `json:"delay_seconds,omitempty"`
	Run          []string  `json:"run,omitempty"`
	Say          string    `json:"say,omitempty"`
	Findings     []Finding `json:"findings,omitempty"`
	// Commit is the message of a change. Without it, Say is.
	Commit string `json:"commit,omitempty"`
	// Answer, if set, is given as it is, valid or not.
	Answer *string `json:"answer,omitempty"`

	// Tools are used after the commands.
	Tools []ToolUse `json:"tools,omitempty"`
	// Output is an agent's. Without it, the least that fits its schema is given.
	Output json.RawMessage `json:"output,omitempty"`
	Wish   string          `json:"wish,omitempty"`
	// Fixed numbers the earlier findings that are, and Declined the review threads that are not mended.
	Fixed    []int `json:"fixed,omitempty"`
	Declined []int `json:"declined,omitempty"`
	// Tasks are the scripts of a delivery's tasks, and Final that of its final review.
	Tasks    []Script `json:"tasks,omitempty"`
	Final    *Script  `json:"final,omitempty"`
	Question string   `json:"question,omitempty"`

	// Delegate is a task for a sub-agent of Codex, which is started after the commands.
	Delegate string `json:"delegate,omitempty"`

	// Refutations is the private part of an answer that a critic will read.
	Refutations string `json:"refutations,omitempty"`
	// Revisions are the scripts of the second and later rounds; the last is repeated.
	Revisions []Script `json:"revisions,omitempty"`
	// Verdicts are the scripts of the critic's calls, in order. After them it approves.
	Verdicts []Script `json:"verdicts,omitempty"`
	// Blockers and Nits are the findings of a verdict.
	Blockers []string `json:"blockers,omitempty"`
	Nits     []string `json:"nits,omitempty"`

	// Think is sent as reasoning, and Remark as text, before each command.
	Think  string `json:"think,omitempty"`
	Remark string `json:"remark,omitempty"`
	// InputTokens replaces the count of each response that runs a command. A
	// large one makes the CLI compact the conversation.
	InputTokens int64   `json:"input_tokens,omitempty"`
	Gzip        bool    `json:"gzip,omitempty"`
	Faults      []Fault `json:"faults,omitempty"`
}

// A ToolUse is a call of an MCP server's tool. The server is minion's own unless one is named.
type ToolUse struct {
	Server    string          `json:"server,omitempty"`
	Builtin   bool            `json:"builtin,omitempty"` // the tool is the CLI's own, and no server's
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// A Finding is one of a review. Only Title is needed.
type Finding struct {
	Title      string  `json:"title"`
	Body       string  `json:"body"`
	Severity   string  `json:"severity"`
	Path       string  `json:"path"`
	Side       string  `json:"side"`
	StartLine  *int    `json:"start_line"`
	Line       *int    `json:"line"`
	Suggestion *string `json:"suggestion"`
}

// ReadScript reads a script from a JSON file.
func ReadScript(path string) (script Script, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return script, err
	}
	in := json.NewDecoder(bytes.NewReader(text.UTF8(data)))
	in.DisallowUnknownFields()
	if err = in.Decode(&script); err == nil {
		if _, after := in.Token(); !errors.Is(after, io.EOF) {
			err = errors.New("there is text after the closing brace")
		}
	}
	if err != nil {
		return script, fmt.Errorf(`%s: %w; a script looks like {"run": ["ls"], "say": "text"}`, path, err)
	}
	for _, fault := range script.Faults {
		if err := fault.check(); err != nil {
			return script, fmt.Errorf("%s: %w", path, err)
		}
	}
	return script, nil
}

func (s Script) fault(request int) Fault {
	for _, f := range s.Faults {
		if f.Request == 0 || f.Request == request {
			return f
		}
	}
	return Fault{}
}

var stagePattern = regexp.MustCompile(`(?m)^(?:This is task (\d+) of|Every task is committed)`)

// forStage picks the part of the script for a stage of a delivery, as stagePattern has matched it.
func (s Script) forStage(stage []string) Script {
	if stage == nil {
		return s
	} else if stage[1] == "" && s.Final != nil {
		return *s.Final
	} else if n, _ := strconv.Atoi(stage[1]); n > 0 && n <= len(s.Tasks) {
		return s.Tasks[n-1]
	}
	return s
}

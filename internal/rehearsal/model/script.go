package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/internal/text"
)

// A Script says what the model does in one conversation: it waits, runs each
// command in the checkout, and answers.
type Script struct {
	DelaySeconds float64   `json:"delay_seconds,omitempty"`
	Run          []string  `json:"run,omitempty"`
	Say          string    `json:"say,omitempty"`
	Findings     []Finding `json:"findings,omitempty"`
	// Answer, if set, is given as it is, valid or not.
	Answer *string `json:"answer,omitempty"`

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

// A Fault spoils the response to some of a conversation's requests.
type Fault struct {
	// Request counts from 1; 0 means every one.
	Request    int  `json:"request,omitempty"`
	Status     int  `json:"status,omitempty"`
	RetryAfter int  `json:"retry_after,omitempty"`
	Cut        bool `json:"cut,omitempty"`   // the stream breaks off before its end
	Empty      bool `json:"empty,omitempty"` // the stream ends before it begins
	Stall      bool `json:"stall,omitempty"` // no response ever comes
	NoUsage    bool `json:"no_usage,omitempty"`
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

// answer fills in those fields that a schema has.
func (s Script) answer(schema json.RawMessage) string {
	if s.Answer != nil {
		return *s.Answer
	}
	type objection struct {
		Text     string `json:"text"`
		Blocking bool   `json:"blocking"`
	}
	say, findings, objections := cmp.Or(s.Say, "The script has nothing to say."), []Finding{}, []objection{}
	for _, f := range s.Findings {
		f.Severity, f.Side = cmp.Or(f.Severity, "medium"), cmp.Or(f.Side, "new")
		findings = append(findings, f)
	}
	for i, text := range slices.Concat(s.Blockers, s.Nits) {
		objections = append(objections, objection{text, i < len(s.Blockers)})
	}
	fields := map[string]any{"summary": say, "answer": say, "findings": findings, "refutations": s.Refutations}
	if isVerdict(schema) {
		fields = map[string]any{"findings": objections, "review_complete": true, "approved": len(objections) == 0}
	}
	maps.DeleteFunc(fields, func(name string, _ any) bool { return !gjson.GetBytes(schema, "properties."+name).Exists() })
	document, _ := json.Marshal(fields) // strings and numbers always encode
	return string(document)
}

func isVerdict(schema json.RawMessage) bool {
	return gjson.GetBytes(schema, "properties.review_complete").Exists()
}

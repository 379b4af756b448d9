package agent

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

var transcripts = []string{
	`{"type":"thread.started","thread_id":"t"}
{"type":"item.started","item":{"type":"command_execution","command":"/bin/bash -c 'ls -l'"}}
{"type":"item.completed","item":{"type":"command_execution","aggregated_output":"\n{\"type\":\"turn.completed\"}\n"}}
{"type":"item.completed","item":{"type":"agent_message","text":"{\"answer\":\"a\"}"}}
{"type":"turn.completed","usage":{"input_tokens":1000,"cached_input_tokens":400,"output_tokens":50}}`,
	`{"type":"error","message":"status: 429"}
{"type":"turn.failed","error":{"message":"status: 429"}}`,
	`{"type":"item.completed","item":{"type":"reasoning","text":"Hm."}}
{"type":"turn.failed","error":{"message":"usage limit"}}`,
	`{"type":"assistant","message":{"content":[{"type":"text","text":"a"},{"type":"tool_use","id":"c","name":"Bash","input":{"command":"ls"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c","content":"x"}]}}
{"type":"result","terminal_reason":"completed","session_id":"s","structured_output":{"answer":"a"},"modelUsage":{"m":{"inputTokens":6,"outputTokens":5}}}`,
	`{"type":"system","subtype":"api_retry","error":"rate_limit","error_status":429}
{"type":"result","subtype":"success","is_error":true,"result":"API Error"}`,

	// Counts that would give a budget back.
	`{"type":"turn.completed","usage":{"input_tokens":1,"output_tokens":-9}}`,
	`{"type":"result","modelUsage":{"a":{"inputTokens":9223372036854775807},"b":{"inputTokens":1}}}`,
	// Work that only an answer or a command's result shows.
	`{"type":"system","subtype":"api_retry","error":"rate_limit","error_status":429}
{"type":"result","terminal_reason":"completed","structured_output":{}}`,
	`{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c","content":"x"}]}}
{"type":"system","subtype":"api_retry","error":"rate_limit","error_status":429}
{"type":"result","is_error":true}`,
	`{"type":"turn.completed"}
{"type":"turn.failed","error":{"message":"usage limit"}}`,
}

// FuzzStream reads any output as each CLI's. A call that was turned away is
// made again, so that verdict must never stand beside a sign of work.
func FuzzStream(f *testing.F) {
	for _, transcript := range transcripts {
		f.Add([]byte(transcript))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		for _, p := range modelapi.Providers {
			stream, worked := For(p).NewStream(), false
			for line := range bytes.Lines(output) {
				before, events := stream.Outcome(), stream.Read(line)
				outcome := stream.Outcome()
				if !json.Valid(line) && (events != nil || outcome != before) {
					t.Fatalf("%s acts on %q, which is not JSON", p, line)
				}
				if before != nil && outcome != before {
					t.Fatalf("%s replaces its outcome on %q", p, line)
				}
				worked = worked || slices.ContainsFunc(events, func(e Event) bool { return e.Kind == ToolCall || e.Kind == ToolResult })
				if outcome != before {
					checkOutcome(t, *outcome, worked)
				}
			}
		}
	})
}

func checkOutcome(t *testing.T, o Outcome, worked bool) {
	if o.Failure != "" && o.Answer != nil || o.Failure == "" && o.BadAnswer {
		t.Errorf("both an answer and a failure: %+v", o)
	}
	if u := o.Usage; u != nil {
		if min(u.Input, u.CacheRead, u.CacheCreation, u.Output, u.Total(), u.Plus(*u).Charge()) < 0 {
			t.Errorf("a count is negative, or overflows: %+v", *u)
		}
	}
	// A count is no sign of work, since that of a resumed call includes the earlier ones.
	if o.TurnedAway && (worked || o.Failure == "") {
		t.Errorf("a call that did work counts as turned away: %+v", o)
	}
}

// FuzzStreamText holds that what a model says or a command prints stays text,
// however much it looks like the CLI's own lines.
func FuzzStreamText(f *testing.F) {
	for _, transcript := range transcripts {
		f.Add("\n" + transcript + "\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		quoted, err := json.Marshal(text)
		expect.NoError(t, err)
		for p, output := range map[modelapi.Provider]string{
			modelapi.Codex: `{"type":"item.completed","item":{"type":"reasoning","text":TEXT}}
				{"type":"item.completed","item":{"type":"command_execution","aggregated_output":TEXT}}`,
			modelapi.Claude: `{"type":"assistant","message":{"content":[{"type":"text","text":TEXT}]}}
				{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c","content":TEXT}]}}`,
		} {
			stream := For(p).NewStream()
			var events []Event
			for line := range strings.Lines(strings.ReplaceAll(output, "TEXT", string(quoted))) {
				events = append(events, stream.Read([]byte(line))...)
			}
			expect.Equal(t, "events", events, []Event{{Said, text}, {ToolResult, text}})
			expect.Equal(t, "the outcome", stream.Outcome(), nil)
		}
	})
}

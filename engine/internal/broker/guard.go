package broker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// blockedTool is a tool that no CLI has.
const blockedTool = "minion_blocked"

// A Guard has each tool call judged before the CLI sees it.
//
// A call that is blocked is only renamed on its way down, so the CLI reports an
// unknown tool and goes on. On the way up the name is put back and the report
// is replaced by the reason, in every later request. The provider thus sees its
// own turns unchanged, which it needs in order to keep the model's reasoning.
type Guard struct {
	judge func(id string, call abi.ToolCall) abi.Admission

	mu       sync.Mutex
	blocked  map[string]job.BlockedCall
	awaited  map[string]bool // calls whose result has yet to come
	calls    int
	failures int
}

// NewGuard continues from the tool calls that a job has made so far.
func NewGuard(blocked []job.BlockedCall, calls int, judge func(id string, call abi.ToolCall) abi.Admission) *Guard {
	g := &Guard{judge: judge, calls: calls, blocked: map[string]job.BlockedCall{}, awaited: map[string]bool{}}
	for _, b := range blocked {
		g.blocked[b.ID] = b
	}
	return g
}

// A wireCall is a tool call of either API.
type wireCall struct {
	id, tool string
	input    string
	freeform bool
}

// asCall reads an output item or a content block.
func asCall(part gjson.Result) (wireCall, bool) {
	call := wireCall{id: part.Get("call_id").Str, tool: part.Get("name").Str}
	switch part.Get("type").Str {
	case "tool_use":
		call.id, call.input = part.Get("id").Str, part.Get("input").Raw
	case "function_call":
		call.input = part.Get("arguments").Str
	case "custom_tool_call":
		call.input, call.freeform = part.Get("input").Str, true
	default:
		return call, false
	}
	return call, true
}

func (c wireCall) described() abi.ToolCall {
	call := abi.ToolCall{Tool: c.tool, Input: json.RawMessage(c.input)}
	// Decoded as the CLIs do it: names are exact, and the last of two counts.
	var fields map[string]json.RawMessage
	if c.freeform || json.Unmarshal(call.Input, &fields) != nil {
		call.Input, _ = json.Marshal(c.input) // a string always encodes
	}
	if c.freeform && c.tool == "exec" {
		call.Code = c.input
	}
	// A model that adds the field of another tool must not hide the real one.
	var commands []string
	for _, name := range []string{"command", "cmd", "chars"} {
		if value := gjson.ParseBytes(fields[name]); value.Exists() {
			var words []string
			for _, word := range value.Array() {
				words = append(words, word.String())
			}
			commands = append(commands, strings.Join(words, " "))
		}
	}
	call.Command = strings.Join(commands, "\n")
	return call
}

// permits judges a call. The one that carries the answer does nothing, and must
// get through even when everything else is blocked.
func (g *Guard) permits(c wireCall) bool {
	if c.tool == modelapi.AnswerTool {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	call := c.described()
	call.Calls, call.ConsecutiveFailures = g.calls, g.failures
	verdict := g.judge(c.id, call)
	g.calls++
	g.awaited[c.id] = true
	if delete(g.blocked, c.id); verdict.Action != abi.Allow {
		g.blocked[c.id] = job.BlockedCall{ID: c.id, Tool: c.tool, Reason: verdict.Reason}
	}
	return verdict.Action == abi.Allow
}

// failed matches how Codex reports a failure. In code mode it shows only if the
// script prints its command's result.
var failed = regexp.MustCompile(`(?m)^(Process exited with code|Exit code:) -?[1-9]|"exit_code\\?": ?-?[1-9]|^Script (failed|error)`)

// repair undoes the renaming in a request that has been checked, and learns
// from it how the calls went.
func (g *Guard) repair(body []byte) (_ []byte, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	request := gjson.ParseBytes(body)
	visit := func(path string, part gjson.Result) {
		set := func(field, value string) {
			if err == nil {
				body, err = sjson.SetBytes(body, path+"."+field, value)
			}
		}
		if call, ok := asCall(part); ok {
			if b, blocked := g.blocked[call.id]; blocked && call.tool == blockedTool {
				set("name", b.Tool)
			}
			return
		}
		id, field := part.Get("call_id").Str, "output"
		if part.Get("type").Str == "tool_result" {
			id, field = part.Get("tool_use_id").Str, "content"
		}
		b, blocked := g.blocked[id]
		if blocked {
			set(field, "This call was not run. A policy of the operator blocked it: "+cmp.Or(b.Reason, "no reason was given"))
		}
		if g.awaited[id] {
			delete(g.awaited, id)
			if g.failures++; !blocked && !part.Get("is_error").Bool() && !failed.MatchString(outputText(part.Get("output"))) {
				g.failures = 0
			}
		}
	}
	for i, item := range request.Get("input").Array() {
		visit(fmt.Sprint("input.", i), item)
	}
	for i, message := range request.Get("messages").Array() {
		for k, block := range message.Get("content").Array() {
			visit(fmt.Sprintf("messages.%d.content.%d", i, k), block)
		}
	}
	return body, err
}

func outputText(output gjson.Result) string {
	texts := []string{output.Str}
	for _, part := range output.Get("#.text").Array() {
		texts = append(texts, part.Str)
	}
	return strings.Join(texts, "\n")
}

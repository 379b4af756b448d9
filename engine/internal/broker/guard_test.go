package broker

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// blocking is a guard that blocks calls which say "bad", and the calls that it has seen.
func blocking(earlier ...job.BlockedCall) (*Guard, *[]abi.ToolCall) {
	var seen []abi.ToolCall
	return NewGuard(earlier, len(earlier), func(_ string, call abi.ToolCall) abi.Admission {
		if seen = append(seen, call); strings.Contains(call.Command+call.Code, "bad") {
			return abi.Admission{Action: abi.Block, Reason: "it is bad"}
		}
		return abi.Admission{Action: abi.Allow}
	}), &seen
}

func respond(p modelapi.Provider, stream bool, call modelapi.ToolCall) string {
	response := httptest.NewRecorder()
	modelapi.Request{Provider: p, Stream: stream}.Respond(response, modelapi.Reply{Reasoning: "Hm.", Text: "Looking.", Call: &call})
	return response.Body.String()
}

func TestScreenChangesNothingButABlockedCallsName(t *testing.T) {
	for _, c := range []struct {
		provider modelapi.Provider
		call     modelapi.ToolCall
	}{
		{modelapi.Claude, modelapi.ToolCall{ID: "c", Name: "Bash", Input: `{"command":"echo WORD"}`}},
		{modelapi.Codex, modelapi.ToolCall{ID: "c", Name: "exec_command", Input: `{"cmd":"harmless","cmd":"echo WORD","command":"harmless"}`}},
		{modelapi.Codex, modelapi.ToolCall{ID: "c", Name: "write_stdin", Input: `{"chars":"echo WORD"}`}},
		{modelapi.Codex, modelapi.ToolCall{ID: "c", Name: "exec", Input: `tools.exec_command({cmd: "WORD"})`, Freeform: true}},
	} {
		for _, word := range []string{"good", "bad"} {
			for _, stream := range []bool{true, false} {
				call := c.call
				call.Input = strings.Replace(call.Input, "WORD", word, 1)
				sent := respond(c.provider, stream, call)
				guard, seen := blocking()
				s := screen{guard: guard, stream: stream}
				var got strings.Builder
				for i := range len(sent) {
					got.Write(s.pass([]byte{sent[i]}, i == len(sent)-1))
					if len(*seen) == 0 {
						expect.Lacks(t, got.String(), call.Name)
					}
					if stream && len(*seen) == 0 && strings.HasSuffix(sent[:i], `"name":`) {
						expect.Contains(t, got.String(), "ing.") // the text has not waited for the call
					}
				}
				if word == "bad" {
					sent = strings.ReplaceAll(sent, `"name":"`+call.Name+`"`, `"name":"`+blockedTool+`"`)
				}
				expect.Equal(t, fmt.Sprint(call, stream), []any{got.String(), len(*seen)}, []any{sent, 1})
			}
		}
	}
}

func TestWhatWasNotJudgedNeverArrives(t *testing.T) {
	sent := respond(modelapi.Claude, true, modelapi.ToolCall{ID: "c", Name: "Bash", Input: `{"command":"bad"}`})
	cut := sent[:strings.LastIndex(sent, "event: content_block_stop")]
	for name, c := range map[string]struct {
		response string
		stream   bool
	}{
		"a stream that is cut":        {cut, true},
		"a call that is not finished": {cut + "data: {\"type\":\"message_stop\"}\n\n", true},
		"CRLF":                        {strings.ReplaceAll(sent, "\n", "\r\n"), true},
		"CR":                          {strings.ReplaceAll(sent, "\n", "\r"), true},
		"a stream that is not marked": {sent, false},
	} {
		guard, _ := blocking()
		s := screen{guard: guard, stream: c.stream}
		expect.Equal(t, name, strings.Contains(string(s.pass([]byte(c.response), true)), "Bash"), false)
	}
}

func TestRepairGivesTheProviderItsOwnTurnsBack(t *testing.T) {
	guard, _ := blocking(job.BlockedCall{ID: "c", Tool: "Bash", Reason: "why"}) // from an earlier call of the job
	const reason = `"This call was not run. A policy of the operator blocked it: why"`
	for _, request := range []string{
		`{"z":1, "messages":[{"content":"x"},{"content":[{"type":"thinking","signature":"s"},{"type":"tool_use","id":"c","name":%s,"input":{"b":1,"a":2}}]},` +
			`{"content":[{"type":"tool_result","tool_use_id":"c","content":%s,"is_error":true}]}]}`,
		`{"input":[{"type":"function_call","name":%s,"call_id":"c"},{"type":"function_call_output","call_id":"c","output":%s},{"call_id":"d","output":"x"}]}`,
	} {
		repaired, err := guard.repair(fmt.Appendf(nil, request, `"`+blockedTool+`"`, `[{"text":"no such tool"}]`))
		expect.NoError(t, err)
		expect.Equal(t, "the request", string(repaired), fmt.Sprintf(request, `"Bash"`, reason))
	}
}

func TestFailuresInARowAreCountedOnceEach(t *testing.T) {
	guard, seen := blocking()
	var history []string
	for i, output := range []string{`"Process exited with code 1"`, `[{"text":"{\"exit_code\":2}"}]`, `"Process exited with code 0"`, `"Script failed"`, `""`} {
		guard.permits(wireCall{id: fmt.Sprint(i), tool: "exec", freeform: true})
		history = append(history, fmt.Sprintf(`{"call_id":"%d","output":%s}`, i, output))
		_, err := guard.repair([]byte(`{"input":[` + strings.Join(history, ",") + `]}`))
		expect.NoError(t, err)
	}
	var counts [][2]int
	for _, call := range *seen {
		counts = append(counts, [2]int{call.Calls, call.ConsecutiveFailures})
	}
	expect.Equal(t, "calls and failures", counts, [][2]int{{0, 0}, {1, 1}, {2, 2}, {3, 0}, {4, 1}})
}

func TestPingsAndTheAnswerAreNotHeldBack(t *testing.T) {
	const ping = "event: ping\ndata: {\"type\": \"ping\"}\n\n"
	for tool, held := range map[string]bool{"Bash": true, modelapi.AnswerTool: false} {
		sent := respond(modelapi.Claude, true, modelapi.ToolCall{Name: tool, Input: "{}"})
		guard, _ := blocking()
		got := string((&screen{guard: guard, stream: true}).pass([]byte(sent[:strings.LastIndex(sent, "event: content_block_stop")]+ping), false))
		expect.Equal(t, tool, [2]bool{strings.HasSuffix(got, ping), !strings.Contains(got, tool)}, [2]bool{true, held})
	}
}

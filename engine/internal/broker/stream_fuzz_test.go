package broker

import (
	"bytes"
	"encoding/json"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// addResponses seeds a target with a tool call in each dialect, and with odd streams.
func addResponses(f *testing.F, odd ...string) {
	for _, p := range modelapi.Providers {
		for _, stream := range []bool{true, false} {
			response := httptest.NewRecorder()
			modelapi.Request{Provider: p, Stream: stream}.Respond(response, modelapi.Reply{
				Call: &modelapi.ToolCall{ID: "c", Name: "Bash", Input: `{"command":"ls"}`}, Usage: &modelapi.Usage{Input: 600, CacheRead: 400, Output: 50},
			})
			f.Add(response.Body.Bytes(), stream, uint8(6))
		}
	}
	for _, response := range odd {
		f.Add([]byte(response), true, uint8(0))
	}
}

// FuzzMeter holds that the count does not depend on how a response is split,
// that none can give a budget back, and that a response without one is not free.
func FuzzMeter(f *testing.F) {
	addResponses(f,
		`data: {"message":{"usage":{"input_tokens":5,"output_tokens":1}}}`+"\n\n",
		`data: {"usage":{"input_tokens":-5,"output_tokens":-1}}`,
		`data: {"usage":{"input_tokens":9223372036854775807,"output_tokens":1}}`+"\n",
		`data: {"usage":{"output_tokens":1,"input_tokens_details":{"cached_tokens":9223372036854775807,"cache_write_tokens":9223372036854775807}}}`+"\n",
	)
	f.Fuzz(func(t *testing.T, response []byte, stream bool, size uint8) {
		now := time.Now()
		count := func(size int) modelapi.Usage {
			m := meter{stream: stream, requestBytes: 400, began: now}
			for chunk := range slices.Chunk(response, size) {
				m.read(chunk)
			}
			return m.result(now)
		}
		u := count(len(response) + 1)
		expect.Equal(t, "the count of the pieces", count(int(size)+1), u)
		if min(u.Input, u.CacheRead, u.CacheCreation, u.Output, u.Total(), u.Plus(u).Charge()) < 0 {
			t.Errorf("a count is negative, or overflows: %+v", u)
		}
		if u.Incomplete && (u.Total() == u.Output || u.Output < int64(len(response)/bytesPerToken)) {
			t.Errorf("the estimate leaves out the request or the response: %+v", u)
		}
		if !u.Incomplete && !bytes.Contains(response, []byte("usage")) {
			t.Errorf("a count out of nothing: %+v", u)
		}
	})
}

// A document is a JSON object as the CLIs read it: names are exact, and the last of two counts.
type document map[string]json.RawMessage

func field[T any](d document, name string) (value T) {
	_ = json.Unmarshal(d[name], &value) // what does not fit is left empty
	return value
}

var endOfLine = regexp.MustCompile(`\r\n|\r|\n`)

// eventsOf reads a stream as the standard for server-sent events says.
func eventsOf(stream []byte) (events []document) {
	var data []string
	for _, line := range endOfLine.Split(strings.TrimPrefix(string(stream), "\uFEFF"), -1) {
		if value, ok := strings.CutPrefix(line, "data:"); ok {
			data = append(data, value)
		} else if line == "" {
			var event document
			if json.Unmarshal([]byte(strings.Join(data, "\n")), &event) == nil {
				events = append(events, event)
			}
			data = nil
		}
	}
	return events
}

var beyondASCII = regexp.MustCompile(`[^\x00-\x7F]+`)

// named leaves out what is not ASCII, since parsers mend broken characters in different ways.
func named(id, tool string) [2]string {
	return [2]string{beyondASCII.ReplaceAllString(id, "?"), beyondASCII.ReplaceAllString(tool, "?")}
}

// runBy returns the ID and tool of each call that a CLI would run. It shares no code with the screen.
func runBy(response []byte, stream bool) (calls [][2]string) {
	run := func(part document) {
		id, isCall := map[string]string{"tool_use": "id", "function_call": "call_id", "custom_tool_call": "call_id"}[field[string](part, "type")]
		if tool := field[string](part, "name"); isCall && tool != blockedTool && tool != modelapi.AnswerTool {
			calls = append(calls, named(field[string](part, id), tool))
		}
	}
	if !stream {
		var whole document
		_ = json.Unmarshal(response, &whole) // then nothing is run
		for _, part := range append(field[[]document](whole, "content"), field[[]document](whole, "output")...) {
			run(part)
		}
		return calls
	}
	blocks := map[int]document{}
	for _, event := range eventsOf(response) {
		switch index := field[int](event, "index"); field[string](event, "type") {
		case "content_block_start":
			blocks[index] = field[document](event, "content_block")
		case "content_block_stop":
			run(blocks[index])
			delete(blocks, index)
		case "response.output_item.done":
			run(field[document](event, "item"))
		}
	}
	return calls
}

// FuzzScreen holds that a CLI runs only calls that the guard has allowed,
// however the response is written and split.
func FuzzScreen(f *testing.F) {
	const (
		start = `data: {"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"c","name":"Bash"}}` + "\n\n"
		stop  = `data: {"type":"content_block_stop","index":0}` + "\n\n"
		done  = `data: {"type":"response.output_item.done","item":{"type":"function_call","call_id":"d","name":"exec"}}` + "\n\n"
	)
	addResponses(f,
		start, start+start+stop+stop, strings.ReplaceAll(done, "\n", "\r"), strings.Replace(done, ",", ",\ndata: ", 1),
		start+`data: {"type":"ping"}`+"\r\r"+done,
		start+`data: {"type":"ping"}`+"\nx\r\r"+done,
		start+done+stop, "\uFEFF"+done,
		strings.Replace(done, `{"type"`, `{"type":"ping","type"`, 1),
		strings.Replace(done, `"name"`, `"name":"`+modelapi.AnswerTool+`","name"`, 1),
		start+strings.Replace(start, `"c"`, `"e"`, 1)+stop,
	)
	f.Fuzz(func(t *testing.T, response []byte, stream bool, size uint8) {
		for _, verdict := range []abi.Admission{{Action: abi.Allow}, {Action: abi.Block}} {
			pass := func(size int) (out []byte, allowed [][2]string) {
				s := screen{stream: stream, guard: NewGuard(nil, 0, func(id string, call abi.ToolCall) abi.Admission {
					if verdict.Action == abi.Allow {
						allowed = append(allowed, named(id, call.Tool))
					}
					return verdict
				})}
				for chunk := range slices.Chunk(response, size) {
					out = append(out, s.pass(chunk, false)...)
				}
				return append(out, s.pass(nil, true)...), allowed
			}
			out, allowed := pass(len(response) + 1)
			pieces, _ := pass(int(size) + 1)
			expect.Equal(t, "what passes of the pieces", string(pieces), string(out))
			for _, call := range runBy(out, stream) {
				if !slices.Contains(allowed, call) {
					t.Errorf("%q runs, and only %q were allowed, in:\n%q", call, allowed, out)
				}
			}
		}
	})
}

// FuzzRequest holds the rules against another parser: what they pass, it must read in the same way.
func FuzzRequest(f *testing.F) {
	f.Add(`{"model":"m","store":false,"input":[{"type":"message","content":[{"type":"input_text","text":"\ud83d"}]}],"tools":[{"parameters":{"type":"x"}}]}`)
	f.Add(`{"model":"m","store":false,"mod\u0065l":"n","input":[1,]}`)
	f.Fuzz(func(t *testing.T, body string) {
		if rulesFor(Grant{Upstream: Upstream{Provider: modelapi.Codex}, Model: "m"}).check([]byte(body)) != nil {
			return
		}
		var read struct {
			Model string
			Store *bool
		}
		expect.NoError(t, json.Unmarshal([]byte(body), &read))
		expect.Equal(t, "the model and store", []any{read.Model, *read.Store}, []any{"m", false})
	})
}

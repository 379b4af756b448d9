package broker

import (
	"bytes"
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// A screen holds a response back from where a tool call begins until the guard
// has judged it. Everything else passes as it arrives. What it cannot read does
// not pass at all.
type screen struct {
	guard  *Guard // nil lets everything through
	stream bool
	failed bool

	pending []byte              // the unfinished line, or the whole of a response that is no stream
	event   sse                 // the unfinished event
	held    []*sse              // finished ones, while a call is open
	size    int                 // of all that
	open    map[int64]*openCall // by index in the response
	blocked map[string]bool     // by call ID
}

// An sse is one server-sent event.
type sse struct{ fields, data []byte }

func (e *sse) appendTo(out []byte) []byte {
	if out = append(out, e.fields...); len(e.data) > 0 {
		out = fmt.Appendf(out, "data: %s\n", e.data)
	}
	if len(e.fields)+len(e.data) > 0 {
		out = append(out, '\n')
	}
	return out
}

type openCall struct {
	wireCall
	start    *sse
	nameAt   string
	streamed []byte // Anthropic's input so far
}

// pass takes the next bytes and returns those that may go on.
func (s *screen) pass(chunk []byte, last bool) (out []byte) {
	if s.guard == nil {
		return chunk
	}
	if s.size += len(chunk); s.size > 2*maxEventBytes {
		s.failed = true
	}
	switch {
	case s.failed:
	case s.stream:
		for line := range bytes.Lines(chunk) {
			if s.pending = append(s.pending, line...); bytes.HasSuffix(line, []byte("\n")) {
				out = append(out, s.line(bytes.TrimRight(s.pending, "\r\n"))...)
				s.pending = s.pending[:0]
			}
		}
		if last { // a stream may end without its blank line
			out = append(append(out, s.line(s.pending)...), s.line(nil)...)
		}
	default:
		if s.pending = append(s.pending, chunk...); last {
			out = s.whole(s.pending)
		}
	}
	return out
}

func (s *screen) rename(document []byte, path string) []byte {
	renamed, err := sjson.SetBytes(document, path, blockedTool)
	s.failed = s.failed || err != nil
	return renamed
}

func (s *screen) whole(response []byte) []byte {
	s.failed = !readable(response)
	for _, list := range []string{"content", "output"} {
		for i, part := range gjson.GetBytes(response, list).Array() {
			if call, ok := asCall(part); ok && !s.failed && !s.guard.permits(call) {
				response = s.rename(response, fmt.Sprintf("%s.%d.name", list, i))
			}
		}
	}
	if s.failed {
		return nil
	}
	return response
}

// readable reports whether data is JSON that a CLI reads as the screen does. Of
// two members with one name, the screen would take the first and a CLI the last.
func readable(data []byte) bool {
	const callDepth = 4 // no call lies deeper than response.output.0
	return gjson.ValidBytes(data) && namesAreUnique(gjson.ParseBytes(data), callDepth)
}

func namesAreUnique(value gjson.Result, depth int) bool {
	if value.Type != gjson.JSON || depth == 0 {
		return true
	}
	unique, seen, isArray := true, map[string]bool{}, value.IsArray()
	value.ForEach(func(name, member gjson.Result) bool {
		// A call's input is the model's, and the guard reads it as the CLIs do.
		unique = (isArray || !seen[name.Str]) && (name.Str == "input" || namesAreUnique(member, depth-1))
		seen[name.Str] = true
		return unique
	})
	return unique
}

func (s *screen) line(line []byte) (out []byte) {
	line = bytes.TrimLeft(line, "\uFEFF") // a CLI may read past a byte order mark
	if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
		s.event.data = append(s.event.data, bytes.TrimPrefix(data, []byte(" "))...) // JSON needs no line break
		return nil
	} else if len(line) > 0 {
		s.failed = s.failed || bytes.ContainsRune(line, '\r') // to a CLI that would end a line
		s.event.fields = append(append(s.event.fields, line...), '\n')
		return nil
	}
	e := s.event
	s.event = sse{}
	if len(s.open) > 0 && !s.failed && isKeepAlive(e.data) && readable(e.data) {
		return e.appendTo(nil) // or the CLI would give up on a long call
	}
	s.held = append(s.held, &e)
	if s.read(&e); len(s.open) > 0 || s.failed {
		return nil
	}
	for _, e := range s.held {
		out = e.appendTo(out)
	}
	s.held, s.size = nil, 0
	return out
}

func (s *screen) read(e *sse) {
	if len(e.data) == 0 || string(e.data) == "[DONE]" {
		return
	}
	if !readable(e.data) {
		s.failed = true
		return
	}
	if s.open == nil {
		s.open, s.blocked = map[int64]*openCall{}, map[string]bool{}
	}
	event := gjson.ParseBytes(e.data)
	index := event.Get("index").Int() + event.Get("output_index").Int() // each API has one of them
	begin := func(field string) {
		if call, ok := asCall(event.Get(field)); ok && call.tool != modelapi.AnswerTool {
			s.finish(index, false) // one that it displaces was never judged
			s.open[index] = &openCall{wireCall: call, start: e, nameAt: field + ".name"}
		}
	}
	switch open := s.open[index]; event.Get("type").Str {
	case "content_block_start":
		begin("content_block")
	case "response.output_item.added":
		begin("item")
	case "content_block_delta":
		if open != nil {
			open.streamed = append(open.streamed, event.Get("delta.partial_json").Str...)
		}
	case "content_block_stop":
		if open != nil {
			if len(open.streamed) > 0 {
				open.input = string(open.streamed)
			}
			s.finish(index, s.guard.permits(open.wireCall))
		}
	case "response.output_item.done":
		if call, ok := asCall(event.Get("item")); ok {
			if s.blocked[call.id] = !s.guard.permits(call); s.blocked[call.id] {
				e.data = s.rename(e.data, "item.name")
			}
			if open != nil { // the verdict is on this call, and on no other that began in its place
				s.finish(index, !s.blocked[call.id] && open.id == call.id && open.tool == call.tool)
			}
		}
	case "message_delta", "message_stop", "error", "response.completed", "response.incomplete", "response.failed":
		for index := range s.open { // a call that was never finished is never run
			s.finish(index, false)
		}
		for i, item := range event.Get("response.output").Array() {
			if call, ok := asCall(item); ok && s.blocked[call.id] {
				e.data = s.rename(e.data, fmt.Sprintf("response.output.%d.name", i))
			}
		}
	}
}

func (s *screen) finish(index int64, permitted bool) {
	if open := s.open[index]; open != nil && !permitted {
		open.start.data = s.rename(open.start.data, open.nameAt)
	}
	delete(s.open, index)
}

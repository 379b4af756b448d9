package modelapi

import "encoding/json"

type message struct {
	Type       string     `json:"type"`
	ID         string     `json:"id"`
	Role       string     `json:"role"`
	Model      string     `json:"model"`
	Content    []block    `json:"content"`
	StopReason string     `json:"stop_reason,omitempty"`
	Usage      *WireUsage `json:"usage"`
}

// A block is a content block, or a delta to one.
type block struct {
	Type       string          `json:"type,omitempty"`
	Text       *string         `json:"text,omitempty"`
	Thinking   *string         `json:"thinking,omitempty"`
	Signature  string          `json:"signature,omitempty"`
	ID         string          `json:"id,omitempty"`
	Name       string          `json:"name,omitempty"`
	Input      json.RawMessage `json:"input,omitempty"`
	Partial    *string         `json:"partial_json,omitempty"`
	StopReason string          `json:"stop_reason,omitempty"`
}

// messagesEvents renders a reply for Anthropic's Messages API.
func messagesEvents(model string, reply Reply) (json.RawMessage, []event) {
	done := message{Type: "message", ID: "msg_" + reply.ID, Role: "assistant", Model: model, Content: []block{}, Usage: &WireUsage{}}
	start := done
	if u := reply.Usage; u != nil {
		start.Usage = &WireUsage{Input: &u.Input, CacheRead: &u.CacheRead, CacheCreation: &u.CacheCreation, Output: new(int64(1))}
		done.Usage = &WireUsage{Input: &u.Input, CacheRead: &u.CacheRead, CacheCreation: &u.CacheCreation, Output: &u.Output}
	}
	events := []event{{Type: "message_start", Message: &start}}
	send := func(whole, empty block, deltas ...block) {
		index := len(done.Content)
		events = append(events, event{Type: "content_block_start", Index: &index, Block: &empty})
		for _, delta := range deltas {
			events = append(events, event{Type: "content_block_delta", Index: &index, Delta: encode(delta)})
		}
		events = append(events, event{Type: "content_block_stop", Index: &index})
		done.Content = append(done.Content, whole)
	}
	if reply.Reasoning != "" {
		send(block{Type: "thinking", Thinking: &reply.Reasoning, Signature: "sealed"}, block{Type: "thinking", Thinking: new("")},
			block{Type: "thinking_delta", Thinking: &reply.Reasoning}, block{Type: "signature_delta", Signature: "sealed"})
	}
	if reply.Text != "" {
		text := halves(reply.Text)
		send(block{Type: "text", Text: &reply.Text}, block{Type: "text", Text: new("")},
			block{Type: "text_delta", Text: &text[0]}, block{Type: "text_delta", Text: &text[1]})
	}
	done.StopReason = "end_turn"
	if call := reply.Call; call != nil {
		input := halves(call.Input)
		send(block{Type: "tool_use", ID: call.ID, Name: call.Name, Input: json.RawMessage(call.Input)},
			block{Type: "tool_use", ID: call.ID, Name: call.Name, Input: json.RawMessage("{}")},
			block{Type: "input_json_delta", Partial: &input[0]}, block{Type: "input_json_delta", Partial: &input[1]})
		done.StopReason = "tool_use"
	}
	if reply.Refused {
		done.StopReason = "refusal"
	}
	return encode(done), append(events,
		event{Type: "message_delta", Delta: encode(block{StopReason: done.StopReason}), Usage: &WireUsage{Output: done.Usage.Output}},
		event{Type: "message_stop"})
}

package modelapi

import "encoding/json"

type response struct {
	ID     string     `json:"id"`
	Model  string     `json:"model"`
	Status string     `json:"status"`
	Output []item     `json:"output"`
	Usage  *WireUsage `json:"usage"`
}

type item struct {
	Type      string     `json:"type"`
	ID        string     `json:"id"`
	Role      string     `json:"role,omitempty"`
	Content   []itemText `json:"content,omitzero"`
	Summary   []itemText `json:"summary,omitzero"`
	Encrypted string     `json:"encrypted_content,omitempty"`
	CallID    string     `json:"call_id,omitempty"`
	Name      string     `json:"name,omitempty"`
	Namespace string     `json:"namespace,omitempty"`
	Arguments string     `json:"arguments,omitempty"`
	Input     string     `json:"input,omitempty"`
}

type itemText struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// responsesEvents renders a reply for OpenAI's Responses API.
func responsesEvents(model string, reply Reply) (json.RawMessage, []event) {
	done := response{ID: "resp_" + reply.ID, Model: model, Status: "completed"}
	events := []event{{Type: "response.created", Response: &response{ID: done.ID, Model: model, Status: "in_progress", Output: []item{}}}}
	finish := func(it item) {
		events = append(events, event{Type: "response.output_item.done", OutputIndex: new(len(done.Output)), Item: &it})
		done.Output = append(done.Output, it)
	}
	if reply.Reasoning != "" {
		finish(item{Type: "reasoning", ID: "rs_" + reply.ID, Summary: []itemText{{"summary_text", reply.Reasoning}}, Encrypted: "sealed"})
	}
	if reply.Text != "" {
		said := item{Type: "message", ID: "msg_" + reply.ID, Role: "assistant", Content: []itemText{}}
		events = append(events, event{Type: "response.output_item.added", OutputIndex: new(len(done.Output)), Item: new(said)})
		for _, half := range halves(reply.Text) {
			events = append(events, event{Type: "response.output_text.delta", ItemID: said.ID, Delta: encode(half)})
		}
		said.Content = []itemText{{"output_text", reply.Text}}
		finish(said)
	}
	if call := reply.Call; call != nil && call.Freeform {
		finish(item{Type: "custom_tool_call", ID: "ctc_" + reply.ID, CallID: call.ID, Name: call.Name, Input: call.Input})
	} else if call != nil {
		finish(item{Type: "function_call", ID: "fc_" + reply.ID, CallID: call.ID, Name: call.Name, Namespace: call.Namespace, Arguments: call.Input})
	}
	if u := reply.Usage; u != nil {
		done.Usage = &WireUsage{
			Input: new(u.Total() - u.Output), Output: &u.Output, Total: new(u.Total()),
			Details: &inputDetails{u.CacheRead, u.CacheCreation},
		}
	}
	return encode(done), append(events, event{Type: "response.completed", Response: &done})
}

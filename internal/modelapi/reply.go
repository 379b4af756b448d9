package modelapi

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// A Reply is one response of a model. Its parts are sent in this order.
type Reply struct {
	ID        string
	Reasoning string
	Text      string
	Call      *ToolCall
	Refused   bool   // Anthropic's classifiers stopped the response
	Usage     *Usage // nil leaves the counts out
}

// An event is one server-sent event of either API.
type event struct {
	Type string `json:"type"`

	Response    *response `json:"response,omitempty"` // OpenAI
	Item        *item     `json:"item,omitempty"`
	ItemID      string    `json:"item_id,omitempty"`
	OutputIndex *int      `json:"output_index,omitempty"`

	Message *message   `json:"message,omitempty"` // Anthropic
	Index   *int       `json:"index,omitempty"`
	Block   *block     `json:"content_block,omitempty"`
	Usage   *WireUsage `json:"usage,omitempty"`

	Delta json.RawMessage `json:"delta,omitempty"` // a string from OpenAI, an object from Anthropic
}

// Respond sends a reply as the request's provider would: as a stream of
// deltas, or as one document if the request did not ask for a stream.
func (r Request) Respond(w http.ResponseWriter, reply Reply) {
	render := responsesEvents
	if r.Provider == Claude {
		render = messagesEvents
	}
	whole, events := render(r.Model, reply)
	if !r.Stream {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(whole)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, e := range events {
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", e.Type, encode(e))
		_ = http.NewResponseController(w).Flush()
	}
}

// Refuse sends an error in a form that both CLIs show.
func Refuse(w http.ResponseWriter, status int, reason string) {
	kind := "invalid_request_error"
	switch {
	case status == http.StatusUnauthorized:
		kind = "authentication_error"
	case status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case status >= http.StatusInternalServerError:
		kind = "api_error"
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"type":"error","error":{"type":%q,"message":%s}}`, kind, encode(reason))
}

// encode is for this package's own types, which always encode.
func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

// halves splits text in two, so that a stream has more than one delta.
func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

// Package pdk is the Go SDK for minion's policies.
//
// A policy is a main package that registers plain functions when it is
// initialised. Each takes the hook's document and the policy's own settings:
//
//	type settings struct {
//		Label string `json:"label"`
//	}
//
//	func init() { pdk.OnRequest(admit) }
//
//	func admit(in abi.RequestInput, s settings) abi.Admission {
//		if slices.Contains(in.Request.Thread.Labels, s.Label) {
//			return pdk.Block("this thread is labelled " + s.Label)
//		}
//		return pdk.Allow()
//	}
//
//	func main() {} // never run
//
// `go test` can call such a function directly, and `minion policy build` makes
// the module. Every call starts from the state that init left, so do costly
// preparation there. A setting that the type does not have is an error, as is a
// panic; whatever is printed is kept with the decision.
package pdk

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/minion-appliance/minion/policyhooks/abi"
)

// OnRequest registers the function that answers admit_request.
func OnRequest[S any](f func(abi.RequestInput, S) abi.Admission) { register(abi.AdmitRequest, f) }

// OnToolCall registers the function that answers admit_tool_call.
func OnToolCall[S any](f func(abi.ToolCallInput, S) abi.Admission) { register(abi.AdmitToolCall, f) }

// OnPublication registers the function that answers admit_publication.
func OnPublication[S any](f func(abi.PublicationInput, S) abi.Admission) {
	register(abi.AdmitPublication, f)
}

// OnGuidance registers the function that answers render_guidance.
func OnGuidance[S any](f func(abi.GuidanceInput, S) abi.Rendering) { register(abi.RenderGuidance, f) }

// OnReply registers the function that answers render_reply.
func OnReply[S any](f func(abi.ReplyInput, S) abi.Rendering) { register(abi.RenderReply, f) }

// OnEvent registers the function that answers render_event.
func OnEvent[S any](f func(abi.EventInput, S) abi.Rendering) { register(abi.RenderEvent, f) }

// NoSettings is the settings type of a policy that has none.
type NoSettings struct{}

// Allow lets a request, tool call or result pass.
func Allow() abi.Admission { return abi.Admission{Action: abi.Allow} }

// Narrow allows a request, with tighter limits.
func Narrow(n abi.Narrow) abi.Admission { return abi.Admission{Action: abi.Allow, Narrow: n} }

// Hold has a request or a result wait for `minion jobs approve`.
func Hold(reason string) abi.Admission { return abi.Admission{Action: abi.Hold, Reason: reason} }

// Block refuses. The reason is posted, or told to the model.
func Block(reason string) abi.Admission { return abi.Admission{Action: abi.Block, Reason: reason} }

// Default leaves a text as it is.
func Default() abi.Rendering { return abi.Rendering{Action: abi.Default} }

// Text replaces a text. The value must not be empty.
func Text(value string) abi.Rendering { return abi.Rendering{Action: abi.Text, Value: value} }

// Styled replaces a line of the live display.
func Styled(value string, style abi.Style) abi.Rendering {
	return abi.Rendering{Action: abi.Text, Value: value, Style: style}
}

// Hide leaves a line out of the live display.
func Hide() abi.Rendering { return abi.Rendering{Action: abi.Hide} }

var handlers = map[abi.Hook]func(document []byte) ([]byte, error){}

// A document is any hook's input.
type document interface{ Start() abi.Common }

func register[D document, S, A any](hook abi.Hook, answer func(D, S) A) {
	if handlers[hook] != nil {
		panic("pdk: " + hook + " is registered twice")
	}
	// This fills encoding/json's caches once, where each call would otherwise.
	_, _ = json.Marshal([]any{new(D), new(S), *new(A)})
	_ = json.Unmarshal([]byte(`{"now":"2026-01-01T00:00:00Z"}`), new(D))

	handlers[hook] = func(data []byte) ([]byte, error) {
		var input D
		if err := json.Unmarshal(data, &input); err != nil {
			return nil, fmt.Errorf("read the document: %w", err)
		}
		var settings S
		if written := input.Start().Settings; len(written) > 0 {
			strict := json.NewDecoder(bytes.NewReader(written))
			strict.DisallowUnknownFields()
			if err := strict.Decode(&settings); err != nil {
				return nil, fmt.Errorf("read the settings: %w", err)
			}
		}
		return json.Marshal(answer(input, settings))
	}
}

// Answer puts a document to the registered function, as the host does. It is
// for tests that are written in terms of JSON.
func Answer(hook abi.Hook, document []byte) ([]byte, error) {
	switch handler := handlers[hook]; {
	case handler != nil:
		return handler(document)
	case hook.Admits():
		return json.Marshal(Allow())
	}
	return json.Marshal(Default())
}

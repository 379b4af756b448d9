package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// A Fault spoils the response to some of a conversation's requests.
type Fault struct {
	// Request counts from 1; 0 means every one.
	Request int `json:"request,omitempty"`
	// Error names one of the providers' errors. Without it, Status picks the usual one for that status.
	Error      string `json:"error,omitempty"`
	Status     int    `json:"status,omitempty"`
	RetryAfter int    `json:"retry_after,omitempty"`
	InStream   bool   `json:"in_stream,omitempty"` // the error is an event in a stream with status 200
	Cut        bool   `json:"cut,omitempty"`       // the stream breaks off before its end
	// AfterOutput puts the cut or the error event after the first output, and not before it.
	AfterOutput bool `json:"after_output,omitempty"`
	Drop        bool `json:"drop,omitempty"`  // the connection closes with no response
	Empty       bool `json:"empty,omitempty"` // the stream ends before it begins
	Stall       bool `json:"stall,omitempty"` // no response ever comes
	NoUsage     bool `json:"no_usage,omitempty"`
}

// An apiError is an error as one provider sends it. Only OpenAI has code and param.
type apiError struct {
	status                     int
	kind, code, param, message string
}

// apiErrors holds each error as OpenAI and as Anthropic word it.
var apiErrors = map[string]struct{ openAI, anthropic apiError }{
	"server_error": {
		apiError{500, "server_error", "server_error", "", "The server had an error while processing your request."},
		apiError{500, "api_error", "", "", "Internal server error"},
	},
	"overloaded": {
		apiError{503, "service_unavailable_error", "server_is_overloaded", "",
			"Our servers are currently overloaded. Please try again later."},
		apiError{529, "overloaded_error", "", "", "Overloaded"},
	},
	"rate_limit": {
		apiError{429, "tokens", "rate_limit_exceeded", "", "Rate limit reached on tokens per min (TPM)."},
		apiError{429, "rate_limit_error", "", "", "This request would exceed your organization's rate limit."},
	},
	"no_credit": {
		apiError{429, "insufficient_quota", "insufficient_quota", "",
			"You exceeded your current quota, please check your plan and billing details."},
		apiError{400, "invalid_request_error", "", "",
			"Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing."},
	},
	"spend_limit": {
		apiError{400, "invalid_request_error", "billing_hard_limit_reached", "", "Billing hard limit has been reached"},
		apiError{400, "invalid_request_error", "", "", "You have reached your specified API usage limits."},
	},
	"payment": {
		apiError{402, "billing_not_active", "billing_not_active", "", "Your account is not active."},
		apiError{402, "billing_error", "", "", "There is an issue with your billing or payment information."},
	},
	"bad_key": {
		apiError{401, "invalid_request_error", "invalid_api_key", "", "Incorrect API key provided."},
		apiError{401, "authentication_error", "", "", "invalid x-api-key"},
	},
	"no_access": {
		apiError{403, "invalid_request_error", "model_not_found", "", "The project does not have access to this model."},
		apiError{403, "permission_error", "", "", "Your API key does not have permission to use the specified resource."},
	},
	"no_model": {
		apiError{404, "invalid_request_error", "model_not_found", "model",
			"The model does not exist or you do not have access to it."},
		apiError{404, "not_found_error", "", "", "model: not found"},
	},
	"old_cli": {
		apiError{400, "invalid_request_error", "", "", "This model requires a newer version of Codex."},
		apiError{400, "invalid_request_error", "", "", "claude_code_version_too_old: update Claude Code to use this model."},
	},
	"context_overflow": {
		apiError{400, "invalid_request_error", "context_length_exceeded", "input",
			"Your input exceeds the context window of this model. Please adjust your input and try again."},
		apiError{400, "invalid_request_error", "", "", "prompt is too long: 1000001 tokens > 1000000 maximum"},
	},
	"too_large": {
		apiError{413, "invalid_request_error", "", "", "The request is too large."},
		apiError{413, "request_too_large", "", "", "Request exceeds the maximum allowed number of bytes."},
	},
	refusal: {
		apiError{400, "invalid_request_error", "cyber_policy", "",
			"This request has been flagged for possible cybersecurity risk."},
		apiError{}, // it is a response with the stop reason "refusal"
	},
}

const refusal = "refusal"

var usualErrors = map[int]string{
	401: "bad_key", 402: "payment", 403: "no_access", 404: "no_model", 413: "too_large", 429: "rate_limit",
	500: "server_error", 503: "overloaded", 529: "overloaded",
}

// isError reports whether the fault sends one of the provider's errors.
func (f Fault) isError() bool { return f.Status != 0 || f.Error != "" || f.InStream }

func (f Fault) check() error {
	if _, known := apiErrors[f.Error]; !known && f.Error != "" {
		names := strings.Join(slices.Sorted(maps.Keys(apiErrors)), ", ")
		return fmt.Errorf("faults: there is no error %q; choose one of %s", f.Error, names)
	}
	return nil
}

func (f Fault) apiError(provider modelapi.Provider) apiError {
	name := cmp.Or(f.Error, usualErrors[f.Status])
	if name == "" && f.Status == 0 {
		name = "overloaded"
	}
	both, known := apiErrors[name]
	e := both.openAI
	if !known {
		e = apiError{kind: "invalid_request_error", message: "the script says to fail"}
	} else if provider == modelapi.Claude {
		e = both.anthropic
	}
	e.status = cmp.Or(f.Status, e.status)
	return e
}

// document renders the error as the body of a response, or as an event of a stream.
func (e apiError) document(provider modelapi.Provider, inStream bool) (event string, data []byte) {
	type wireError struct {
		Type    string `json:"type,omitempty"`
		Code    string `json:"code,omitempty"`
		Param   string `json:"param,omitempty"`
		Message string `json:"message"`
	}
	wire := wireError{e.kind, e.code, e.param, e.message}
	event, format := "error", `{"error":%s}`
	if provider == modelapi.Claude {
		format = `{"type":"error","error":%s,"request_id":"req_scripted"}`
	} else if inStream {
		wire.Type, wire.Param = "", ""
		event = "response.failed"
		format = `{"type":"response.failed","response":{"id":"resp_0","status":"failed","error":%s,"usage":null}}`
	}
	encoded, _ := json.Marshal(wire) // strings always encode
	return event, fmt.Appendf(nil, format, encoded)
}

// Spoil sends the fault in place of the reply. It returns false, having sent
// nothing, if the fault leaves the response whole.
func (f Fault) Spoil(w http.ResponseWriter, request modelapi.Request, reply modelapi.Reply) bool {
	switch {
	case f.Drop:
		panic(http.ErrAbortHandler)
	case f.Empty:
		w.Header().Set("Content-Type", "text/event-stream")
	case f.Cut:
		f.beginStream(w, request, reply)
		panic(http.ErrAbortHandler)
	case f.Error == refusal && request.Provider == modelapi.Claude:
		request.Respond(w, modelapi.Reply{ID: reply.ID, Refused: true, Usage: reply.Usage})
	case f.InStream && request.Stream:
		f.beginStream(w, request, reply)
		event, data := f.apiError(request.Provider).document(request.Provider, true)
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
	case f.isError():
		if f.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(f.RetryAfter))
		}
		e := f.apiError(request.Provider)
		_, body := e.document(request.Provider, false)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(e.status)
		_, _ = w.Write(body)
	default:
		return false
	}
	return true
}

// beginStream sends the events that come before the fault.
func (f Fault) beginStream(w http.ResponseWriter, request modelapi.Request, reply modelapi.Reply) {
	sent := 1 // the first event only announces the response
	if f.AfterOutput {
		sent, reply = 2, modelapi.Reply{ID: reply.ID, Text: "To begin with", Usage: reply.Usage}
	}
	whole := httptest.NewRecorder()
	request.Respond(whole, reply)
	maps.Copy(w.Header(), whole.Header())
	events := bytes.SplitAfter(whole.Body.Bytes(), []byte("\n\n"))
	_, _ = w.Write(bytes.Join(events[:min(sent, len(events))], nil))
	_ = http.NewResponseController(w).Flush()
}

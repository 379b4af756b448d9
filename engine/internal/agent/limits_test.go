package agent

import (
	"fmt"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func outcomeOf(p modelapi.Provider, output string) Outcome {
	stream := For(p).NewStream()
	for line := range strings.Lines(output) {
		stream.Read([]byte(line))
	}
	return *stream.Outcome()
}

func TestCodexLoginIsTurnedAway(t *testing.T) {
	for message, want := range map[string]bool{
		"Your workspace is out of credits. Add credits to continue.":   true,
		"You hit your spend cap set in your workspace.":                true,
		"Quota exceeded. Check your plan and billing details.":         true,
		"Selected model is at capacity. Please try a different model.": true,
		"We're currently experiencing high demand":                     true,
		"unexpected status 503 Service Unavailable":                    true,
		"unexpected status 404 Not Found":                              true,
		"stream disconnected before completion: connection reset":      true,
		"unexpected status 413 Payload Too Large":                      false,
		"Codex ran out of room in the model's context window.":         false,
		"required MCP servers failed to initialize":                    false,
	} {
		output := fmt.Sprintf("{\"type\":\"error\",\"message\":%q}\n{\"type\":\"turn.failed\",\"error\":{\"message\":%[1]q}}", message)
		expect.Equal(t, message, outcomeOf(modelapi.Codex, output).TurnedAway, want)
	}
}

func TestClaudeLoginIsTurnedAway(t *testing.T) {
	for fields, want := range map[string]bool{
		`"error":"billing_error","api_error_status":400`:   true,
		`"error":"account_on_hold"`:                        true,
		`"error":"server_error","api_error_status":500`:    true,
		`"error":"model_not_found","api_error_status":404`: true,
		`"error":"invalid_request","api_error_status":400`: false,
		`"error":"max_output_tokens"`:                      false,
	} {
		output := `{"type":"assistant",` + fields + "}\n" + `{"type":"result","is_error":true,"result":"API Error"}`
		expect.Equal(t, fields, outcomeOf(modelapi.Claude, output).TurnedAway, want)
	}
}

func TestLoginsPolicyRefusalIsNamed(t *testing.T) {
	for p, output := range map[modelapi.Provider]string{
		modelapi.Codex:  `{"type":"turn.failed","error":{"message":"This request has been flagged for possible cybersecurity risk."}}`,
		modelapi.Claude: `{"type":"result","is_error":true,"stop_reason":"refusal","result":"API Error"}`,
	} {
		expect.Equal(t, string(p), outcomeOf(p, output).PolicyRefusal, true)
	}
}

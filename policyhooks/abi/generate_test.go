package abi_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/invopop/jsonschema"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

var update = flag.Bool("update", false, "write the schemas and samples from the Go types")

func common(hook abi.Hook) abi.Common {
	return abi.Common{
		ABI: abi.Version, Hook: hook, Now: time.Date(2026, 3, 2, 9, 30, 0, 0, time.UTC), Settings: json.RawMessage("{}"),
		Request: abi.Request{
			Command: "review", Action: "review",
			Repository: abi.Repository{ID: 1001, Name: "acme/widgets", Private: true},
			Requester:  abi.Requester{ID: 7, Login: "writer", Permission: "write"},
			Thread:     abi.Thread{Kind: "pull_request", Number: 2, Title: "Add percentage discounts", Labels: []string{"enhancement"}},
		},
	}
}

var result = abi.Result{
	Commit: "35607229443d34b034529287e5e97cae9153604d", Text: "Discounted overcharges on most orders.", Caveats: []string{}, Tokens: 48_000,
	Checks: []abi.Check{}, Verdicts: []abi.Verdict{{Round: 1, Phase: "full"}},
	Findings: []abi.Finding{{Severity: "high", Title: "The discount ignores the cents", Body: "`sum/100` is rounded down first.", Path: "cart.go", Line: 22, Inline: true}},
	Changes:  []abi.Change{{Path: "cart.go", OldPath: "cart.go", Status: "modified", Bytes: 480}},
}

// A contract is a hook's sample, and what its answer may hold.
type contract struct {
	sample  any
	actions []any
	fields  []string
}

var contracts = map[abi.Hook]contract{
	abi.AdmitRequest: {abi.RequestInput{
		Common: common(abi.AdmitRequest),
		Usage: abi.Usage{
			Requester:  abi.Counts{JobsLastHour: 1, JobsLastDay: 2, TokensLastDay: 90_000},
			Repository: abi.Counts{JobsLastHour: 2, JobsLastDay: 9, OpenJobs: 1, TokensLastDay: 400_000},
			Total:      abi.Counts{JobsLastHour: 3, JobsLastDay: 14, OpenJobs: 1, TokensLastDay: 650_000},
		},
		Limits: abi.Limits{MaxRuntimeMinutes: 240, JobTokens: 5_000_000, Model: "gpt-6.2-sol", Effort: "high", ApprovedModels: []abi.Model{{Model: "gpt-6-luna", Effort: "low"}}},
	}, []any{abi.Allow, abi.Hold, abi.Block}, []string{"reason", "narrow"}},
	abi.AdmitToolCall: {abi.ToolCallInput{Common: common(abi.AdmitToolCall), ToolCall: abi.ToolCall{
		Provider: "claude", Role: "main", Tool: "Bash", Input: json.RawMessage(`{"command":"git log --oneline"}`), Command: "git log --oneline", Calls: 3,
	}}, []any{abi.Allow, abi.Block}, []string{"reason"}},
	abi.AdmitPublication: {abi.PublicationInput{Common: common(abi.AdmitPublication), Result: result}, []any{abi.Allow, abi.Hold, abi.Block}, []string{"reason"}},
	abi.RenderGuidance:   {abi.GuidanceInput{Common: common(abi.RenderGuidance), Guidance: abi.Guidance{Role: "main"}}, []any{abi.Default, abi.Text}, []string{"value"}},
	abi.RenderReply:      {abi.ReplyInput{Common: common(abi.RenderReply), Reply: abi.Reply{Kind: "review", Body: result.Text, Result: result}}, []any{abi.Default, abi.Text}, []string{"value"}},
	abi.RenderEvent: {
		abi.EventInput{Common: common(abi.RenderEvent), Event: abi.Event{Kind: "tool", Text: "git log --oneline"}},
		[]any{abi.Default, abi.Text, abi.Hide}, []string{"value", "style"},
	},
}

func reflector(t *testing.T, open bool) *jsonschema.Reflector {
	t.Helper()
	r := &jsonschema.Reflector{Anonymous: true, DoNotReference: true, AllowAdditionalProperties: open}
	expect.NoError(t, r.AddGoComments("github.com/minion-appliance/minion/policyhooks/abi", "."))
	for name, comment := range r.CommentMap {
		r.CommentMap[name] = strings.Join(strings.Fields(comment), " ")
	}
	return r
}

func answerSchema(t *testing.T, hook abi.Hook, c contract) *jsonschema.Schema {
	t.Helper()
	only := func(action abi.Action) *jsonschema.Schema {
		s := &jsonschema.Schema{Properties: jsonschema.NewProperties()}
		s.Properties.Set("action", &jsonschema.Schema{Const: action})
		return s
	}
	schema := reflector(t, false).Reflect(abi.Rendering{})
	schema.If, schema.Then = only(abi.Text), &jsonschema.Schema{Required: []string{"value"}}
	if hook.Admits() {
		schema = reflector(t, false).Reflect(abi.Admission{})
	}
	if hook == abi.AdmitRequest {
		schema.DependentSchemas = map[string]*jsonschema.Schema{"narrow": only(abi.Allow)}
	}
	schema.Properties.Value("action").Enum = c.actions
	for _, field := range []string{"narrow", "style"} {
		if !slices.Contains(c.fields, field) {
			schema.Properties.Delete(field)
		}
	}
	return schema
}

func TestSchemasAndSamplesAreThoseOfTheTypes(t *testing.T) {
	for _, hook := range abi.Hooks() {
		c := contracts[hook]
		for name, value := range map[string]any{
			"samples/" + string(hook) + ".json":        c.sample,
			"schemas/" + string(hook) + ".input.json":  reflector(t, true).Reflect(c.sample),
			"schemas/" + string(hook) + ".answer.json": answerSchema(t, hook, c),
		} {
			want, err := json.MarshalIndent(value, "", "  ")
			expect.NoError(t, err)
			if want = append(want, '\n'); *update {
				expect.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
				expect.NoError(t, os.WriteFile(name, want, 0o644))
			}
			if got, _ := os.ReadFile(name); string(got) != string(want) {
				t.Errorf("%s is out of step; run: go test ./policyhooks/abi -update", name)
			}
		}
	}
}

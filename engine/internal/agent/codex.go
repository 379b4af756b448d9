package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/internal/sandbox"
)

const (
	codexHome   = sandbox.Home + "/.codex"
	codexSchema = codexHome + "/answer-schema.json"
)

// codexSettings turn off whatever loads instructions or
// reaches another host. The provider is a custom one because the built-in one
// loses seconds trying WebSockets. It has no key: the broker adds that.
const codexSettings = `
model_provider = "minion"
approval_policy = "never"
web_search = "disabled"
project_doc_max_bytes = 0
allow_login_shell = false # it would reset PATH
analytics.enabled = false
skills.include_instructions = false
skills.bundled.enabled = false
shell_environment_policy.inherit = "all" # the sandbox's own, which holds no secret
sandbox_workspace_write.network_access = true # so that tests can listen on loopback

[features]
plugins = false
memories = false
hooks = false
shell_snapshot = false
unbounded_connection_retries = false

[model_providers.minion]
name = "minion"
base_url = "http://` + sandbox.Address + `/v1"
wire_api = "responses"
request_max_retries = 1
stream_max_retries = 2
stream_idle_timeout_ms = 300000
`

type codex struct{}

func codexCommand(settings string, args ...string) Command {
	return Command{
		Args:  args,
		Env:   []string{"CODEX_HOME=" + codexHome},
		Files: []sandbox.File{{Path: codexHome + "/config.toml", Data: []byte(settings)}},
	}
}

func (codex) Call(run Run, prompt string) Command {
	// The workspace is WorkDir and the temp folder; the checkout is not in it.
	mode := "danger-full-access"
	if run.InnerSandbox {
		mode = "workspace-write"
	}
	settings := fmt.Sprintf("agents.enabled = %t", run.SubAgents) + codexSettings
	if run.Effort != "" {
		settings = fmt.Sprintf("model_reasoning_effort = %q\n", run.Effort) + settings
	}
	args := []string{
		"exec", "--json", "--strict-config", "--ignore-rules", "--skip-git-repo-check",
		"--cd", WorkDir, "--model", run.Model, "--sandbox", mode, "--output-schema", codexSchema,
	}
	if run.Writable != "" {
		args = append(args, "--add-dir", run.Writable)
	}
	if run.Resume != "" {
		args = append(args, "resume", run.Resume)
	}
	command := codexCommand(settings, append(args, "-")...)
	command.Files = append(command.Files, sandbox.File{Path: codexSchema, Data: run.Schema})
	command.Stdin = prompt
	return command
}

func (codex) ListModels() Command { return codexCommand(codexSettings, "debug", "models", "--bundled") }

func (codex) ParseModels(output []byte) (Catalogue, error) {
	type entry struct {
		Slug, Visibility string
		Priority         int
		Levels           []struct{ Effort string } `json:"supported_reasoning_levels"`
	}
	var listing struct{ Models []entry }
	if json.Unmarshal(output, &listing) != nil || len(listing.Models) == 0 {
		return nil, errors.New("`codex debug models` listed no models")
	}
	slices.SortStableFunc(listing.Models, func(a, b entry) int { return cmp.Compare(a.Priority, b.Priority) })
	var listed, hidden Catalogue
	for _, e := range listing.Models {
		m := Model{ID: e.Slug, Hidden: e.Visibility != "list"}
		for _, level := range e.Levels {
			m.Efforts = append(m.Efforts, level.Effort)
		}
		if m.Hidden {
			hidden = append(hidden, m)
		} else {
			listed = append(listed, m)
		}
	}
	return append(listed, hidden...), nil
}

func (codex) Sessions() string { return codexHome + "/sessions" }

func (codex) NewStream() Stream { return &codexStream{} }

type codexStream struct {
	session     string
	lastMessage string
	outcome     *Outcome
}

func (s *codexStream) Outcome() *Outcome { return s.outcome }

func (s *codexStream) Read(line []byte) []Event {
	var e struct {
		Type, Message string
		Thread        string `json:"thread_id"`
		Error         struct{ Message string }
		Item          struct {
			Type, Text, Command, Message string
			Output                       string `json:"aggregated_output"`
		}
	}
	if json.Unmarshal(line, &e) != nil {
		return nil
	}
	switch strings.TrimSpace(e.Type + " " + e.Item.Type) {
	case "thread.started":
		s.session = e.Thread
	case "item.started command_execution":
		return []Event{{ToolCall, unwrapShell(e.Item.Command)}}
	case "item.completed command_execution":
		return []Event{{ToolResult, e.Item.Output}}
	case "item.completed reasoning":
		return []Event{{Said, e.Item.Text}}
	case "item.completed agent_message":
		if s.lastMessage = e.Item.Text; !json.Valid([]byte(e.Item.Text)) {
			return []Event{{Said, e.Item.Text}}
		}
	case "item.completed error":
		return []Event{{Notice, e.Item.Message}}
	case "error":
		return []Event{{Notice, e.Message}}
	case "turn.completed":
		s.outcome = &Outcome{Answer: []byte(s.lastMessage), Session: s.session}
	case "turn.failed":
		s.outcome = &Outcome{Failure: cmp.Or(e.Error.Message, "the turn failed")}
	}
	return nil
}

// unwrapShell shows `/bin/bash -c 'ls -l'` as `ls -l`, where that is exact.
func unwrapShell(command string) string {
	shell, script, ok := strings.Cut(command, " -c ")
	if !ok || strings.Contains(shell, " ") {
		return command
	}
	if !strings.ContainsAny(script, ` '"\`) {
		return script
	}
	for quote, special := range map[string]string{`'`: `'`, `"`: `"\`} {
		if len(script) > 2 && strings.HasPrefix(script, quote) && strings.HasSuffix(script, quote) {
			if inner := script[1 : len(script)-1]; !strings.ContainsAny(inner, special) {
				return inner
			}
		}
	}
	return command
}

package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
)

const (
	codexHome   = sandbox.Home + "/.codex"
	codexSchema = codexHome + "/answer-schema.json"
)

// codexSettings turn off whatever loads instructions or
// reaches another host. The provider is a custom one because the built-in one
// loses seconds trying WebSockets. It has no key.
const codexSettings = `
model_provider = "minion"
approval_policy = "never"
web_search = "disabled"
project_doc_max_bytes = 0
include_permissions_instructions = false # they would say that there is a network
allow_login_shell = false # it would reset PATH
analytics.enabled = false
skills.include_instructions = false
skills.bundled.enabled = false
shell_environment_policy.inherit = "all" # the sandbox's own, which holds no secret

features.plugins = false
features.memories = false
features.hooks = false
features.shell_snapshot = false
features.unbounded_connection_retries = false
model_providers.minion.name = "minion"
model_providers.minion.wire_api = "responses"
model_providers.minion.request_max_retries = 1
model_providers.minion.stream_max_retries = 2
model_providers.minion.stream_idle_timeout_ms = 300000
`

const codexBrokered = `model_providers.minion.base_url = "http://` + sandbox.Address + `/v1"
`

// codexByLogin also turns off the tools that come with an account, which no broker would see.
const codexByLogin = `model_providers.minion.requires_openai_auth = true
cli_auth_credentials_store = "file"
features.apps = false
features.image_generation = false
features.enable_request_compression = false
`

// codexConfined hides the login. With the proxy on, commands have a network of
// their own, in which they can listen, and the proxy lets them reach nothing.
const codexConfined = `default_permissions = "confined"
features.network_proxy = true
permissions.confined.network = { enabled = true, allow_local_binding = false, allow_upstream_proxy = false }
permissions.confined.filesystem = { ":root" = "read", "` + codexHome + `" = "deny", "` + sandbox.Temp + `" = "write", %q = "write" }
`

// codexShellStart keeps commands from asking that proxy for their own listeners.
var codexShellStart = sandbox.File{Path: sandbox.Home + "/.shell-start", Data: []byte("export no_proxy=localhost,127.0.0.1,::1 NO_PROXY=localhost,127.0.0.1,::1\n")}

type codex struct{}

func codexCommand(settings string, args ...string) Command {
	return Command{
		Args:  args,
		Env:   []string{"CODEX_HOME=" + codexHome},
		Files: []sandbox.File{{Path: codexHome + "/config.toml", Data: []byte(settings)}},
	}
}

func (codex) Call(run Run, prompt string) Command {
	command := codexRun(run, "", "exec", "--json", "--strict-config", "--ignore-rules", "--skip-git-repo-check", "--output-schema", codexSchema)
	if run.Resume != "" {
		command.Args = append(command.Args, "resume", run.Resume)
	}
	command.Args, command.Stdin = append(command.Args, "-"), prompt
	command.Files = append(command.Files, sandbox.File{Path: codexSchema, Data: run.Schema})
	return command
}

func (codex) Interact(run Run) Command {
	return codexRun(run, fmt.Sprintf("check_for_update_on_startup = false\nprojects.%q.trust_level = \"trusted\"\n", WorkDir), "resume", run.Resume)
}

func codexRun(run Run, settings string, args ...string) Command {
	settings += fmt.Sprintf("agents.enabled = %t", run.SubAgents) + codexSettings
	if run.Effort != "" {
		settings += fmt.Sprintf("model_reasoning_effort = %q\n", run.Effort)
	}
	if run.Access == ByLogin {
		settings += codexByLogin
	} else {
		settings += codexBrokered
	}
	args = append(args, "--cd", WorkDir, "--model", run.Model)
	// The workspace is WorkDir and the temp folder; the checkout is not in it.
	switch {
	case run.Access != Brokered:
		settings += fmt.Sprintf(codexConfined, cmp.Or(run.Writable, WorkDir))
	case run.InnerSandbox:
		settings += "sandbox_workspace_write.network_access = true\n" // so that tests can listen on loopback
		args = append(args, "--sandbox", "workspace-write", "--add-dir", cmp.Or(run.Writable, WorkDir))
	default:
		args = append(args, "--sandbox", "danger-full-access", "--add-dir", cmp.Or(run.Writable, WorkDir))
	}
	command := codexCommand(settings+codexServers(run), args...)
	if run.Access != Brokered {
		command.Files, command.Env = append(command.Files, codexShellStart), append(command.Env, "BASH_ENV="+codexShellStart.Path)
	}
	return command
}

// codexServers writes tables, and so comes after every other setting.
func codexServers(run Run) string {
	type server struct {
		URL     string            `toml:"url,omitempty"`
		Command string            `toml:"command,omitempty"`
		Args    []string          `toml:"args,omitempty"`
		Env     map[string]string `toml:"env,omitempty"`
		// Without these, calls are refused, and the model may start before it has the tools.
		Approval string `toml:"default_tools_approval_mode"`
		Required bool   `toml:"required"`
	}
	servers := map[string]server{}
	if run.Lookups {
		servers[toolsServer] = server{URL: toolsURL, Approval: "approve", Required: true}
	}
	for _, s := range run.Servers {
		servers[s.Name] = server{Command: s.Command[0], Args: s.Command[1:], Env: s.Env, Approval: "approve", Required: true}
	}
	written, _ := toml.Marshal(map[string]map[string]server{"mcp_servers": servers}) // strings always encode
	return string(written)
}

func (codex) Login() Login {
	return Login{
		Folder: codexHome, File: "auth.json", Tokens: []string{"tokens.access_token", "tokens.refresh_token", "tokens.id_token", "OPENAI_API_KEY"},
		Hosts:   []string{"chatgpt.com:443", "auth.openai.com:443"},
		Aliases: []string{"apply_patch"},
		SignIn:  codexCommand(codexSettings+codexByLogin, "login", "--device-auth"),
	}
}

func (codex) Help() Command { return codexCommand("", "exec", "--help") }

func (codex) ListModels() Command {
	return codexCommand(codexSettings+codexBrokered, "debug", "models", "--bundled")
}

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
	worked      bool // the provider may have
	outcome     *Outcome
}

func (s *codexStream) Outcome() *Outcome { return s.outcome }

func (s *codexStream) Read(line []byte) []Event {
	var e struct {
		Type, Message string
		Thread        string `json:"thread_id"`
		Error         struct{ Message string }
		Usage         *codexUsage
		Item          struct {
			Type, Text, Command, Message      string
			Output                            string `json:"aggregated_output"`
			Server, Tool                      string
			Arguments, Result, Error, Changes json.RawMessage
		}
	}
	if json.Unmarshal(line, &e) != nil {
		return nil
	}
	s.worked = s.worked || (e.Item.Type != "" && e.Item.Type != "error") || (e.Type == "error" && !isCodexOutage(e.Message))
	switch strings.TrimSpace(e.Type + " " + e.Item.Type) {
	case "thread.started":
		s.session = e.Thread
	case "item.started command_execution":
		return []Event{{ToolCall, unwrapShell(e.Item.Command)}}
	case "item.completed command_execution":
		return []Event{{ToolResult, e.Item.Output}}
	case "item.started mcp_tool_call":
		return []Event{{ToolCall, fmt.Sprintf("%s.%s %s", e.Item.Server, e.Item.Tool, e.Item.Arguments)}}
	case "item.completed mcp_tool_call":
		return []Event{{ToolResult, gjson.GetBytes(e.Item.Result, "content.0.text").Str + gjson.GetBytes(e.Item.Error, "message").Str}}
	case "item.completed file_change":
		return []Event{{ToolCall, "apply_patch " + gjson.GetBytes(e.Item.Changes, "#.path").Raw}}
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
		s.outcome = cmp.Or(s.outcome, &Outcome{Answer: []byte(s.lastMessage), Session: s.session, Usage: e.Usage.split()})
	case "turn.failed":
		s.outcome = cmp.Or(s.outcome, &Outcome{
			Failure:       cmp.Or(e.Error.Message, "the turn failed"),
			TurnedAway:    !s.worked && isCodexOutage(e.Error.Message),
			PolicyRefusal: modelapi.ClassifyError(0, e.Error.Message) == modelapi.PolicyRefusal,
		})
	}
	return nil
}

var (
	codexStatus      = regexp.MustCompile(`(?i)status:? (\d{3})\b`)
	codexOutageWords = regexp.MustCompile(`(?i)(usage|rate) limit|out of credits|spend cap|quota exceeded|at capacity|` +
		`high demand|overloaded|stream disconnected|connection failed|(access|refresh) token|sign in again|newer version`)
)

// isCodexOutage reports whether a request failed through no fault of its own.
// It goes by words, since Codex prints no status code apart.
func isCodexOutage(message string) bool {
	status := 0
	if stated := codexStatus.FindStringSubmatch(message); stated != nil {
		status, _ = strconv.Atoi(stated[1]) // three digits
	}
	fromProvider := status != 0 || codexOutageWords.MatchString(message)
	return fromProvider && modelapi.ClassifyError(status, message) == modelapi.Unavailable
}

type codexUsage struct {
	Input         int64 `json:"input_tokens"` // the cached ones included
	CacheRead     int64 `json:"cached_input_tokens"`
	CacheCreation int64 `json:"cache_write_input_tokens"`
	Output        int64 `json:"output_tokens"`
}

func (u *codexUsage) split() *modelapi.Usage {
	if u == nil {
		return nil
	}
	read, written := tokens(u.CacheRead), tokens(u.CacheCreation)
	return &modelapi.Usage{Input: max(0, tokens(u.Input)-read-written), CacheRead: read, CacheCreation: written, Output: tokens(u.Output)}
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

package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
)

const claudeHome, claudeKey = sandbox.Home + "/.claude", "added-by-the-broker"

type claude struct{}

// Safe mode alone still applies a project's settings, which can run commands;
// the empty list of sources is what keeps them out.
var (
	claudeAlone   = []string{"--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands"}
	claudePrinted = []string{"--print", "--output-format", "stream-json", "--verbose"}
)

func claudeEnv(access Access) []string {
	env := []string{
		"CLAUDE_CONFIG_DIR=" + claudeHome,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"CLAUDE_CODE_DISABLE_ATTACHMENTS=1", // or "@path" in a description would inline that file
		"CLAUDE_CODE_MAX_RETRIES=2",
		"CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK=1", // or another model would answer after a refusal
		"CLAUDE_CODE_DISABLE_CLAUDE_MDS=1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY=1", "ENABLE_TOOL_SEARCH=false",
	}
	if access == ByLogin {
		return append(env, "ENABLE_CLAUDEAI_MCP_SERVERS=false") // the account's connectors
	}
	return append(env, "ANTHROPIC_BASE_URL=http://"+sandbox.Address, "ANTHROPIC_API_KEY="+claudeKey,
		// The broker sends nothing while it waits out an outage, which can last as long as a job: a day.
		"API_TIMEOUT_MS=86400000", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS=86400000", "API_FORCE_IDLE_TIMEOUT=0")
}

func (claude) Login() Login {
	return Login{
		Folder: claudeHome, File: ".credentials.json", Tokens: []string{"claudeAiOauth.accessToken", "claudeAiOauth.refreshToken"},
		Hosts:  []string{"api.anthropic.com:443", "platform.claude.com:443"},
		SignIn: Command{Args: []string{"auth", "login"}, Env: claudeEnv(ByLogin)}, Asks: true,
	}
}

func (c claude) Call(run Run, prompt string) Command {
	return Command{Args: slices.Concat(claudePrinted, c.options(run), []string{"--json-schema", string(run.Schema)}), Env: claudeEnv(run.Access), Stdin: prompt}
}

// claudeWelcomed answers the questions of a first start.
const claudeWelcomed = `{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":["` + claudeKey + `"]},"projects":{"` + WorkDir + `":{"hasTrustDialogAccepted":true}}}`

func (c claude) Interact(run Run) Command {
	return Command{Args: c.options(run), Env: claudeEnv(run.Access), Files: []sandbox.File{{Path: claudeHome + "/.claude.json", Data: []byte(claudeWelcomed)}}}
}

func (c claude) options(run Run) []string {
	var hidden string
	if run.Access != Brokered {
		// Long output is saved among the transcripts, for the model to read.
		run.InnerSandbox, hidden = true, fmt.Sprintf(`,"denyRead":[%q],"allowRead":[%q]`, claudeHome, c.Sessions())
	}
	tools, rules := claudeTools(run)
	settings := fmt.Sprintf(`{"sandbox":{"enabled":%t,"failIfUnavailable":true,"allowUnsandboxedCommands":false,"filesystem":{"allowWrite":[%q,%q]%s}}}`,
		run.InnerSandbox, sandbox.Temp, cmp.Or(run.Writable, WorkDir), hidden)
	args := slices.Concat(claudeAlone, claudeServers(run, rules), []string{"--tools", tools, "--permission-mode", "dontAsk", "--settings", settings, "--model", run.Model})
	if run.Effort != "" {
		args = append(args, "--effort", run.Effort)
	}
	if run.Resume != "" {
		args = append(args, "--resume", run.Resume)
	}
	return args
}

// claudeTools returns the CLI's own tools for a run, and the rules that allow their use.
// With a login in the sandbox there is only Bash, since the CLI's sandbox hides the login from no other tool.
func claudeTools(run Run) (tools, rules string) {
	if run.Access != Brokered {
		return "Bash", "Bash"
	}
	const reading = "Bash,Read,Grep,Glob"
	if run.Writable == "" {
		return reading, reading
	}
	// A rule for Edit covers Write too, and a second slash makes its path absolute.
	return reading + ",Edit,Write", fmt.Sprintf("%s,Edit(/%s/**),Edit(/%s/**)", reading, run.Writable, sandbox.Temp)
}

// claudeServers leaves safe mode off if there are any, since that would turn them off too.
func claudeServers(run Run, allowed string) []string {
	type server struct {
		Type    string            `json:"type"`
		URL     string            `json:"url,omitempty"`
		Command string            `json:"command,omitempty"`
		Args    []string          `json:"args,omitempty"`
		Env     map[string]string `json:"env,omitempty"`
	}
	servers := map[string]server{}
	if run.Lookups {
		servers[toolsServer] = server{Type: "http", URL: toolsURL}
	}
	for _, s := range run.Servers {
		servers[s.Name] = server{Type: "stdio", Command: s.Command[0], Args: s.Command[1:], Env: s.Env}
	}
	if len(servers) == 0 {
		return []string{"--safe-mode", "--allowedTools", allowed}
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		allowed += ",mcp__" + name
	}
	written, _ := json.Marshal(map[string]map[string]server{"mcpServers": servers}) // strings always encode
	return []string{"--mcp-config", string(written), "--allowedTools", allowed}
}

func (claude) Sessions() string { return claudeHome + "/projects" }

func (claude) Help() Command { return Command{Args: []string{"--help"}, Env: claudeEnv(Brokered)} }

func (claude) ListModels() Command {
	return Command{
		Args:  slices.Concat(claudePrinted, claudeAlone, []string{"--safe-mode", "--input-format", "stream-json", "--no-session-persistence"}),
		Env:   claudeEnv(Brokered),
		Stdin: `{"type":"control_request","request_id":"models","request":{"subtype":"initialize"}}` + "\n",
	}
}

func (claude) ParseModels(output []byte) (Catalogue, error) {
	var catalogue Catalogue
	for line := range bytes.Lines(output) {
		var e struct {
			Response struct {
				Response struct {
					Models []struct {
						Value, ResolvedModel  string
						SupportedEffortLevels []string
					}
				}
			}
		}
		if json.Unmarshal(line, &e) != nil {
			continue
		}
		for _, m := range e.Response.Response.Models {
			catalogue = append(catalogue, Model{ID: cmp.Or(m.ResolvedModel, m.Value), Alias: m.Value, Efforts: m.SupportedEffortLevels})
		}
	}
	if len(catalogue) == 0 {
		return nil, errors.New("claude listed no models when it was initialised")
	}
	return catalogue, nil
}

func (claude) NewStream() Stream { return &claudeStream{} }

type claudeStream struct {
	answerCall      string // the ID of the tool call that carries the answer
	refused, worked bool   // what the provider was seen to do
	outcome         *Outcome
}

func (s *claudeStream) Outcome() *Outcome { return s.outcome }

type claudeLine struct {
	Type, Subtype, Result string
	Message               struct{ Content json.RawMessage }
	Errors                []string
	Session               string          `json:"session_id"`
	IsError               bool            `json:"is_error"`
	TerminalReason        string          `json:"terminal_reason"`
	StopReason            string          `json:"stop_reason"`
	Answer                json.RawMessage `json:"structured_output"`
	Error                 json.RawMessage // why a request failed, on a retry or on a message that the CLI made up
	Status                int             `json:"error_status"`
	FinalStatus           int             `json:"api_error_status"`
	ModelUsage            map[string]struct{ InputTokens, OutputTokens, CacheReadInputTokens, CacheCreationInputTokens int64 }
}

func (s *claudeStream) Read(line []byte) []Event {
	var e claudeLine
	if json.Unmarshal(line, &e) != nil {
		return nil
	}
	if e.Type == "assistant" || e.Subtype == "api_retry" {
		refused := e.isOutage()
		s.refused, s.worked = s.refused || refused, s.worked || !refused
	}
	switch {
	case e.Type == "result" && s.outcome == nil:
		s.outcome = e.outcome()
		s.outcome.Usage, s.outcome.TurnedAway = e.usage(), s.refused && !s.worked && s.outcome.Failure != ""
		s.outcome.PolicyRefusal = e.StopReason == "refusal" && s.outcome.Failure != ""
	case e.Type == "system" && e.Subtype == "api_retry":
		return []Event{{Notice, "a request failed and is being retried"}}
	case e.Type == "assistant" || e.Type == "user":
		return s.blocks(e.Message.Content, e.Type == "assistant")
	}
	return nil
}

// claudeOutages are the CLI's names for trouble with the provider or the account.
var claudeOutages = []string{
	"authentication_failed", "billing_error", "account_on_hold", "rate_limit", "overloaded", "server_error", "model_not_found",
}

// isOutage reports whether the line tells of a request that failed through no fault of its own.
func (e claudeLine) isOutage() bool {
	if e.Error == nil {
		return false
	}
	status := cmp.Or(e.Status, e.FinalStatus)
	return slices.Contains(claudeOutages, gjson.ParseBytes(e.Error).Str) ||
		(status == 0 && e.Subtype == "api_retry") || // there was no connection
		(status != 0 && modelapi.ClassifyError(status, gjson.GetBytes(e.Message.Content, "0.text").Str) == modelapi.Unavailable)
}

func (e claudeLine) usage() *modelapi.Usage {
	if e.ModelUsage == nil {
		return nil
	}
	var total modelapi.Usage
	for _, u := range e.ModelUsage {
		total = total.Plus(modelapi.Usage{
			Input: tokens(u.InputTokens), CacheRead: tokens(u.CacheReadInputTokens), CacheCreation: tokens(u.CacheCreationInputTokens), Output: tokens(u.OutputTokens),
		})
	}
	return &total
}

// outcome ignores the subtype, which is "success" for a failed request too.
func (e claudeLine) outcome() *Outcome {
	said := cmp.Or(e.Result, strings.Join(e.Errors, "; "), e.TerminalReason, e.Subtype, "the run failed")
	switch {
	case e.IsError || e.TerminalReason != "completed":
		return &Outcome{Failure: said, BadAnswer: strings.Contains(e.Subtype, "structured_output"), Session: e.Session}
	case len(e.Answer) == 0 || string(e.Answer) == "null":
		return &Outcome{Failure: "the model answered in prose only: " + said, BadAnswer: true, Session: e.Session}
	}
	return &Outcome{Answer: e.Answer, Session: e.Session}
}

func (s *claudeStream) blocks(content json.RawMessage, fromModel bool) []Event {
	var blocks []struct {
		Type, ID, Name, Text string
		ToolUseID            string `json:"tool_use_id"`
		Input, Content       json.RawMessage
	}
	_ = json.Unmarshal(content, &blocks) // what does not fit is left empty
	var events []Event
	for _, b := range blocks {
		s.worked = s.worked || b.Type == "tool_use" || b.Type == "tool_result"
		switch {
		case b.Type == "text" && fromModel:
			events = append(events, Event{Said, b.Text})
		case b.Type == "tool_use" && b.Name == "StructuredOutput":
			s.answerCall = b.ID
		case b.Type == "tool_use":
			events = append(events, Event{ToolCall, cmp.Or(shellCommand(b.Name, b.Input), fmt.Sprintf("%s %s", strings.Replace(strings.TrimPrefix(b.Name, "mcp__"), "__", ".", 1), b.Input))})
		case b.Type == "tool_result" && b.ToolUseID != s.answerCall:
			events = append(events, Event{ToolResult, cmp.Or(gjson.GetBytes(b.Content, "0.text").Str, gjson.ParseBytes(b.Content).String())})
		}
	}
	return events
}

func shellCommand(tool string, input json.RawMessage) string {
	if tool != "Bash" {
		return ""
	}
	return gjson.GetBytes(input, "command").Str
}

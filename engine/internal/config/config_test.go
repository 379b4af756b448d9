package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

const (
	place = "/srv/minion/minion.toml"

	sampleTOML = `bot_login = "minion-bot"
main = "claude"
start_at = 2026-01-31T09:00:00Z

[claude]
api_key_file = "keys/claude"
effort = "high"

[[repositories]]
name = "acme/widgets"
id = 1001
owner_id = 77
actions = ["review"]

[[repositories]]
name = "acme/gadgets"
id = 9007199254740993
owner_id = 77
actions = [
  "review",
  "Fix",
]
allowed_actors = ["Ann"]
allowed_actor_ids = { ann = 7 }
`
	sampleJSON = `{
  "bot_login": "minion-bot", "main": "claude", "adversarial": "", "start_at": "2026-01-31T09:00:00Z",
  "commands": null, "always_on_skills": null, "invitation_owners": [], "max_runtime_minutes": 0,
  "claude": {"api_key_file": "keys/claude", "api_key": "", "effort": "high", "allow_all_unix_sockets": false},
  "repositories": [
    {"name": "acme/widgets", "id": 1001, "owner_id": 77, "actions": ["review"], "allowed_actors": []},
    {"name": "acme/gadgets", "id": 9007199254740993, "owner_id": 77,
     "actions": ["review", "Fix"], "allowed_actors": ["Ann"], "allowed_actor_ids": [7]}
  ]
}`
)

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse(place, []byte(text))
	expect.NoError(t, err)
	c.lines = nil
	return c
}

func TestValuesAndDefaults(t *testing.T) {
	c := mustParse(t, sampleTOML)
	expect.Equal(t, "main", c.Main, Role{Provider: modelapi.Claude, Effort: "high", Account: c.Providers[modelapi.Claude].Defaults.Account})
	expect.Equal(t, "private paths", c.PrivatePaths(), []string{place, "/srv/minion/var", "/srv/minion/var/work", "/srv/minion/keys/claude"})
	expect.Equal(t, "times", []time.Duration{c.MaxRuntime, c.Inactivity, c.PublicationGrace}, []time.Duration{4 * time.Hour, 10 * time.Minute, 2 * time.Minute})
	expect.Equal(t, "second repository", c.Repositories[1].Rule, request.Rule{
		RepositoryID: 9007199254740993, OwnerID: 77, Actors: []int64{7},
		Commands: map[string]request.Permission{"review": request.Write, "fix": request.Write},
	})
	expect.Equal(t, "warnings", c.Warnings, nil)
	expect.Equal(t, "role settings", mustParse(t, `main_settings = {effort = "low"}`+"\n"+sampleTOML).Main.Effort, "low")
}

func TestEachRoleCanHaveItsOwnAccount(t *testing.T) {
	c := mustParse(t, "adversarial = \"claude\"\ncritic_settings = {api_key_file = \"other\", base_url = \"https://example.com\"}\n"+sampleTOML)
	expect.Equal(t, "accounts", fmt.Sprint(c.Accounts()), "[claude critic-claude]")
	expect.Equal(t, "the critic's endpoint", c.Account(job.CriticRole, modelapi.Claude).BaseURL, "https://example.com")
	expect.Equal(t, "the main endpoint", c.Account(job.Main, modelapi.Claude).BaseURL, "https://api.anthropic.com")
	expect.Contains(t, fmt.Sprint(c.PrivatePaths()), "/srv/minion/other")
	expect.Equal(t, "budget", c.Budget.Job.Tokens, 5_000_000)

	c = mustParse(t, "adversarial = \"codex\"\ncodex.auth = \"login\"\n"+sampleTOML)
	expect.Equal(t, "budget with a login beside a key", c.Budget.Job.Tokens, 5_000_000)
	expect.Contains(t, fmt.Sprint(c.Warnings), `:2: codex.auth is "login"`, "no token budget")
	expect.Equal(t, "budget with a login that no role uses", mustParse(t, "codex.auth = \"login\"\n"+sampleTOML).Budget.Job.Tokens, 5_000_000)
	expect.Contains(t, fmt.Sprint(mustParse(t, "clean_reviews = 2\n"+sampleTOML).Warnings), "no effect without a critic")
}

func TestEveryWayOfSavingGivesTheSameValue(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleTOML)
	expect.NoError(t, err)
	for name, text := range map[string]string{
		"JSON":                sampleJSON,
		"JSON with a BOM":     "\uFEFF" + sampleJSON,
		"a BOM and CRLF":      "\uFEFF" + strings.ReplaceAll(sampleTOML, "\n", "\r\n"),
		"a time with a space": strings.Replace(sampleJSON, "31T09", "31 09", 1),
		"UTF-16":              utf16,
		"a login with @":      strings.Replace(sampleTOML, `"minion-bot"`, `"@minion-bot"`, 1),
	} {
		expect.Equal(t, name, mustParse(t, text), mustParse(t, sampleTOML))
	}
}

func TestProblemsHaveLineAndCause(t *testing.T) {
	for _, c := range []struct{ sample, old, replacement, want string }{
		{sampleTOML, `main = "claude"`, `main = claude`, ":2: "},
		{sampleTOML, `main = `, "main =\u00A0", ":2: this line has a no-break space"},
		{sampleTOML, `main = "claude"`, `main = "gemini"`, `:2: main cannot be "gemini"; choose one of "codex" "claude"`},
		{sampleTOML, `main = "claude"`, "main = \"claude\"\nmain = \"codex\"", ":3: "},
		{sampleTOML, `main = "claude"`, `max_concurrent_jobs = 0`, ":2: max_concurrent_jobs must be from 1"},
		{sampleTOML, `main = "claude"`, `github.api_url = "http://example.com"`, ":2: github.api_url would send the token unencrypted"},
		{sampleTOML, `main = "claude"`, `sandbox.read_only_paths = ["/srv"]`, ":2: sandbox.read_only_paths[0] would show " + place},
		{sampleTOML, `main = "claude"`, `sandbox.read_only_paths = ["/proc/1/root"]`, ":2: sandbox.read_only_paths[0] cannot be"},
		{sampleTOML, `bot_login = "minion-bot"`, ``, ":1: bot_login must be the login"},
		{sampleTOML, `09:00:00Z`, `09:00:00`, ":3: start_at must be a time with its zone"},
		{sampleTOML, `effort =`, `efort =`, ":7: claude.efort is not a key; the nearest is effort"},
		{sampleTOML, `effort = "high"`, `state_dir = "x"`, ":7: claude.state_dir is not a key here; it belongs at the top"},
		{sampleTOML, `effort = "high"`, `api_key = "hunter2"`, ":6: claude.api_key_file and claude.api_key are both set"},
		{sampleTOML, `effort = "high"`, `auth = "oauth"`, `:7: claude.auth cannot be "oauth"; choose one of "api_key" "login"`},
		{sampleTOML, `effort = "high"`, `auth = "login"`, `:6: claude.api_key_file cannot go with auth = "login"`},
		{sampleTOML, `main = "claude"`, "main_settings.auth = \"login\"\nbudget.job_tokens = 5", `:3: budget.job_tokens cannot be enforced with main_settings.auth`},
		{sampleTOML, `main = "claude"`, "codex.auth = \"login\"\nsandbox.inner = \"off\"", `:3: sandbox.inner cannot be "off" with codex.auth`},
		{sampleTOML, `main = "claude"`, `main_settings.base_url = "https://example.com"`, `:2: main_settings.api_key_file is missing`},
		{sampleTOML, `main = "claude"`, `main_settings.unlisted_model = true`, `:2: main_settings.unlisted_model needs main_settings.model`},
		{sampleTOML, `main = "claude"`, `workers = [{name = "a"}]`, `:1: remote_executor.listen must be an address`},
		{sampleTOML, `main = "claude"`, `remote_executor = {listen = ":1", executor_id = "a", token = "` + strings.Repeat("a1", 25) + `"}`, `:2: remote_executor.token must hold at least 32 random bytes`},
		{sampleTOML, `main = "claude"`, `remote_executor = {listen = ":1", url = "http://a"}`, `:2: remote_executor.url must start with https://`},
		{sampleTOML, `main = "claude"`, `remote_executor = {listen = ":1", tls_key_file = "a"}`, `:2: remote_executor.tls_cert_file and tls_key_file go together`},
		{sampleTOML, `main = "claude"`, "remote_executor.listen = \":1\"\nworkers = [{name = \"../a\"}]", `:3: workers[0].name must be one word`},
		{sampleTOML, `main = "claude"`, "remote_executor.listen = \":1\"\nworkers = [{name = \"a\", repositories = [\"a/b\"]}]", `:3: workers[0].repositories[0] names "a/b", which is not under`},
		{sampleTOML, `main = "claude"`, "remote_executor.listen = \":1\"\nfleet = {command = [\"a\"], template = \"b\"}", `:2: remote_executor.url is missing`},
		{sampleTOML, `main = "claude"`, "remote_executor.listen = \":1\"\ncodex.auth = \"login\"", `:3: codex.auth cannot be "login" with remote_executor`},
		{sampleTOML, `id = 1001`, `id = "1001"`, ":11: repositories[0].id must be a whole number"},
		{sampleTOML, `id = 1001`, ``, ":9: repositories[0].id must be the repository's numeric ID"},
		{sampleTOML, `id = 9007199254740993`, `id = 1001`, ":15: repositories[1] has the name or ID of an earlier"},
		{"commands.fix.enabled = false\n" + sampleTOML, "", "", `:22: repositories[1].actions[1] names "fix", but [commands.fix] has enabled = false; remove one`},
		{sampleTOML, `"Fix",`, `"fixx",`, `:21: repositories[1].actions[1] names "fixx", which is not a command; the nearest is fix`},
		{sampleTOML, `ann = 7`, `ann = -7`, ":23: repositories[1].allowed_actors[0] has no positive ID"},
		{sampleTOML, `ann = 7`, `ann = 7, bob = 8`, ":24: repositories[1].allowed_actor_ids pins bob, who is not in"},
		{sampleJSON, `[7]`, `[7, 8]`, ":8: repositories[1].allowed_actor_ids has more IDs"},
		{sampleJSON, `"id": 1001,`, `"id": 1001`, ":6: this is not valid JSON"},
		{sampleJSON, `"id": 1001,`, `"id": 10.5,`, ":6: repositories[0].id must be a whole number"},
		{sampleJSON, `"id": 1001,`, `"id": 1001, "id": 2,`, ":6: repositories[0].id is set twice"},
		{sampleJSON, `"commands": null`, `"critic_max_rounds": 3`, ":3: critic_max_rounds is not a key"},
	} {
		_, err := Parse(place, []byte(strings.Replace(c.sample, c.old, c.replacement, 1)))
		expect.Error(t, err, place+c.want)
		expect.Lacks(t, err.Error(), "hunter2")
	}
}

func TestKeysWithoutEffectAreWarnedAbout(t *testing.T) {
	c := mustParse(t, "work_root_max_bytes = 8\nstate_path = \"old/state.json\"\n"+sampleTOML)
	expect.Contains(t, strings.Join(c.Warnings, "\n"), ":1: work_root_max_bytes has no effect", ":2: state_path")
	expect.Equal(t, "state", c.StateDir, "/srv/minion/old")
}

func TestSecretSources(t *testing.T) {
	dir := t.TempDir()
	read := func(settings string) (string, error) {
		c, err := Parse(filepath.Join(dir, "minion.toml"), []byte("bot_login = \"b\"\n[github]\n"+settings))
		expect.NoError(t, err)
		return c.GitHub.Token.Read(t.Context())
	}
	is := func(settings, want string) {
		t.Helper()
		got, err := read(settings)
		expect.NoError(t, err)
		expect.Equal(t, "token", got, want)
	}
	t.Setenv("PATH", dir)
	t.Setenv("GH_TOKEN", "")
	t.Setenv("GITHUB_TOKEN", "")
	_, err := read("")
	expect.Error(t, err, "github.token_file", "GH_TOKEN")

	expect.NoError(t, os.WriteFile(filepath.Join(dir, "gh"), []byte("#!/bin/sh\necho \"gh-for-$4\"\n"), 0o755))
	is("", "gh-for-github.com")
	t.Setenv("GITHUB_TOKEN", "from-env")
	is("", "from-env")
	is(`token = "inline"`, "inline")
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte("\uFEFFfrom-file\r\n"), 0o600))
	is(`token_file = "token"`, "from-file")

	expect.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte("two\nlines"), 0o600))
	_, err = read(`token_file = "token"`)
	expect.Error(t, err, "nothing else")
}

func TestManualNamesEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/configuration.md")
	expect.NoError(t, err)
	var visit func(reflect.Type)
	visit = func(section reflect.Type) {
		for section.Kind() == reflect.Slice || section.Kind() == reflect.Map {
			section = section.Elem()
		}
		if section.Kind() != reflect.Struct {
			return
		}
		for key, field := range keysOf(section) {
			if key != "" {
				if text := string(manual); !strings.Contains(text, key+"`") && !strings.Contains(text, "["+key) {
					t.Errorf("docs/configuration.md does not name %s", key)
				}
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[file]())
	manual, err = os.ReadFile("../../../docs/workers.md")
	expect.NoError(t, err)
	visit(reflect.TypeFor[workerFile]())
}

func FuzzParse(f *testing.F) {
	f.Add(sampleTOML)
	f.Add(sampleJSON)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse(place, []byte(text)); err != nil && !strings.HasPrefix(err.Error(), place+":") {
			t.Errorf("the error does not say where: %v", err)
		}
	})
}

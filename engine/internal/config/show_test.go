package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestSettingsCoverEveryKeyAndMaskSecrets(t *testing.T) {
	t.Setenv("CODEX_API_KEY", "hunter2")
	c, err := Parse(place, []byte(`adversarial = "codex"
main_settings = { api_key = "hunter2" }
critic_settings = { api_key_file = "other" }
github.token = "hunter2"
webhook = { listen = ":1", secret = "hunter2" }
sandbox.env.NPM_TOKEN = "hunter2"
requesters = [{ id = 7 }]
approved_models = [{ model = "m" }]
policies = [{ module = "p.wasm" }]
remote_executor = { listen = "a:1", executor_id = "a", token = "hunter2-hunter2-hunter2-hunter2-hunter2-hunter2" }
workers = [{ name = "b" }]
prices = [{ model = "m", input = 1, output = 2.5 }]
admin.metrics_token = "hunter2"
admin.administrators = [{ username = "a", password_hash_file = "hash" }]
admin.github_oauth = { client_id = "a", client_secret = "hunter2" }
admin.gitlab_oauth = { client_id = "a", client_secret = "hunter2" }
admin.user_model_choices = { main = [{ model = "m" }], critic = [{ model = "m" }] }
commands = { review.mcp_servers.docs = { command = ["a"], env.KEY = "hunter2" }, fix = {} }
fleet = { command = ["a"], template = "b" }
`+sampleTOML+`clean_reviews = 1
setup.command = ["make"]
checks = [{ id = "test", command = ["make"] }]
`))
	expect.NoError(t, err)
	var shown strings.Builder
	for _, s := range c.Settings() {
		fmt.Fprintf(&shown, "%s=%s %s %s\n", s.Key, s.Value, s.Source, s.Where)
	}
	expect.Lacks(t, shown.String(), "hunter2")
	expect.Contains(t, shown.String(), `github.token="********" file `+place+":4\n", `codex.api_key="********" environment $CODEX_API_KEY`,
		"max_runtime_minutes=240 default", `main_settings.effort="high" file `+place+":26\n", "repositories[1].id=9007199254740993 file")

	keys := "\n" + regexp.MustCompile(`\[\d+\]|\.review\b|\.docs\b|\.fix\b|_file\b`).ReplaceAllString(shown.String(), "")
	otherSpellings := []string{"state_path", "job_timeout_minutes", "reasoning_effort", ""}
	var visit func(prefix string, section reflect.Type)
	visit = func(prefix string, section reflect.Type) {
		for key, field := range keysOf(section) {
			kind := field.Type
			if kind.Kind() == reflect.Slice || kind.Kind() == reflect.Map {
				kind = kind.Elem()
			}
			switch {
			case kind == reflect.TypeFor[unused](), slices.Contains(otherSpellings, key):
			case strings.HasPrefix(kind.Name(), "file"):
				visit(prefix+key+".", kind)
			case !strings.Contains(keys, "\n"+prefix+strings.TrimSuffix(key, "_file")+"="):
				t.Errorf("%s%s is not shown", prefix, key)
			}
		}
	}
	visit("", reflect.TypeFor[file]())
}

package config

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func names[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), " ") }

func TestAddingACommandKeepsTheDefaultOnes(t *testing.T) {
	c := mustParse(t, `commands.explain.action = "comment"`)
	expect.Equal(t, "commands", names(c.Commands), "address audit deliver explain fix review security-audit")

	c = mustParse(t, "commands.Fix.enabled = false\ncommands.review.enabled = true\ncommands.later = { action = \"comment\", enabled = false }")
	expect.Equal(t, "commands", names(c.Commands), "address audit deliver review security-audit")

	_, err := Parse(place, []byte("commands.review.enabled = false\n"+sampleTOML))
	expect.Error(t, err, "repositories[0].actions[0]", "enabled = false")
}

func TestInvitedRepositoryGetsNoCommandThatEdits(t *testing.T) {
	commandsOf := func(file string, origin Origin) string {
		return names(mustParse(t, file).Adding(map[int64]Pin{1: {Name: "acme/new"}}, origin).Repositories[0].Commands)
	}
	expect.Equal(t, "by default", commandsOf(`commands.tidy.action = "fix"`, FromInvitation), "audit review security-audit")
	expect.Equal(t, "widened", commandsOf(`invitation_actions = ["review", "Fix"]`, FromInvitation), "fix review")
	expect.Contains(t, commandsOf("", FromDashboard), "fix")
}

func TestNoDefaultSkillWorksAgainstTheTask(t *testing.T) {
	c := mustParse(t, "")
	defaults := slices.Concat(c.AlwaysOnSkills, c.Commands["review"].Skills, c.Commands["audit"].Skills)
	expect.Lacks(t, strings.Join(defaults, " "), "caveman", "ponytail-review", "ponytail-audit")
}

func TestDefaultContextHoldsWhateverGitHubAllows(t *testing.T) {
	const title, description, notes, bytesPerCharacter = 256, 65_536, 65_536, 4
	if limit := mustParse(t, "").MaxContextBytes; limit < (title+description+notes)*bytesPerCharacter {
		t.Errorf("the limit is only %d bytes", limit)
	}
}

func TestCacheWritesCostMoreThanInputByDefault(t *testing.T) {
	c := mustParse(t, `prices = [{ model = "m", input = 4, output = 20 }]`)
	cost, _ := c.Budget.Cost("m", modelapi.Usage{CacheCreation: 1_000_000})
	expect.Equal(t, "a million cache writes", cost, 5)
}

func TestAccountHeaders(t *testing.T) {
	mustParse(t, `claude.headers = { anthropic-workspace-id = "wrkspc_1" }`)
	for file, want := range map[string]string{
		`claude.headers = { "no good" = "x" }`:                                                  "name of a header",
		`claude.headers = { a = "two\nlines" }`:                                                 "one line",
		`claude.headers = { X-API-Key = "x" }`:                                                  "set by minion",
		`claude = { auth = "login", headers = { a = "b" } }`:                                    `auth = "login"`,
		`main_settings.headers = { a = "b" }`:                                                   "needs its own key",
		`claude.headers = { Tenant = "one", tenant = "other" }`:                                 "twice",
		`codex = { api_key = "none", base_url = "http://lan.test", headers = { token = "b" } }`: "unencrypted",
	} {
		_, err := Parse(place, []byte(file))
		expect.Error(t, err, want)
	}
}

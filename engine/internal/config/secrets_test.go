package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

// emptyEnvironment leaves no key, endpoint, login or gh of the user's to be found.
func emptyEnvironment(t *testing.T) (home string) {
	t.Helper()
	home = t.TempDir()
	for _, name := range []string{
		"CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CODEX_HOME",
		"CLAUDE_CONFIG_DIR", "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "XDG_STATE_HOME",
	} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("PATH", home)
	return home
}

func TestKeyFromTheEnvironmentGoesOnlyToItsOwnHost(t *testing.T) {
	const gateway = "https://gateway.test/v1"
	for _, c := range []struct {
		inFile, inEnvironment string
		sent                  bool
	}{
		{"", "", true},
		{"https://API.openai.com/v1/", "", true},
		{gateway, gateway, true},
		{gateway, "", false},
		{"https://api.openai.com.gateway.test/v1", "", false},
		{"http://localhost:11434/v1", "", false},
		{"", gateway, false},
	} {
		emptyEnvironment(t)
		t.Setenv("OPENAI_API_KEY", "from-the-environment")
		t.Setenv("OPENAI_BASE_URL", c.inEnvironment)
		key, err := mustParse(t, `codex.base_url = "`+c.inFile+`"`).Main.Account.Key.Read(t.Context())
		expect.Equal(t, c.inFile+" with $OPENAI_BASE_URL "+c.inEnvironment, key != "", c.sent)
		if !c.sent {
			expect.Error(t, err, "codex.api_key_file", "$OPENAI_API_KEY")
		}
	}
}

func TestLocalRunSendsAKeyOnlyToItsOwnHost(t *testing.T) {
	home := emptyEnvironment(t)
	keyOf := func(file string) string {
		c, err := Parse(place, []byte(file))
		expect.NoError(t, err)
		c, err = c.ForRun(Cast{Provider: "codex"})
		expect.NoError(t, err)
		key, _ := c.Main.Account.Key.Read(t.Context())
		return key
	}
	expect.NoError(t, os.Mkdir(filepath.Join(home, ".codex"), 0o700))
	expect.NoError(t, os.WriteFile(filepath.Join(home, ".codex", "auth.json"), []byte(`{"OPENAI_API_KEY":"saved"}`), 0o600))
	expect.Equal(t, "the CLI's key, for its provider", keyOf(""), "saved")
	expect.Equal(t, "the CLI's key, for the file's endpoint", keyOf(`codex.base_url = "https://other.test"`), "")

	t.Setenv("OPENAI_API_KEY", "exported")
	t.Setenv("OPENAI_BASE_URL", "https://gateway.test/v1")
	expect.Equal(t, "the environment's key, for its endpoint", keyOf(""), "exported")
	expect.Equal(t, "the environment's key, for the file's endpoint", keyOf(`codex.base_url = "https://other.test"`), "")
}

func TestGitHubTokenGoesOnlyToItsOwnHost(t *testing.T) {
	home := emptyEnvironment(t)
	// Some versions of gh fall back to $GH_TOKEN for any host.
	gh := "#!/bin/sh\n[ -n \"$GH_TOKEN\" ] && echo $GH_TOKEN\n"
	expect.NoError(t, os.WriteFile(filepath.Join(home, "gh"), []byte(gh), 0o700))
	t.Setenv("GH_TOKEN", "for-github-com")
	read := func(api string) (string, error) {
		return mustParse(t, `github.api_url = "`+api+`"`).GitHub.Token.Read(t.Context())
	}
	_, err := read("https://git.acme.test/api/v3")
	expect.Error(t, err, "github.token_file", "GH_ENTERPRISE_TOKEN", "$GH_TOKEN")

	t.Setenv("GH_ENTERPRISE_TOKEN", "for-the-server")
	for api, want := range map[string]string{"": "for-github-com", "https://git.acme.test/api/v3": "for-the-server"} {
		token, err := read(api)
		expect.NoError(t, err)
		expect.Equal(t, api, token, want)
	}
}

func TestNoKeyGoesOverPlainHTTP(t *testing.T) {
	emptyEnvironment(t)
	const lan = "base_url = \"http://ollama.test:11434/v1\"\n"
	for _, file := range []string{
		"[codex]\n" + lan + `api_key = "secret"`,
		"[codex]\n" + lan + `api_key_file = "key"`,
		"[main_settings]\n" + lan + `api_key = "secret"`,
	} {
		_, err := Parse(place, []byte(file))
		expect.Error(t, err, "base_url", "unencrypted", `api_key = "none"`)
	}
	expect.Equal(t, "warnings with no key", len(mustParse(t, "[codex]\n"+lan+`api_key = "none"`).Warnings), 1)

	t.Setenv("OPENAI_API_KEY", "secret")
	t.Setenv("OPENAI_BASE_URL", "http://gateway.test/v1")
	_, err := mustParse(t, "").ForRun(Cast{})
	expect.Error(t, err, "unencrypted")
}

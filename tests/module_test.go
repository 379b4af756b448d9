//go:build linux && nix

package tests

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

type evaluated struct {
	Failed  []string
	Files   map[string]string
	Systemd struct{ Services, Timers map[string]json.RawMessage }
}

func evaluate(t *testing.T, settings string) (e evaluated, refusal string) {
	t.Helper()
	lib := os.Getenv("NIXPKGS_LIB")
	if lib == "" {
		t.Fatal("set NIXPKGS_LIB to the lib folder of nixpkgs, or of nix-community/nixpkgs.lib")
	}
	var said strings.Builder
	cmd := exec.Command("nix-instantiate", "--store", "dummy://", "--eval", "--strict", "--json", "testdata/module.nix",
		"--arg", "libPath", lib, "--arg", "module", "{ pkgs, modules }: { "+settings+" }")
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		return e, said.String()
	}
	e = decode[evaluated](t, string(out))
	return e, strings.Join(e.Failed, "\n")
}

const (
	goodService = `imports = [ ../nix/images/example.nix { services.minion = { enable = true; secrets.github.token = "/run/keys/github"; }; } ];`
	goodWorker  = `imports = [ { services.minion-worker = { enable = true; tokenFile = "/run/keys/worker"; settings.base_url = "https://minion.example.com"; }; } ];`
)

func TestModuleWithGoodSettings(t *testing.T) {
	good := func(settings string) evaluated {
		e, refusal := evaluate(t, settings)
		expect.Equal(t, "what is wrong with "+settings, refusal, "")
		return e
	}
	expect.Equal(t, "units when nothing is enabled", len(good("").Systemd.Services), 0)

	e := good(goodService + `services.minion = { extraPackages = [ pkgs.go ]; settings.sandbox.env.token = "public"; settings.policies = [ { module = "/nix/store/x/p.wasm"; settings.secret = 1; } ]; };`)
	expect.Contains(t, string(e.Systemd.Services["minion"]), `"ExecStart":"/store/minion+go/bin/minion serve"`, `"Type":"notify"`, `"KillMode":"mixed"`,
		`"LoadCredential":["codex.api_key:minion.api-key","github.token:/run/keys/github"]`, `"wantedBy":["multi-user.target"]`)
	expect.Lacks(t, e.Files["minion/minion.toml"], "/run/keys")
	// The stand-in writes JSON, which minion reads too.
	file := filepath.Join(t.TempDir(), "minion.json")
	expect.NoError(t, os.WriteFile(file, []byte(e.Files["minion/minion.toml"]), 0o600))
	expect.Contains(t, start(t, command(t, "config", "show", "--config", file)).wait(0).stdout.String(), "/var/lib/minion", "/run/credentials/minion.service/codex.api_key", "acme/widgets")

	e = good(goodService + `services.minion.interval = "5min";`)
	expect.Contains(t, string(e.Systemd.Services["minion"])+string(e.Systemd.Timers["minion"]), "bin/minion once", `"wantedBy":[]`, `"OnUnitInactiveSec":"5min"`)

	e = good(goodService + `services.minion = { package = pkgs.withGo; extraPackages = [ pkgs.nftables ]; };`)
	expect.Contains(t, string(e.Systemd.Services["minion"]), "/store/minion+go+nftables/")

	e = good(goodWorker)
	expect.Contains(t, string(e.Systemd.Services["minion-worker"])+e.Files["minion/worker.toml"], `["token:/run/keys/worker"]`, "/run/credentials/minion-worker.service/token")
	expect.Equal(t, "a worker's units", len(e.Systemd.Services), 1)

	e = good("imports = [ modules.executor ];")
	expect.Contains(t, string(e.Systemd.Services["minion-worker"]), `["token:/run/minion-provision/token"]`, `"requires":["minion-provision.service"]`)
	expect.Contains(t, string(e.Systemd.Services["minion-provision"]), "worker provision", "/store/nftables")

	e = good("imports = [ modules.all-in-one ../nix/images/example.nix ];")
	expect.Contains(t, string(e.Systemd.Services["minion"]), "github.token:minion.github-token")
}

func TestModuleWithBadSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"services.minion.enable = true;":                                                                 "settings.bot_login is missing",
		`services.minion = { enable = true; settings.bot_login = "b"; };`:                                "secrets.github.token is missing",
		goodService + `services.minion.settings.claude.api_key = "x";`:                                   "settings.claude.api_key would put a secret in the Nix store",
		goodService + `services.minion.settings.workers = [ { name = "a"; token = "x"; } ];`:             "settings.workers.token would put",
		goodService + `services.minion.settings.claude.api_key_file = "/nix/store/x-key";`:               "settings.claude.api_key_file would put",
		goodService + `services.minion.secrets.claude.api_key = ./testdata/module.nix;`:                  "is not of type `string with the absolute path",
		goodService + `services.minion.secrets.claude.api_key = "/nix/store/x-key";`:                     "outside the Nix store",
		goodService + `services.minion.settings.admin.github_oauth.client_secret = "s";`:                 "would put a secret in the Nix store",
		goodService + `services.minion.secrets.claude.api_key = "keys/claude";`:                          "must be an absolute path",
		goodService + `services.minion.settings.state_dir = "/var/lib/minion2";`:                         "can write only /var/lib/minion",
		goodService + `services.minion = { interval = "5m"; settings.webhook.listen = ":1"; };`:          "take no webhooks",
		goodService + `services.minion.secrets.claude.api_key_file = "/run/key";`:                        "with no _file",
		goodService + `security.allowUserNamespaces = false;`:                                            "needs user namespaces",
		goodService + `services.minion.setings = { };`:                                                   "does not exist",
		"services.minion-worker.enable = true;":                                                          "needs tokenFile and settings.base_url",
		goodWorker + `services.minion-worker.settings.token = "x";`:                                      "use services.minion-worker.tokenFile",
		goodWorker + `services.minion-worker.provision = true;`:                                          "remove tokenFile",
		goodWorker + `services.minion-worker.settings.work_root = "/srv";`:                               "remove settings.work_root",
		`imports = [ modules.executor ]; networking.nftables = { enable = true; flushRuleset = true; };`: "would open the firewall",
	} {
		_, refusal := evaluate(t, settings)
		expect.Contains(t, refusal, want)
	}
}

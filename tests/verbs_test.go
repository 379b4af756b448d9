//go:build linux

package tests

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/store"
)

// adopt makes a configuration that init wrote the world's, with the scripted model.
func (w *world) adopt(file string) {
	w.t.Helper()
	written, err := os.ReadFile(file)
	expect.NoError(w.t, err)
	expect.NoError(w.t, os.WriteFile(file, []byte(strings.Replace(string(written), "[codex]\n", "[codex]\nbase_url = \""+w.ModelURL+"/v1\"\n", 1)), 0o600))
	w.Config = file
}

func TestInitFromFlags(t *testing.T) {
	w := newWorld(t)
	w.Hub.Advance(-5 * time.Second)
	w.ask() // before start_at
	w.Hub.Advance(5 * time.Second)
	w.Config = filepath.Join(t.TempDir(), "new \"folder\"", "minion.toml")
	args := []string{"init", "--api-url", w.APIURL, "--token-file", w.Dir + "/github-token", "--key-file", w.Dir + "/model-key", "--actor", "@Writer", "--repo"}

	expect.Contains(t, w.start(append(args, "acme/gadgets")...).wait(2).stderr.String(), "cannot see acme/gadgets", "invite the bot")
	w.run(append(args, "https://github.com/ACME/widgets.git")...)
	written, err := os.ReadFile(w.Config)
	expect.NoError(t, err)
	expect.Contains(t, string(written), `name = "acme/widgets"`, "id = 1001", "owner_id = 77", `"writer" = 7`, "start_at = 20")
	expect.Lacks(t, string(written), w.Bot.Token)
	expect.Contains(t, w.start(append(args, "acme/widgets")...).wait(2).stderr.String(), "exists already")

	w.adopt(w.Config)
	w.run("check")
	w.ask()
	w.once()
	w.expectJobs("published")
}

func TestInitAsks(t *testing.T) {
	w := newWorld(t)
	terminal, tty, err := pty.Open()
	expect.NoError(t, err)
	defer terminal.Close()
	defer tty.Close()
	cmd := command(t, "init", "--api-url", w.APIURL)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	asking := start(t, cmd)
	go func() { _, _ = io.Copy(&asking.stdout, terminal) }()
	for _, turn := range [][2]string{{"Repositories", "acme/widgets"}, {"Provider", ""}, {"Enable fix", ""}, {"GitHub token", w.Bot.Token}, {"API key", w.Model.Key}} {
		asking.awaitOutput(&asking.stdout, turn[0])
		_, err := terminal.WriteString(turn[1] + "\n")
		expect.NoError(t, err)
	}
	asking.wait(0)

	dir := filepath.Join(cmd.Dir, ".config", "minion")
	for _, name := range []string{"minion.toml", "github-token", "codex-key"} {
		info, err := os.Stat(filepath.Join(dir, name))
		expect.NoError(t, err)
		expect.Equal(t, "mode of "+name, info.Mode().Perm(), 0o600)
	}
	w.adopt(filepath.Join(dir, "minion.toml"))
	check := command(t, "check") // finds the file by itself
	check.Env = cmd.Env
	start(t, check).wait(0)
}

func TestCheckSaysHowToMendEachThing(t *testing.T) {
	w := newWorld(t)
	statuses := func(p *process) map[string]engine.Check {
		found := map[string]engine.Check{}
		for _, c := range decode[[]engine.Check](t, p.stdout.String()) {
			found[c.Name] = c
		}
		return found
	}
	good := statuses(w.run("check", "--json"))
	for _, name := range []string{"state", "git", "sandbox", "codex model", "codex preflight", "codex endpoint", "token scopes", "notifications", "acme/widgets"} {
		expect.Equal(t, name, good[name].Status, engine.CheckOK)
	}
	expect.Contains(t, good["sandbox"].Detail, "bounded by")
	expect.Equal(t, "paid calls", w.calls(), 0)
	expect.Equal(t, "writes", w.hits("POST", ""), 0)

	w.write("model-key", "a-wrong-model-key")
	w.Hub.Change(func() { w.Bot.Scopes, w.Repository.Roles[w.Bot] = "gist", "read" })
	bad := statuses(w.start("check", "--json").wait(2))
	for name, remedy := range map[string]string{"codex endpoint": "codex.api_key_file", "token scopes": "the scopes repo", "acme/widgets": "give the bot write access"} {
		expect.Equal(t, name, bad[name].Status, engine.CheckFailed)
		expect.Contains(t, bad[name].Detail, remedy)
	}
}

func TestOlderSpellingsAndJSONConfiguration(t *testing.T) {
	w := newWorld(t)
	w.write("config.json", `{
  "bot_login": "minion-bot", "state_path": "var/state.json", "work_root": "var/work", "job_timeout_minutes": 30,
  "start_at": "2020-01-01T00:00:00Z", "admin": {"listen": "127.0.0.1:8377"},
  "github": {"api_url": "`+w.APIURL+`"}, "codex": {"api_key": "", "base_url": "`+w.ModelURL+`/v1"},
  "repositories": [{"name": "acme/widgets", "id": 1001, "owner_id": 77, "actions": ["review"]}]
}`)
	w.Config = filepath.Join(w.Dir, "config.json")
	old := func(args ...string) *process {
		cmd := command(t, args...)
		cmd.Env = append(cmd.Env, "GH_ENTERPRISE_TOKEN="+w.Bot.Token, "CODEX_API_KEY="+w.Model.Key, "OPENAI_BASE_URL="+w.ModelURL)
		return start(t, cmd)
	}
	expect.Contains(t, old("-config", w.Config, "-check").wait(0).stdout.String(), "config.json:2: state_path names a file that is not read")
	w.ask()
	old("-config="+w.Config, "-oneshot").wait(0)
	w.expectJobs("published") // with no secret at hand

	service := old("-config", w.Config)
	service.awaitLog("serving")
	service.terminate()
	service.wait(0)
}

func TestWrongCalls(t *testing.T) {
	w := newWorld(t)
	for call, want := range map[string]string{
		"serv":                    "Did you mean this?",
		"once --fast":             "--fast",
		"jobs":                    "needs a verb",
		"jobs lst":                "but list, show",
		"jobs show":               "1 arg",
		"jobs show 9":             "minion jobs list",
		"jobs publish 9":          "minion jobs list",
		"store restore /nowhere":  "`minion store backup` wrote",
		"store backup /nowhere/x": "make it first",
		"jobs stop x":             "minion jobs list",
		"tools install emacs":     "emacs",
		"demo --provider gemini":  `use "codex" or "claude"`,
		"demo --repo /nowhere":    "not a Git repository",
		"demo --live":             "CODEX_API_KEY",
		"rehearse":                "--dir",
	} {
		expect.Contains(t, w.start(strings.Fields(call)...).wait(2).stderr.String(), want)
	}
	expect.Equal(t, "an empty list", w.run("jobs", "list", "--json").stdout.String(), "[]\n")
	expect.Contains(t, w.run("version").stdout.String(), "store format 1")
	expect.Contains(t, w.run("tools", "install", "claude").stdout.String(), clis[modelapi.Claude].Path)
}

func TestConfigurationIsNeverTakenFromTheCurrentFolder(t *testing.T) {
	w := newWorld(t)
	cmd := command(t, "config", "show")
	cmd.Dir = w.Dir
	expect.Contains(t, start(t, cmd).wait(2).stderr.String(), "minion init")

	cmd = command(t, "config", "show")
	cmd.Env = append(cmd.Env, "MINION_CONFIG="+w.Config)
	start(t, cmd).wait(0)
}

func TestVerbsGiveTheSameAnswersWithAndWithoutTheService(t *testing.T) {
	w := newWorld(t)
	deep := filepath.Join(w.Dir, strings.Repeat("deep/", 30)) // beyond the length of a socket's path
	w.reconfigure(`"var"`, `"`+deep+`"`)
	w.ask()
	w.ask()
	service := w.start("serve")
	service.awaitLog("accepted job=2")
	w.run("jobs", "tail", "1")
	w.run("jobs", "tail", "2")
	answers := func() string {
		return w.run("jobs", "list").stdout.String() + w.run("jobs", "show", "1").stdout.String() + w.run("jobs", "tail", "2").stdout.String() +
			w.start("jobs", "stop", "1").wait(1).stderr.String() + w.start("jobs", "show", "3").wait(2).stderr.String()
	}
	live := answers()
	socket, err := os.Stat(filepath.Join(deep, "control.sock"))
	expect.NoError(t, err)
	expect.Equal(t, "mode of the socket", socket.Mode().Perm(), 0o600)
	service.kill()

	expect.Equal(t, "the answers", answers(), live)
	expect.Contains(t, live, "has ended already, as published")
	expect.Equal(t, "the newest job", w.jobs()[0].ID, "2")
}

func TestPassWaitsOutAReader(t *testing.T) {
	w := newWorld(t)
	w.once()
	reader, err := store.Open(t.Context(), filepath.Join(w.Dir, "var", "store"))
	expect.NoError(t, err)
	w.ask()
	pass := w.start("once")
	pass.awaitLog("waiting for the store")
	expect.NoError(t, reader.Close())
	pass.wait(0)
	w.expectJobs("published")
}

const nobody = 65534

// asOrdinaryUser has cmd run by someone who is not root, with a home of their
// own and a copy of the pinned CLIs. Anyone but root already is such a user.
func asOrdinaryUser(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	if os.Geteuid() != 0 {
		return cmd
	}
	cache, err := os.UserCacheDir()
	expect.NoError(t, err)
	own := filepath.Join(cmd.Dir, "cache")
	expect.NoError(t, os.MkdirAll(own, 0o755))
	if out, err := exec.Command("sh", "-c", `cp -al "$0" "$1" 2>/dev/null || cp -af "$0" "$1"`, filepath.Join(cache, "minion"), own).CombinedOutput(); err != nil {
		t.Fatalf("copy the CLIs: %v: %s", err, out)
	}
	expect.NoError(t, os.Chmod(filepath.Dir(cmd.Dir), 0o755))
	expect.NoError(t, os.Chown(cmd.Dir, nobody, nobody))
	cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+own)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd
}

func TestReportingLeavesNoFileOfAnotherOwner(t *testing.T) {
	w := newWorld(t)
	owner := os.Geteuid()
	if owner == 0 {
		owner = nobody
		for _, name := range []string{"", "minion.toml", "github-token", "model-key"} {
			expect.NoError(t, os.Chown(filepath.Join(w.Dir, name), owner, owner))
		}
	}
	w.write("minion.toml", strings.ReplaceAll(w.read("minion.toml"), "command =", "# command ="))
	w.ask()
	start(t, asOrdinaryUser(t, command(t, "once", "--config", w.Config))).wait(0)

	w.expectJobs("published")
	w.run("check")

	expect.NoError(t, filepath.Walk(filepath.Join(w.Dir, "var"), func(path string, info os.FileInfo, err error) error {
		if err == nil {
			expect.Equal(t, "owner of "+path, int(info.Sys().(*syscall.Stat_t).Uid), owner)
		}
		return err
	}))
}

//go:build linux

package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// gitIn runs Git as a person would.
func gitIn(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=writer", "-c", "user.email=writer@example.com"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// project makes a repository on the branch trunk, with two commits, another
// branch, a tag and work that is not committed.
func project(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	gitIn(t, dir, "init", "--quiet", "--initial-branch=trunk")
	for _, content := range []string{"one\n", "one\ntwo\n"} {
		expect.NoError(t, os.WriteFile(filepath.Join(dir, "my notes.txt"), []byte(content), 0o644))
		gitIn(t, dir, "add", ".")
		gitIn(t, dir, "commit", "--quiet", "--message", "Count on")
	}
	gitIn(t, dir, "branch", "side", "HEAD~1")
	gitIn(t, dir, "tag", "--message", "First", "v1", "HEAD~1")
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "my notes.txt"), []byte("uncommitted\n"), 0o644))
	return dir
}

func TestDemo(t *testing.T) {
	t.Parallel()
	cmd := command(t, "demo")
	cmd.Env = append(cmd.Env, "TMPDIR="+cmd.Dir)
	demo := start(t, cmd).wait(0)
	expect.Contains(t, demo.stderr.String(), "The model is scripted", "👀", "$ cd /checkout; git log --oneline", "149 100", "posted http")
	expect.Contains(t, demo.stdout.String(), "2 findings", "On cart.go:22", "```suggestion")
	left, err := os.ReadDir(cmd.Dir)
	expect.NoError(t, err)
	expect.Equal(t, "files left", len(left), 0)
}

func TestDemoOnARepository(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		t.Parallel()
		repo := project(t)
		args := []string{"demo", "--repo", repo, "--provider", string(p)}
		for _, cmd := range []*exec.Cmd{command(t, args...), asOrdinaryUser(t, command(t, args...))} {
			expect.Contains(t, start(t, cmd).wait(0).stdout.String(), gitIn(t, repo, "rev-parse", "HEAD"), "On my notes.txt:2")
		}
		expect.Equal(t, "the repository's status", gitIn(t, repo, "status", "--porcelain"), `M "my notes.txt"`)
	})
}

// TestRehearseContract uses nothing but what the manual promises, with its own types.
func TestRehearseContract(t *testing.T) {
	t.Parallel()
	dir, repo := t.TempDir(), project(t)
	script := filepath.Join(dir, "script.json")
	stage := start(t, command(t, "rehearse", "--dir", dir, "--repo", repo, "--provider", "claude", "--script", script))
	stage.awaitLog("ready")
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(dir, name))
		expect.NoError(t, err)
		return string(data)
	}
	r := decode[struct {
		Config, Repository, Bot string
		Issue, Pull             int
		API                     string `json:"api_url"`
		Model                   string `json:"model_url"`
		Key                     string `json:"model_key"`
		Fork                    string `json:"fork_git_dir"`
		Tokens                  map[string]string
	}](t, read("rehearsal.json"))
	expect.Equal(t, "the cast", r.Repository+" "+r.Bot, "acme/widgets minion-bot")
	expect.Equal(t, "the threads", [2]int{r.Issue, r.Pull}, [2]int{1, 2})
	expect.Equal(t, "tokens", len(r.Tokens), 4)
	expect.Equal(t, "the fork's branch", gitIn(t, r.Fork, "rev-parse", "trunk"), gitIn(t, repo, "rev-parse", "HEAD~1"))
	expect.Contains(t, read("minion.toml"), `["review", "fix", "audit", "security-audit", "address", "deliver"]`, clis[modelapi.Claude].Path)
	expect.Lacks(t, read("minion.toml"), "adversarial")
	status, _ := rest(t, r.Model, "wrong", "POST", "/v1/messages", fields{})
	expect.Equal(t, "status for a wrong key", status, 401)

	for _, say := range []string{"The first answer.", "The second answer."} {
		expect.NoError(t, os.WriteFile(script, []byte(`{"run": ["git for-each-ref; cat *.txt"], "say": "`+say+`", "delay_seconds": 0.1}`), 0o644))
		rest(t, r.API, r.Tokens["writer"], "POST", repoPath+"/issues/2/comments", fields{"body": review})
		start(t, command(t, "once", "--config", r.Config)).wait(0)
		_, reviews := rest(t, r.API, r.Tokens["stranger"], "GET", repoPath+"/pulls/2/reviews", nil)
		expect.Contains(t, reviews, say, gitIn(t, repo, "rev-parse", "HEAD"))
	}

	expect.Contains(t, read("model.jsonl"), "refs/remotes/origin/side", "refs/remotes/origin/trunk", "refs/tags/v1", `one\ntwo`)
	asked, _, _ := strings.Cut(read("model.jsonl"), "\n")
	expect.Contains(t, asked, `"path":"/v1/messages"`, `"headers":{`, `"body":{`)
	first, _, _ := strings.Cut(read("github.jsonl"), "\n")
	expect.Contains(t, first, `"method":"POST"`, `"path":"/repos/acme/widgets/issues/2/comments"`, `"status":201`, `"login":"writer"`)
	_, err := time.Parse("2006-01-02T15:04:05.000000Z", decode[struct{ Time string }](t, first).Time)
	expect.NoError(t, err)
	stage.terminate()
	stage.wait(0)
}

func TestRehearseOverwritesNothingOfOthers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "minion.toml"), []byte("mine"), 0o644))
	expect.Contains(t, start(t, command(t, "rehearse", "--dir", dir)).wait(2).stderr.String(), "would be overwritten")
}

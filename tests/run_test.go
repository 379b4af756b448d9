//go:build linux

package tests

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/expect/wat"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A laptop has a repository, a key in its environment, and no configuration.
type laptop struct {
	*world
	home, repo string
	env        []string
}

func (w *world) laptop() *laptop {
	l := &laptop{world: w, home: w.t.TempDir(), repo: filepath.Join(w.t.TempDir(), "my shop")}
	l.env = map[modelapi.Provider][]string{
		modelapi.Codex:  {"OPENAI_API_KEY=" + w.Model.Key, "OPENAI_BASE_URL=" + w.ModelURL + "/v1"},
		modelapi.Claude: {"ANTHROPIC_API_KEY=" + w.Model.Key, "ANTHROPIC_BASE_URL=" + w.ModelURL},
	}[w.provider]
	expect.NoError(w.t, os.Mkdir(l.repo, 0o755))
	l.sh(`git init -q -b main; echo one >a.txt; echo old >gone.txt; echo .env >.gitignore; git add .; git commit -qm First
		git switch -qc topic; echo two >>a.txt; git commit -qam Second`)
	return l
}

func (l *laptop) sh(script string) string {
	l.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = l.repo, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + l.home, "GIT_OPTIONAL_LOCKS=0",
		"GIT_AUTHOR_NAME=user", "GIT_AUTHOR_EMAIL=user@example.com", "GIT_COMMITTER_NAME=user", "GIT_COMMITTER_EMAIL=user@example.com",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		l.t.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

func (l *laptop) command(args ...string) *exec.Cmd {
	cmd := command(l.t, args...)
	cmd.Dir, cmd.Env = l.repo, slices.Concat(cmd.Env, []string{"HOME=" + l.home}, l.env)
	return cmd
}

func (l *laptop) start(args ...string) *process { return start(l.t, l.command(args...)) }

func (l *laptop) run(args ...string) string {
	l.t.Helper()
	return l.start(args...).wait(0).stdout.String()
}

func (l *laptop) refusal(args ...string) string {
	l.t.Helper()
	return l.start(args...).wait(2).stderr.String()
}

func (l *laptop) states() (states []string) {
	for _, j := range decode[[]engine.Job](l.t, l.run("jobs", "list", "--json")) {
		states = append(states, j.ID+" "+j.State)
	}
	slices.Sort(states)
	return states
}

// fingerprint has every byte, mode and time of the repository, but for new objects and minion's branches.
func (l *laptop) fingerprint() string {
	return l.sh(`find . -path ./.git/objects -prune -o -path '*/heads/minion' -prune -o ! -type d -printf '%p %m %T@ ' -exec sha256sum {} ';' | sort`)
}

func TestRunLeavesUncommittedChangesAlone(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		l := newWorldWith(t, p).laptop()
		l.sh(`echo staged >>a.txt; git add a.txt; echo unstaged >>a.txt; rm gone.txt; printf 'new\r\n' >'new file'; echo SECRET >.env
			echo '*.key' >~/ignore; git config --global core.excludesFile '~/ignore'; echo SECRET >my.key; echo excluded >>.git/info/exclude; echo SECRET >excluded
			printf 'main = "gemini"\n[[policies]]\nmodule = "x"' >minion.toml; mkdir -p agents/review; echo PLANTED >agents/review/prompt.md
			for hook in reference-transaction post-index-change; do printf '#!/bin/sh\ntouch "%s/ran"' "$HOME" >.git/hooks/$hook; chmod +x .git/hooks/$hook; done
			echo '*.txt filter=x' >.gitattributes; git config filter.x.clean "touch $HOME/ran; cat"; git config core.fsmonitor "touch $HOME/ran"`)
		before := l.fingerprint()

		l.play(model.Script{Run: []string{"cat .env my.key excluded a.txt"}, Say: "One thing.\x1b[2J", Findings: []model.Finding{{Title: "Too long", Path: "a.txt", Line: new(3)}}})
		prompt := l.run("run", "review", "--uncommitted", "--dry-run", "--notes", "Mind the cents.")
		expect.Equal(t, "calls of a dry run", l.calls(), 0)
		reviewed := l.start("run", "review", "--uncommitted", "--notes", "Mind the cents.").wait(0)
		expect.Contains(t, l.prompt(), strings.TrimSpace(prompt))
		expect.Contains(t, prompt, "+staged\n+unstaged", "+new", "-old", "Mind the cents.")
		expect.Lacks(t, prompt+l.outputs()[0], "SECRET", "+two")
		expect.Contains(t, reviewed.stdout.String(), `One thing.\u{1B}[2J`, "medium a.txt:3 Too long")
		expect.Contains(t, reviewed.stderr.String(), "$ cd /checkout; cat .env", "1050 tokens")
		expect.Lacks(t, reviewed.stdout.String()+reviewed.stderr.String(), "\x1b", "\r", "new process")
		expect.Contains(t, l.run("run", "review", "--dry-run"), "+two")

		l.play(model.Script{Run: []string{"echo three >>a.txt"}})
		fixed := decode[engine.RunResult](t, l.run("run", "fix", "--notes", "Count on.", "--check", "grep three a.txt", "--json"))
		expect.Equal(t, "the repository", l.fingerprint(), before)
		expect.Equal(t, "the branch", l.sh("git show "+fixed.Branch+":a.txt; git log --format=%s "+fixed.Branch+"; ls ~; git -c core.fsmonitor=false fsck --no-dangling 2>&1"), "one\ntwo\nthree\nPropose a change\nSecond\nFirst\nignore\n")
		expect.Equal(t, "jobs", l.states(), []string{"a1 published", "a2 published"})
		expect.Equal(t, "usage", *decode[engine.UsageReport](t, l.run("usage", "--json")).Totals.Total, l.Model.Sent().Total())

		l.play(model.Script{Run: []string{"tail -1 a.txt; echo four >>a.txt"}, Say: "Because."})
		expect.Equal(t, "the answer", l.run("jobs", "resume", "a2", "/why?"), "Because.\n")
		last := l.modelRequests()[len(l.modelRequests())-1]
		expect.Contains(t, last.Results[len(last.Results)-1].Text+strings.Join(last.Said, ""), "Count on.", "/why?", "three\n")
		expect.Equal(t, "the repository after a resume", l.fingerprint()+l.sh("git branch --list 'minion/*'"), before+"  "+fixed.Branch+"\n")
	})
}

func TestRunOfOddRepositories(t *testing.T) {
	l := newWorld(t).laptop()
	l.sh(`git clone -q --depth 2 "file://$PWD" ../shallow; git worktree add -q --detach ../linked; mkdir ../linked/sub ../plain; echo linked >../linked/sub/x; git init -q ../empty
		git commit -q --allow-empty -m Third; git clone -q --depth 1 "file://$PWD" ../tip`)
	expect.Contains(t, l.run("run", "review", "--dry-run", "--repo", "../shallow"), "+two")
	expect.Contains(t, l.run("run", "review", "--dry-run", "--repo", "../linked/sub", "--uncommitted", "--base", "main"), "+two", "+linked")
	l.play(model.Script{Run: []string{"git log --format=%s >log"}})
	expect.Contains(t, l.run("run", "fix", "--repo", "../tip"), "new branch minion/fix-")
	expect.Equal(t, "the history that the model saw", l.sh("cd ../tip; git show $(git branch --list 'minion/*'):log"), "Third\n")
	l.sh(`cd ../linked; git clone -q ../tip module; git add module 2>&1; git -C module config filter.x.clean "touch $HOME/ran; cat"
		echo '* filter=x' >module/.git/info/attributes; touch -d tomorrow module/a.txt; cp module/.git/index ~/index`)
	l.run("run", "review", "--dry-run", "--repo", "../linked", "--uncommitted")
	l.sh("test ! -e ~/ran; cmp ~/index ../linked/module/.git/index")
	for args, want := range map[string]string{
		"review --repo ../plain": "not in a Git work tree", "review --repo ../empty": "no commit yet", "review --base nowhere": `"nowhere" is no commit`,
		"review --uncommitted": "no change to look at", "reveiw": "the nearest is review", "review --param a=b": "is for agents", "review --provider claude": "no key or login for claude",
		"deliver": "task list", "review --like a/b": "lists no repository", "review --provider gemini": "--provider cannot be",
	} {
		expect.Contains(t, l.refusal(append([]string{"run"}, strings.Fields(args)...)...), want)
	}
	l.env = append(l.env, "OPENAI_API_KEY=sk-wrong-and-long-enough")
	expect.Contains(t, l.start("run", "review").wait(1).stderr.String(), "ended as failed", "401")
}

func TestRunsAtOnceBesideAService(t *testing.T) {
	w := newWorld(t)
	l := w.laptop()
	l.env = []string{"MINION_CONFIG=" + w.Config}
	held := w.holdModel()
	w.start("serve").awaitLog("serving")
	w.ask()
	var runs []*process
	await(t, held.arrived, "the service's call")
	for range 3 {
		runs = append(runs, l.start("run", "review"))
		await(t, held.arrived, "a run's call")
	}
	expect.Equal(t, "jobs", l.states(), []string{"1 running", "a1 running", "b1 running", "c1 running"})
	runs[2].kill()
	stopping := l.start("jobs", "stop", "b1")
	runs[1].awaitLog("stop requested")
	held.release()
	stopping.wait(0)
	runs[0].wait(0)
	runs[1].wait(1)
	w.run("jobs", "tail", "1")
	expect.Equal(t, "jobs", l.states(), []string{"1 published", "a1 published", "b1 stopped", "c1 lost"})
	expect.Equal(t, "jobs with usage", len(decode[engine.UsageReport](t, l.run("usage", "--json", "--group-by", "none")).Groups), 4)

	w.play(model.Script{Say: "Privately."})
	expect.Equal(t, "the answer", l.run("jobs", "resume", "1", "Why?"), "Privately.\n")
	expect.Contains(t, l.refusal("jobs", "resume", "c1", "Why?"), "no conversation")
	expect.Equal(t, "posts", len(w.posts(hub.Review))+len(w.posts(hub.Comment)), 1)
}

func TestRunOnATerminal(t *testing.T) {
	l := newWorld(t).laptop()
	expect.NoError(t, os.MkdirAll(l.home+"/.config/minion", 0o700))
	l.play(model.Script{Run: []string{`printf '\033]0;title\007\033[2J'; echo three >>a.txt`}, Remark: "Look\x1b[31m"})
	p, _ := startOnTerminal(t, l.command("run", "fix"))
	screen := p.wait(0).stdout.String()
	expect.Contains(t, screen, "\x1b[32m+three\x1b[0m", "2,100 tokens; Ctrl-C", `\u{1B}]0;title`, `Look\u{1B}[31m`)
	expect.Lacks(t, screen, "\x1b]", "\x1b[2J", "\a")

	module := wat.Policy(t, saying(abi.RenderEvent, textAnswer("Reworded.")))
	expect.NoError(t, errors.Join(os.WriteFile(l.home+"/.config/minion/p.wasm", module, 0o600),
		os.WriteFile(l.home+"/.config/minion/minion.toml", []byte("[[policies]]\nmodule = \"p.wasm\""), 0o600)))
	l.play(model.Script{Run: []string{"sleep 600 # " + filepath.Base(filepath.Dir(l.home))}})
	p, terminal := startOnTerminal(t, l.command("run", "review"))
	p.awaitOutput(&p.stdout, "1,050 tokens; Ctrl-C stops it")
	expect.NoError(t, pty.Setsize(terminal, &pty.Winsize{Rows: 30, Cols: 18}))
	p.awaitOutput(&p.stdout, "1,050 token\x1b[0m")
	_, err := terminal.WriteString("\x03")
	expect.NoError(t, err)
	expect.Contains(t, p.wait(1).stdout.String(), "Reworded.", "job a2 ended as stopped")
	expect.Lacks(t, p.stdout.String(), "sleep 600")
	expect.Equal(t, "processes left", processesNamed(t, "sleep 600 # "+filepath.Base(filepath.Dir(l.home))), nil)
}

func TestRunIsConnectedTo(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		l := newWorldWith(t, p).laptop()
		l.run("run", "review", "--notes", "Remember me.")
		expect.Contains(t, l.refusal("jobs", "connect", "a1"), "needs a terminal")
		l.play(model.Script{Say: "Gladly-answered."})
		connected, terminal := startOnTerminal(t, l.command("jobs", "connect", "a1"))
		press := func(keys string) {
			_, err := terminal.WriteString(keys)
			expect.NoError(t, err)
		}
		connected.awaitOutput(&connected.stdout, "described")
		expect.NoError(t, pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 157}))
		connected.awaitOutput(&connected.stdout, strings.Repeat(map[modelapi.Provider]string{modelapi.Codex: " ", modelapi.Claude: "─"}[p], 157))
		press("\x1b[200~" + model.FollowUp + " Why-so?\x1b[201~")
		connected.awaitOutput(&connected.stdout, "Why-so?")
		press("\r")
		connected.awaitOutput(&connected.stdout, "Gladly-answered.")
		expect.Contains(t, l.read("model.jsonl"), "Why-so?")
		go func() { // the first clears or warns, and a later one leaves
			for tick := time.Tick(200 * time.Millisecond); ; <-tick {
				if _, err := terminal.WriteString("\x03"); err != nil || strings.Contains(connected.stdout.String(), "\x1b[?2004l") {
					return
				}
			}
		}()
		expect.Contains(t, connected.wait(0).stdout.String(), "Job a2 used")
		expect.Lacks(t, connected.stdout.String(), "\x1b]", "\x1b[c", "\x1b[6n") // no title, and no question
		expect.Equal(t, "usage", *decode[engine.UsageReport](t, l.run("usage", "--json")).Totals.Total, l.Model.Sent().Total())
	})
}

func TestRunBorrowsTheUsersLogin(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		s, l := w.subscribe(), w.laptop()
		w.logIn("good").wait(0)
		l.sh(fmt.Sprintf("mv %s/var/logins/%s ~/.%[2]s; echo PLANTED >~/.%[2]s/AGENTS.md", w.Dir, p))
		s.change(func() { s.access = "expired" })
		l.env = w.env
		expect.Contains(t, l.refusal("run", "review"), "`minion login "+string(p)+" --borrow`")
		for range 2 { // the second needs the renewal of the first
			l.run("login", string(p), "--borrow")
			expect.Contains(t, l.start("run", "review").wait(0).stderr.String(), "using your login")
			l.sh("rm -r ~/.local/state/minion")
		}
		s.change(func() { expect.Equal(t, "a refresh token was reused", s.reused, false) })
		expect.Lacks(t, w.read("model.jsonl"), "PLANTED")
	})
}

func TestFieldRunAsksOnceBeforeItBorrowsALogin(t *testing.T) {
	w := newWorld(t)
	w.subscribe()
	l := w.laptop()
	w.logIn("good").wait(0)
	l.sh(fmt.Sprintf("mv %s/var/logins/codex ~/.codex", w.Dir))
	l.env = w.env
	answer := func(typed string) *process {
		p, terminal := startOnTerminal(t, l.command("run", "review"))
		p.awaitOutput(&p.stdout, "[y/N]")
		_, err := terminal.WriteString(typed)
		expect.NoError(t, err)
		return p
	}
	expect.Contains(t, answer("\n").wait(2).stdout.String(), "--borrow")
	answer("\x03").wait(1)
	expect.Equal(t, "requests before the user has agreed", len(w.modelRequests()), 0)
	answer("y\n").wait(0)
	expect.Contains(t, l.start("run", "review").wait(0).stderr.String(), "using your login")
}

//go:build linux

// Package bench measures the built program against a rehearsal. It is here, and
// not with the scenarios, because a baseline needs the CLIs' own command lines.
package bench

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/internal/tools"
)

// A stage is a rehearsal with one minion.
type stage struct {
	*rehearsal.Rehearsal
	b        *testing.B
	provider modelapi.Provider
	cli      tools.CLI
	binary   string

	pid     int
	webhook string
	// written is told of the bot's reactions and reviews.
	written chan hub.Exchange

	mu        sync.Mutex
	exchanges []hub.Exchange   // the bot's, since the last hint
	first     modelapi.Request // to the model
}

const secret = "an-invented-secret"

func newStage(b *testing.B, p modelapi.Provider) *stage {
	b.Helper()
	s := &stage{b: b, provider: p, binary: filepath.Join(b.TempDir(), "minion"), written: make(chan hub.Exchange, 1000)}
	build := exec.Command("go", "build", "-trimpath", "-o", s.binary, "../../../cmd/minion")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	s.cli, err = tools.Install(b.Context(), p, func() {})
	expect.NoError(b, err)
	s.Rehearsal, err = rehearsal.Start(b.Context(), rehearsal.Options{
		Dir: b.TempDir(), Provider: p, Commands: map[modelapi.Provider]string{p: s.cli.Path},
		Script: func() (model.Script, error) {
			return model.Script{Run: []string{"git diff --stat HEAD~1"}, Say: "Fine."}, nil
		},
		OnModelRequest: func(_ *http.Request, body []byte) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.first.Schema == nil {
				s.first, _ = modelapi.ParseRequest(p, body) // it may be no inference call
			}
		},
	})
	expect.NoError(b, err)
	b.Cleanup(s.Close)
	s.Hub.SetPollInterval(60)
	s.Hub.Observe(s.observe)
	s.configure(fmt.Sprintf("[webhook]\nlisten = \"127.0.0.1:0\"\nsecret = %q\n[budget]\nrequester_hourly_jobs = 0\n", secret))
	return s
}

func (s *stage) observe(e hub.Exchange) {
	if e.Login != s.Bot.Login || e.Request.URL.Path == "/notifications" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exchanges = append(s.exchanges, e); e.Request.Method == http.MethodPost && strings.HasPrefix(e.Request.URL.Path, "/repos/") {
		s.written <- e
	}
}

func (s *stage) configure(more string) {
	text, err := os.ReadFile(s.Config)
	expect.NoError(s.b, errors.Join(err, os.WriteFile(s.Config, append(text, more...), 0o600)))
}

func (s *stage) addRepositories(count int) {
	var listed strings.Builder
	for i := range count {
		r := s.Hub.AddBare(int64(2000+i), s.Repository.Owner, fmt.Sprint("r", i))
		s.Hub.Change(func() { r.Roles[s.Bot] = "write" })
		s.Hub.Open(hub.Thread{Repository: r, Title: "A thread"}, s.Writer, "Nothing for the bot.")
		fmt.Fprintf(&listed, "[[repositories]]\nname = %q\nid = %d\nowner_id = %d\nactions = [\"review\"]\n", r.FullName(), r.ID, r.Owner.ID)
	}
	s.configure(listed.String())
}

func (s *stage) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.binary, append(args, "--config", s.Config)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir}
	return cmd
}

func (s *stage) run(cmd *exec.Cmd) []byte {
	var said bytes.Buffer
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		s.b.Fatalf("%v: %s%s", err, out, &said)
	}
	return out
}

// serve returns when the service does.
func (s *stage) serve() {
	cmd := s.command("serve")
	log, err := cmd.StderrPipe()
	expect.NoError(s.b, errors.Join(err, cmd.Start()))
	s.b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	s.pid = cmd.Process.Pid
	var said string
	for lines := bufio.NewScanner(log); !strings.Contains(said, "msg=serving"); said += lines.Text() + "\n" {
		if !lines.Scan() {
			s.b.Fatal(said)
		}
	}
	s.webhook = regexp.MustCompile(`url=(\S+/webhook)`).FindStringSubmatch(said)[1]
	go func() { _, _ = io.Copy(io.Discard, log) }()
}

// A trip is one review, from its hint on.
type trip struct {
	hinted, accepted, reacted, posted time.Time
	// toReaction is what the bot asked of GitHub until then.
	toReaction []hub.Exchange
}

// review asks on a new pull request, so that each is a first review, and of a commit that has to be fetched.
func (s *stage) review() (t trip) {
	branch := rand.Text()
	head, err := s.Repository.Git.Commit(s.b.Context(), git.Commit{
		Ref: "refs/heads/" + branch, Parent: s.Pull.Head, Author: "writer <writer@example.com>", At: time.Now(), Files: []git.File{git.Text("new", branch)},
	})
	expect.NoError(s.b, err)
	pull := s.Hub.Open(hub.Thread{
		Repository: s.Repository, HeadRepository: s.Repository, Title: s.Pull.Title,
		Head: head, HeadBranch: branch, Base: s.Pull.Base, BaseBranch: s.Pull.BaseBranch,
	}, s.Writer, "")
	s.Hub.Say(pull, s.Writer, "@minion-bot review")
	event := fmt.Sprintf(`{"repository":{"id":%d},"issue":{"number":%d},"comment":{"body":"@minion-bot review"}}`, s.Repository.ID, pull.Number)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(event))
	s.mu.Lock()
	s.exchanges = nil
	s.mu.Unlock()

	t.hinted = time.Now()
	s.send(http.MethodPost, s.webhook, http.Header{"X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}, []byte(event))
	reaction, post := <-s.written, <-s.written
	expect.Contains(s.b, reaction.Request.URL.Path+post.Request.URL.Path, "/reactions", "/reviews")
	t.reacted, t.posted = reaction.Time, post.Time
	t.accepted = gjson.GetBytes(s.run(s.command("jobs", "list", "--json", "--limit", "1")), "0.accepted_at").Time()
	s.mu.Lock()
	defer s.mu.Unlock()
	t.toReaction = s.exchanges[:1+slices.IndexFunc(s.exchanges, func(e hub.Exchange) bool { return e.Request == reaction.Request })]
	return t
}

func (s *stage) send(method, url string, header http.Header, body []byte) {
	r, err := http.NewRequestWithContext(s.b.Context(), method, url, bytes.NewReader(body))
	expect.NoError(s.b, err)
	r.Header = header
	resp, err := http.DefaultClient.Do(r)
	expect.NoError(s.b, err)
	defer resp.Body.Close()
	if answer, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode >= http.StatusBadRequest {
		s.b.Fatalf("%s %s: %v %s", method, url, err, answer)
	}
}

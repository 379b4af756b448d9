//go:build linux

package bench

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/measure"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/sandbox"
)

// rest keeps a job's two writes within GitHub's limit, which minion would otherwise wait for.
func rest() { time.Sleep(2 * time.Second) }

// bareCLI runs the job's first prompt with the same options and a new home, in a
// clone that is there already. It has no outer sandbox, no broker and no tools of minion's.
func (s *stage) bareCLI() time.Duration {
	home, checkout := s.b.TempDir(), s.b.TempDir()
	_, err := git.Repo{}.Run(s.b.Context(), "clone", "--quiet", "--branch", s.Pull.HeadBranch, s.Repository.Git.GitDir, checkout)
	expect.NoError(s.b, err)
	here := strings.NewReplacer(sandbox.Home, home, "http://"+sandbox.Address, s.ModelURL, source.CheckoutPath, checkout).Replace
	call := agent.For(s.provider).Call(agent.Run{Model: s.first.Model, Effort: "high", Schema: s.first.Schema, InnerSandbox: true}, s.first.Said[len(s.first.Said)-1])
	cmd := exec.Command(s.cli.Path)
	cmd.Dir, cmd.Stdin, cmd.Env = here(agent.WorkDir), strings.NewReader(here(call.Stdin)), []string{"PATH=/usr/bin:/bin", "HOME=" + home}
	for _, arg := range call.Args {
		cmd.Args = append(cmd.Args, here(arg))
	}
	for _, variable := range append(call.Env, "ANTHROPIC_API_KEY="+s.Model.Key) {
		cmd.Env = append(cmd.Env, here(variable))
	}
	for _, file := range call.Files {
		data := strings.Replace(here(string(file.Data)), "model_providers.minion.name", "model_providers.minion.env_key = \"ANTHROPIC_API_KEY\"\nmodel_providers.minion.name", 1)
		expect.NoError(s.b, errors.Join(os.MkdirAll(filepath.Dir(here(file.Path)), 0o700), os.WriteFile(here(file.Path), []byte(data), 0o600)))
	}
	expect.NoError(s.b, os.Mkdir(cmd.Dir, 0o700))
	return measure.Time(func() { expect.Contains(s.b, string(s.run(cmd)), "1 file changed", "Fine.") })
}

func (s *stage) acceptanceToPost() time.Duration {
	rest()
	t := s.review()
	return t.posted.Sub(t.accepted)
}

func BenchmarkReview(b *testing.B) {
	for _, p := range modelapi.Providers {
		b.Run(string(p), func(b *testing.B) {
			s := newStage(b, p)
			s.serve()
			measure.Against(b, s.acceptanceToPost, s.bareCLI)
		})
	}
}

func BenchmarkHint(b *testing.B) {
	for _, latency := range []time.Duration{0, 20 * time.Millisecond} {
		b.Run(fmt.Sprint("GitHub ", latency, " away"), func(b *testing.B) {
			s := newStage(b, modelapi.Codex)
			s.Hub.Inject(hub.Fault{Before: func(*http.Request) { time.Sleep(latency) }})
			s.serve()
			var t trip
			measure.Against(b, func() time.Duration {
				rest()
				t = s.review()
				return t.reacted.Sub(t.hinted)
			}, func() time.Duration {
				rest()
				began := time.Now()
				for _, e := range t.toReaction {
					s.send(e.Request.Method, strings.TrimSuffix(s.APIURL, "/")+e.Request.RequestURI, e.Request.Header, e.Sent)
				}
				return (<-s.written).Time.Sub(began)
			})
			// Five read the thread, three settle who asked and for which commit, five check that again and look for an answer, and one reacts.
			expect.Equal(b, "requests, each of which raises the baseline", len(t.toReaction), 14)
		})
	}
}

//go:build linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/measure"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

// processorTime is what the service has used, in the kernel and outside.
func (s *stage) processorTime() time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.pid))
	expect.NoError(s.b, err)
	var user, system int
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	expect.NoError(s.b, err)
	return time.Duration(user+system) * 10 * time.Millisecond
}

// BenchmarkIdle measures a first round of sweeps, which costs more than any later
// one, and 70 seconds after it, which hold a poll. Its share is that of a whole period.
func BenchmarkIdle(b *testing.B) {
	const repositories, period, pause = 1000, 2500 * time.Second, 70 * time.Second
	s := newStage(b, modelapi.Codex)
	s.addRepositories(repositories - 1)
	var sweeps atomic.Int32
	s.Hub.Observe(func(e hub.Exchange) {
		if strings.HasSuffix(e.Request.URL.Path, "/issues") {
			sweeps.Add(1)
		}
	})
	s.serve()
	resident := 0.0
	usedUntil := func(done func() bool) time.Duration {
		before := s.processorTime()
		for ; !done(); time.Sleep(time.Second) {
			resident = max(resident, measure.MiB(b, strconv.Itoa(s.pid), "VmRSS"))
		}
		return s.processorTime() - before
	}
	round := usedUntil(func() bool { return sweeps.Load() >= repositories })
	var between time.Duration
	for b.Loop() {
		began := time.Now()
		between += usedUntil(func() bool { return time.Since(began) > pause })
	}
	quiet := float64(between) / float64(b.Elapsed())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(resident, "resident-MiB")
	b.ReportMetric(round.Seconds(), "cpu-s/round")
	b.ReportMetric(100*quiet, "%-between-rounds")
	b.ReportMetric(100*(quiet+float64(round)/float64(period)), "%-of-a-core")
}

// pass returns the processor time of a `once` and its children. On the clock, GitHub's limits set its pace.
func (s *stage) pass() time.Duration {
	cmd := s.command("once")
	s.run(cmd)
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// BenchmarkTenTimes gives the larger size as its figure, and the usual one as the
// baseline. Both include a fixed cost, which is shown by the least size.
func BenchmarkTenTimes(b *testing.B) {
	for _, c := range []struct {
		name  string
		usual int
		setUp func(s *stage, size int) func() time.Duration
	}{
		{"repositories", 100, func(s *stage, size int) func() time.Duration { // a first pass
			s.addRepositories(size - 1)
			return func() time.Duration {
				expect.NoError(s.b, os.RemoveAll(filepath.Join(s.Dir, "var")))
				return s.pass()
			}
		}},
		{"jobs", 2, func(s *stage, size int) func() time.Duration { // asked for at once
			s.Hub.SetPollInterval(0)
			return func() time.Duration {
				for range size {
					s.Hub.Say(s.Pull, s.Writer, "@minion-bot review")
				}
				used := s.pass()
				for range 2 * size {
					<-s.written
				}
				return used
			}
		}},
		{"diff", 2000, func(s *stage, size int) func() time.Duration { // lines, in files of 100
			dice, c := rand.New(rand.NewPCG(1, 2)), git.Commit{Ref: "refs/heads/" + s.Pull.HeadBranch, Parent: s.Pull.Head, Author: "writer <writer@example.com>", At: time.Now()}
			for file := range size / 100 {
				c.Files = append(c.Files, git.Text(fmt.Sprint("file", file), strings.Join(measure.Lines(dice, 100), "")))
			}
			head, err := s.Repository.Git.Commit(s.b.Context(), c)
			expect.NoError(s.b, err)
			s.Pull.Head = head
			s.serve()
			return s.acceptanceToPost
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			measure.Against(b, c.setUp(newStage(b, modelapi.Codex), 10*c.usual), c.setUp(newStage(b, modelapi.Codex), c.usual))
			least := c.setUp(newStage(b, modelapi.Codex), 0)
			least()
			b.ReportMetric(least().Seconds()*1000, "fixed-ms")
		})
	}
}

//go:build linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/measure"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// processorTime is what the service has used, in the kernel and outside.
func (s *stage) processorTime() time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.pid))
	expect.NoError(s.b, err)
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	expect.NoError(s.b, err)
	return (user + system) * 10 * time.Millisecond
}

// BenchmarkIdle spans two polls, and the sweeps between them.
func BenchmarkIdle(b *testing.B) {
	s := newStage(b, modelapi.Codex)
	s.addRepositories(999)
	s.serve()
	time.Sleep(5 * time.Second)
	before, resident := s.processorTime(), 0.0
	for b.Loop() {
		for range 120 {
			time.Sleep(time.Second)
			resident = max(resident, measure.MiB(b, strconv.Itoa(s.pid), "VmRSS"))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(resident, "resident-MiB")
	b.ReportMetric(100*float64(s.processorTime()-before)/float64(b.Elapsed()), "%-of-a-core")
	b.ReportMetric(float64(len(s.exchanges)), "requests")
}

// BenchmarkTenTimes gives the larger size as its figure, and the usual one as the baseline.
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
				return measure.Time(func() { s.run(s.command("once")) })
			}
		}},
		{"jobs", 2, func(s *stage, size int) func() time.Duration { // processor time, since GitHub's limit sets the pace
			s.Hub.SetPollInterval(0)
			return func() time.Duration {
				for range size {
					s.Hub.Say(s.Pull, s.Writer, "@minion-bot review")
				}
				pass := s.command("once")
				s.run(pass)
				for range 2 * size {
					<-s.written
				}
				return pass.ProcessState.UserTime() + pass.ProcessState.SystemTime()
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
		})
	}
}

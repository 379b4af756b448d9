//go:build linux

package pool

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/expect"
)

func newFleetStage(t *testing.T, script, timeout string) *stage {
	t.Helper()
	template := filepath.Join(t.TempDir(), "template")
	expect.NoError(t, os.WriteFile(template, []byte("{{.Token}}"), 0o600))
	return newStage(t, 60, fmt.Sprintf(`fleet = { command = ["sh", "-c", %q], template = %q, capacity = 2, connect_timeout = %q }`, script, template, timeout))
}

func TestLaunchThatFailsUsesNoAttempt(t *testing.T) {
	t.Setenv("GH_TOKEN", "invented")
	for script, want := range map[string]string{
		`echo "$(cat) <$GH_TOKEN>"; exit 3`: "exit status 3: [token] <>",
		"true":                              "did not connect within",
		"exec sleep 600":                    "did not connect within",
	} {
		s := newFleetStage(t, script, "500ms")
		j := s.job(1, "fix")
		expect.Equal(t, "reserved", s.Reserve(&j), true)
		_, _, _, err := s.Take(t.Context(), j)
		s.Release(j.ID)
		expect.Error(t, err, want)
		expect.Equal(t, "what follows", j.After(err, time.Now()).(job.Deferred).Class, job.Outage)
		expect.Equal(t, "workers left", len(s.Workers()), 0)
	}
}

func TestLaunchedTokenWorksOnceAndForOneJob(t *testing.T) {
	t.Parallel()
	pipe := filepath.Join(t.TempDir(), "pipe")
	expect.NoError(t, syscall.Mkfifo(pipe, 0o600))
	s := newFleetStage(t, "cat >"+pipe, "1m")
	first := s.job(1, "fix")
	placed := begin(func() (executor.Executor, error) { return s.place(first), nil })
	token, err := os.ReadFile(pipe)
	expect.NoError(t, err)
	p := s.puppet(string(token)).join(`{"capacity":9}`)
	await(t, placed)

	status, _ := s.puppet(p.token).send(http.MethodPut, wire.SessionRoute, "{}")
	expect.Equal(t, "a second use", status, http.StatusUnauthorized)
	second := s.job(1, "fix")
	expect.Equal(t, "up to the capacity", []bool{s.Reserve(&second), s.Reserve(new(s.job(1, "fix")))}, []bool{true, false})
	expect.Equal(t, "the second job needs a launch of its own", s.places[second.ID].session == nil, true)
	s.Release(first.ID)
	expect.Equal(t, "once its job is over", p.post(wire.PollRoute, "{}"), http.StatusUnauthorized)
}

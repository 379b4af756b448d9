//go:build soak

package service

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

func TestScaleIdleRepositoriesCostAlmostNothing(t *testing.T) {
	t.Parallel()
	const repositories, hours = 1000, 2
	w := newWorld(1, repositories)
	w.plan(0, func() {
		for _, r := range w.listed {
			w.thread(r, r.ID%4 == 0, w.writer, "Nothing for the bot.")
		}
	})
	w.live(t, life{down: 5 * time.Minute, until: func(*Service) bool { return w.clock() > (2+hours)*time.Hour }})
	steady := slices.DeleteFunc(slices.Clone(w.costly), func(at time.Time) bool { return at.Sub(epoch) < 2*time.Hour })
	sweeps := strings.Count(strings.Join(w.trace, "\n"), "/issues 304")

	t.Logf("%d idle repositories: %d rate-limited requests an hour, against %d for polling each once a minute; %d in all before that", repositories, len(steady)/hours, repositories*60, len(w.costly)-len(steady))
	expect.Equal(t, "at most 120 an hour", len(steady)/hours <= 120, true)
	expect.Equal(t, "each was swept at least hourly", sweeps >= repositories*(1+hours), true)
	expect.Equal(t, "requests over a limit", w.refused, 0)
}

func TestScaleBurstOf500CommandsEndsWith500Results(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 50)
	w.settings = "max_concurrent_jobs = 8\nbudget.requester_hourly_jobs = 0" // one writer asks for them all
	w.plan(10*time.Minute, func() {
		for i := range 500 {
			w.ask(w.listed[i%50], nil, w.writer, "review", hub.Comment)
		}
	})
	w.settle(t, 8*time.Hour)

	w.expectSound(t)
	results := 0
	for _, c := range w.commands {
		n, _ := w.answers(c)
		results += n
	}
	t.Logf("500 commands: %d results in %s, with %d rate-limited requests, of which GitHub refused %d", results, (w.now.Sub(epoch) - 10*time.Minute).Round(time.Minute), len(w.costly), w.refused)
	expect.Equal(t, "results", results, 500)
	expect.Equal(t, "requests over a limit", w.refused, 0)
}

func TestScaleCommandsAreFoundWithNoNotification(t *testing.T) {
	t.Parallel()
	findWithNoNotification(t, 1000, time.Hour, 0)
	findWithNoNotification(t, 1000, time.Hour, 15*time.Minute)
}

func TestScaleFloodForAnHour(t *testing.T) { flood(t, 60) }

package service

import (
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

func TestOutageWithinACallOutlastsTheInactivityLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.settings, w.twoTurns = "inactivity_timeout_minutes = 2", true
	w.providerDown = func(request string) bool { return !strings.HasSuffix(request, "/early") && w.clock() < 20*time.Minute }
	j := w.run(t, "review", nil)
	expectEnd(t, j, job.Posted)
	expect.Equal(t, "calls, and whether the one waited", []any{len(j.Calls), j.EndedAt.Sub(epoch) > 20*time.Minute}, []any{1, true})
}

func TestJobOfABusyMirrorLeavesItsSlotToAnotherRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 2)
	w.settings, w.busyUntil = "max_concurrent_jobs = 1", map[int64]time.Duration{w.listed[0].ID: 10 * time.Minute}
	for i, r := range w.listed {
		w.plan(time.Duration(i)*2*time.Minute+time.Second, func() { w.ask(r, nil, w.writer, "review", hub.Comment) })
	}
	w.settle(t, time.Hour)
	jobs := w.expectSound(t)
	waited, other := jobs[w.commands[0].key], jobs[w.commands[1].key]
	expectEnd(t, waited, job.Posted)
	expect.Equal(t, "the later job ended first", other.EndedAt.Before(waited.EndedAt), true)
}

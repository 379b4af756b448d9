package schedule

import (
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
)

func TestJobsOfABusyMirrorTakeNoSlot(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	queued := func(id job.ID, repository int64) job.Job {
		j := job.Job{ID: id, QueuedAt: now, Acknowledged: true}
		j.Request.Repository.ID = repository
		return j
	}
	pl := planner{mirrorBusy: func(repository int64) bool { return repository == 1 }}
	p := pl.plan([]job.Job{queued(1, 1), queued(2, 1), queued(3, 2)}, map[job.ID]job.Move{1: job.Work}, &slots{free: 2}, now)
	var started []job.ID
	for _, s := range p.starts {
		started = append(started, s.job.ID)
	}
	expect.Equal(t, "started", started, []job.ID{3})
	expect.Equal(t, "the next plan", p.wake.Sub(now), mirrorPoll)
}

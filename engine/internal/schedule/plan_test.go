package schedule

import (
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

type slots struct {
	Places
	free int
}

func (s *slots) Vacancies() func(*job.Job) bool {
	if s.free == 0 {
		return nil
	}
	return func(j *job.Job) bool { return j.Request.Command != "unplaceable" }
}

func (s *slots) Reserve(*job.Job) bool {
	s.free--
	return true
}

func TestPlan(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	queued := func(id job.ID, p modelapi.Provider) job.Job {
		return job.Job{ID: id, QueuedAt: now, Acknowledged: true, Spec: job.Spec{Main: job.Model{Provider: p}}}
	}
	codex, claude := modelapi.Codex, modelapi.Claude
	scout, fresh := queued(1, codex), queued(4, codex)
	scout.Outage, fresh.Acknowledged = true, false
	stuck := queued(1, codex)
	stuck.Request.Command = "unplaceable"
	resting := scout
	resting.Waiting = &job.Deferred{Until: now.Add(time.Minute)}
	for name, c := range map[string]struct {
		jobs   []job.Job
		active map[job.ID]job.Move
		want   []job.ID
		wake   time.Duration
	}{
		"the oldest get the executors":        {[]job.Job{queued(1, codex), queued(2, codex), queued(3, codex)}, nil, []job.ID{1, 2}, job.MaxQueueWait},
		"a reaction needs no executor":        {[]job.Job{queued(3, codex), fresh}, map[job.ID]job.Move{1: job.Work, 2: job.Work}, []job.ID{4}, job.MaxQueueWait},
		"an outage holds only its provider":   {[]job.Job{resting, queued(2, codex), queued(3, claude)}, nil, []job.ID{3}, time.Minute},
		"one that fits nowhere holds up none": {[]job.Job{stuck, queued(2, codex)}, nil, []job.ID{2}, job.MaxQueueWait},
		"one job tries for all":               {[]job.Job{scout, queued(2, codex)}, nil, []job.ID{1}, job.MaxQueueWait},
	} {
		p := new(planner).plan(c.jobs, c.active, &slots{free: 2 - len(c.active)}, now)
		var started []job.ID
		for _, s := range p.starts {
			started = append(started, s.job.ID)
		}
		expect.Equal(t, name, started, c.want)
		expect.Equal(t, name+": wake", p.wake.Sub(now), c.wake)
	}
}

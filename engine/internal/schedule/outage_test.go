package schedule

import (
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func TestOneJobProbesAProviderThatIsDown(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	codex := job.Model{Provider: modelapi.Codex}
	queued := func(id job.ID) job.Job {
		return job.Job{ID: id, QueuedAt: now, Acknowledged: true, Spec: job.Spec{Main: codex}}
	}
	failed := queued(1)
	failed.Outage, failed.Setbacks = true, 1
	failed.DeferredAt = now.Add(-time.Hour)
	offline := failed
	offline.Request.Command = "unplaceable"
	resting := failed
	resting.Waiting = &job.Deferred{Until: now.Add(time.Minute)}
	served := queued(2)
	served.Calls = []job.Call{{Model: codex, OpenedAt: now, Usage: modelapi.Usage{Output: 1}}}
	second := map[job.ID]job.Move{2: job.Work}

	for name, c := range map[string]struct {
		jobs   []job.Job
		active map[job.ID]job.Move
		want   []job.ID
	}{
		"a job that can be placed probes":   {[]job.Job{offline, queued(2), queued(3)}, nil, []job.ID{2}},
		"the jobs take turns":               {[]job.Job{failed, queued(2), queued(3)}, nil, []job.ID{2}},
		"one probe at a time":               {[]job.Job{failed, queued(2), queued(3)}, second, nil},
		"a served probe frees the others":   {[]job.Job{failed, served, queued(3)}, second, []job.ID{1, 3}},
		"a job that fails alone holds none": {[]job.Job{resting, served, queued(3)}, second, []job.ID{3}},
	} {
		var started []job.ID
		for _, s := range new(planner).plan(c.jobs, c.active, &slots{free: 3}, now).starts {
			started = append(started, s.job.ID)
		}
		expect.Equal(t, name, started, c.want)
	}
}

package schedule

import (
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// maxErrands bounds the steps under way that need no executor.
const maxErrands = 8

// A start is a step to begin.
type start struct {
	job  job.Job
	step job.Step
}

// A plan is what to do at one moment.
type plan struct {
	starts []start
	wake   time.Time // when to plan again if nothing happens; zero for never
	// awaited is when the first job that only waits will be due; zero for never.
	awaited time.Time
	// looking says that a write in doubt is within its grace.
	looking bool
}

// makePlan picks steps for jobs, which are in the order of their acceptance.
// active holds the steps under way.
func makePlan(jobs []job.Job, active map[job.ID]job.Move, executors int, now time.Time) (p plan) {
	errands := maxErrands
	for _, move := range active {
		if move == job.Work {
			executors--
		} else {
			errands--
		}
	}
	// While a provider turns calls away, its oldest such job tries for all.
	scouts := map[modelapi.Provider]job.ID{}
	for _, j := range jobs {
		if j.Outage && scouts[j.Main.Provider] == 0 {
			scouts[j.Main.Provider] = j.ID
		}
	}
	for _, j := range jobs {
		if _, busy := active[j.ID]; busy {
			continue
		}
		step, scout := j.Next(now), scouts[j.Main.Provider]
		switch {
		case step.Move == job.Wait:
			p.awaited = earlier(p.awaited, step.Until)
			p.looking = p.looking || j.InGrace(now)
		case step.Move == job.Work && executors > 0 && (scout == 0 || scout == j.ID):
			executors--
			p.starts = append(p.starts, start{j, step})
			continue
		case step.Move != job.Work && errands > 0:
			errands--
			p.starts = append(p.starts, start{j, step})
			continue
		}
		if step.Until.After(now) {
			p.wake = earlier(p.wake, step.Until)
		}
	}
	return p
}

// earlier takes the zero time to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

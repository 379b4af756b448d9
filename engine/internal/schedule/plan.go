package schedule

import (
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// maxErrands bounds the steps under way that need no executor.
const maxErrands = 8

// mirrorPoll is how often the jobs that wait for a busy mirror are looked at.
const mirrorPoll = time.Second

// A start is a step to begin.
type start struct {
	job  *job.Job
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
	// unplaced says that a job waits for an executor.
	unplaced bool
}

// Places are the executors.
type Places interface {
	// Vacancies returns a test of whether a job could be placed now, or nil if none could.
	Vacancies() func(*job.Job) bool
	// Reserve keeps a place for a job's work, if there is one, until Release.
	Reserve(*job.Job) bool
	Release(job.ID)
	// Changed returns a channel that is closed when there are more vacancies, other than by Release.
	Changed() <-chan struct{}
}

// A planner remembers whose turn it is, and when each provider was last seen to work.
type planner struct {
	turns  map[job.Move]*turns
	served map[modelapi.Provider]time.Time
	// mirrorBusy is [Scheduler.MirrorBusy].
	mirrorBusy func(repository int64) bool
}

// urgency orders the moves. What finishes a job comes before what starts one,
// since both wait for the same paced writes.
var urgency = []job.Move{job.Record, job.Look, job.Judge, job.Post, job.Acknowledge, job.Work}

// plan picks steps for jobs, which are in the order of their acceptance. active
// holds the steps under way. With no places it is draining, and begins no job.
func (pl *planner) plan(jobs []job.Job, active map[job.ID]job.Move, places Places, now time.Time) (p plan) {
	if len(jobs) == 0 || pl.turns == nil {
		pl.turns, pl.served = map[job.Move]*turns{}, map[modelapi.Provider]time.Time{}
	}
	draining, errands := places == nil, maxErrands
	for _, move := range active {
		if move != job.Work {
			errands--
		}
	}
	outages := pl.outages(jobs, active, now)
	ready := map[job.Move][]start{}
	for i := range jobs {
		j := &jobs[i]
		if _, busy := active[j.ID]; busy {
			continue
		}
		switch step := j.Next(now); {
		case step.Move == job.Wait:
			p.awaited, p.wake = earlier(p.awaited, step.Until), earlier(p.wake, step.Until)
			p.looking = p.looking || j.InGrace(now)
		case step.Move == job.Work && outages[j.Main.Provider] == paused, step.Move == job.Acknowledge && draining:
			p.wake = earlier(p.wake, step.Until)
		case step.Move == job.Work && pl.mirrorBusy != nil && pl.mirrorBusy(j.Request.Repository.ID):
			p.awaited, p.wake = earlier(p.awaited, now.Add(mirrorPoll)), earlier(p.wake, now.Add(mirrorPoll))
		case step.Move == job.Post && j.Setbacks > 0: // or one repository that takes no posts would use up every write
			ready[job.Acknowledge] = append(ready[job.Acknowledge], start{j, step})
		default:
			ready[step.Move] = append(ready[step.Move], start{j, step})
		}
	}
	for _, move := range urgency {
		waiting := ready[move]
		if pl.turns[move] == nil {
			pl.turns[move] = &turns{}
		}
		switch move {
		case job.Record: // it takes no time
			p.starts, waiting = append(p.starts, waiting...), nil
		case job.Work:
			if !draining {
				waiting = p.place(p.probe(waiting, outages, places), pl.turns[move], places)
			}
			p.unplaced = p.unplaced || len(waiting) > 0
		default:
			for ; errands > 0 && len(waiting) > 0; errands-- {
				var next start
				next, waiting = pl.turns[move].take(waiting)
				p.starts = append(p.starts, next)
			}
		}
		for _, left := range waiting {
			if left.step.Until.After(now) {
				p.wake = earlier(p.wake, left.step.Until)
			}
		}
	}
	return p
}

// place starts as many of the waiting jobs as there are places for, and returns the rest.
func (p *plan) place(waiting []start, order *turns, places Places) (rest []start) {
	for len(waiting) > 0 {
		fits := places.Vacancies()
		if fits == nil {
			break
		}
		waiting = slices.DeleteFunc(waiting, func(s start) bool {
			if fits(s.job) {
				return false
			}
			rest = append(rest, s)
			return true
		})
		if len(waiting) == 0 {
			break
		}
		var next start
		if next, waiting = order.take(waiting); places.Reserve(next.job) {
			p.starts = append(p.starts, next)
		} else { // its worker has just gone
			waiting = append(waiting, next)
		}
	}
	return append(rest, waiting...)
}

// earlier takes the zero time to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

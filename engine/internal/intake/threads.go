package intake

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
)

const (
	// maxRumours is how many threads of a repository are read one by one on a
	// notice alone. Beyond that a sweep is cheaper: it reads a hundred at once.
	maxRumours = 5
	// maxTries is how often a thread that GitHub hides is tried. Other failures are tried for ever.
	maxTries = 8
	// queuePause is how often a full queue is looked at.
	queuePause = time.Second
)

// A queue is the open jobs, as far as taking another goes.
type queue struct {
	limit, total int
	each         map[journal.Asker]int
}

func (in *Intake) queue() queue {
	total, each := in.Journal.Askers()
	return queue{in.Config.MaxOpenJobs, total, each}
}

// takes keeps the last fifth of the places for those who have none, so that
// one person cannot fill the queue for all.
func (q queue) takes(repository, requester int64) bool {
	return q.total < q.limit && (q.total < q.limit-q.limit/5 || q.each[journal.Asker{Repository: repository, Requester: requester}] == 0)
}

// newsErrand reads one of a repository's noted threads: one with a lead if there is any.
func (in *Intake) newsErrand(r *repository, queue func() queue) errand {
	if len(r.Threads) == 0 {
		return errand{}
	}
	var lead, rumour errand
	rumours := 0
	for _, number := range slices.Sorted(maps.Keys(r.Threads)) {
		pending, best := r.Threads[number], &lead
		if !pending.Lead {
			best, rumours = &rumour, rumours+1
		}
		due := pending.notBefore
		if pending.waiting != nil && !slices.ContainsFunc(pending.waiting, func(id int64) bool { return queue().takes(r.id, id) }) {
			due = time.Now().Add(queuePause)
		}
		if best.run == nil || due.Before(best.due) {
			*best = errand{due, func(ctx context.Context) error { return in.readThread(ctx, r, number) }}
		}
	}
	if rumours > maxRumours {
		rumour = errand{r.sweepSetback.notBefore, func(ctx context.Context) error { return in.sweep(ctx, r, true) }}
	}
	if rumour.run != nil {
		rumour = in.charged(r.news, rumour.due, rumour.run)
	}
	if lead.run == nil || (rumour.run != nil && rumour.due.Before(lead.due)) {
		return rumour
	}
	return lead
}

// readThread forgets a thread once all in it is judged, and otherwise puts it off.
func (in *Intake) readThread(ctx context.Context, r *repository, number int) error {
	pending := r.Threads[number]
	var err error
	switch pending.waiting, err = in.scan(ctx, r, number, pending.Since); {
	case isFatal(ctx, err):
		return err
	case err == nil && pending.waiting == nil:
		delete(r.Threads, number)
	case err == nil:
		if !pending.Lead {
			in.Log.Info("the queue is full, so a request waits (max_open_jobs)", "repository", r.Name, "thread", number)
		}
		pending.Lead = true
		r.Threads[number] = pending
	case forge.IsGone(err) && pending.Failures+1 >= maxTries:
		in.Log.Warn("gave up on a thread that the bot cannot see", "repository", r.Name, "thread", number, "cause", err)
		delete(r.Threads, number)
	default:
		in.Log.Warn("cannot read a thread; will try again", "repository", r.Name, "thread", number, "cause", err)
		pending.fail()
		pending.waiting = nil
		r.Threads[number] = pending
	}
	return in.Cursors.save(r)
}

// scan judges the insiders' commands in a thread, and returns the requesters
// for whom the queue had no room. A command that cannot be judged now fails
// the scan, but does not hold up those after it.
func (in *Intake) scan(ctx context.Context, r *repository, number int, since time.Time) (waiting []int64, _ error) {
	repo, err := in.lookUp(ctx, r)
	if err != nil {
		return nil, err
	}
	thread, posts, err := repo.Posts(ctx, number, since)
	if err != nil {
		return nil, err
	}
	leads, err := in.sift(r, repo, posts, since)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, l := range leads {
		if !in.queue().takes(r.id, l.Requester.ID) {
			waiting = append(waiting, l.Requester.ID)
			continue
		}
		l.Thread = thread
		denied, err := in.judge(ctx, repo, l)
		if err == nil && denied != "" {
			if denied == request.NoPermission {
				r.Writers = slices.DeleteFunc(r.Writers, func(id int64) bool { return id == l.Requester.ID })
			}
			err = in.ignore(r, []refusal{{l.Source, l.Requester.Login, denied}})
		} else if err == nil {
			in.admitted++
		}
		failures = append(failures, err)
	}
	return waiting, errors.Join(failures...)
}

// judge makes a job of a command, or says why not.
func (in *Intake) judge(ctx context.Context, repo *forge.Repo, r request.Request) (request.Denial, error) {
	served, _ := in.Gate.Roster.Repository(repo.ID)
	verdict, err := in.Gate.Vet(ctx, repo, served.Rule, r)
	if err != nil || verdict.Denied != "" {
		return verdict.Denied, err
	}
	// Only the text that came with "not edited" counts.
	command, notes, _ := request.Parse(verdict.Text.Body, in.Gate.Bot.Login, slices.Collect(maps.Keys(served.Commands)))
	if command != r.Command {
		return request.SourceEdited, nil
	}
	if r.Thread, err = repo.Pin(ctx, r.Thread); err != nil {
		return "", err
	}
	r.Notes, r.Permission = notes, verdict.Permission
	return in.Admit(ctx, r)
}

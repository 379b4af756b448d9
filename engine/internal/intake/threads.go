package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/gate"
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

// soonest returns the errand for the first due of those threads for which due gives a time.
func (in *Intake) soonest(r *repository, due func(pendingThread) (time.Time, bool)) (best errand) {
	first := 0
	for number, pending := range r.Threads {
		if at, ok := due(pending); ok && (first == 0 || cmp.Or(at.Compare(best.due), number-first) < 0) {
			first, best.due = number, at
		}
	}
	if first != 0 {
		best.run = func(ctx context.Context) error { return in.readThread(ctx, r, first) }
	}
	return best
}

// leadErrand reads a thread in which an insider's command has been seen.
func (in *Intake) leadErrand(r *repository, queue func() queue) errand {
	if len(r.Threads) == 0 {
		return errand{}
	}
	now := time.Now()
	return in.soonest(r, func(pending pendingThread) (time.Time, bool) {
		if pending.waiting != nil && !slices.ContainsFunc(pending.waiting, func(id int64) bool { return queue().takes(r.id, id) }) {
			return now.Add(queuePause), pending.Lead
		}
		return pending.notBefore, pending.Lead
	})
}

// rumourErrands gives those of the quiet repositories, or of the others.
func (in *Intake) rumourErrands(quiet bool) func(*repository) errand {
	return func(r *repository) errand {
		if len(r.Threads) == 0 || r.isQuiet() != quiet {
			return errand{}
		}
		return in.rumourErrand(r)
	}
}

// rumourErrand reads what only a notice has pointed at.
func (in *Intake) rumourErrand(r *repository) errand {
	rumours := 0
	e := in.soonest(r, func(pending pendingThread) (time.Time, bool) {
		if !pending.Lead && !pending.unlisted {
			rumours++
			return pending.notBefore, true
		}
		return later(pending.notBefore, time.Unix(0, 0)), !pending.Lead // after the others
	})
	if rumours > maxRumours && r.sweepSetback.Failures == 0 {
		e = errand{run: func(ctx context.Context) error { return in.sweep(ctx, r, true) }}
	}
	return r.rationed(in.Cursors.rations.news, e)
}

// readThread forgets a thread once all in it is judged, and otherwise puts it off.
func (in *Intake) readThread(ctx context.Context, r *repository, number int) error {
	pending := r.Threads[number]
	repo, err := in.lookUp(ctx, r)
	if err == nil {
		if pending.waiting, err = in.scan(ctx, r, repo, number, pending.Since); forge.IsGone(err) {
			pending.Hidden++
		}
	}
	switch {
	case isFatal(ctx, err):
		return err
	case err == nil && pending.waiting == nil:
		delete(r.Threads, number)
	case err == nil:
		if !pending.Lead {
			in.Log.Info("the queue is full, so a request waits (max_open_jobs)", "repository", r.Name, "thread", number)
		}
		pending.Lead, pending.cause = true, ""
		r.Threads[number] = pending
	case pending.Hidden >= maxTries:
		in.Log.Warn("gave up on a thread that the bot cannot see", "repository", r.Name, "thread", number, "cause", err)
		delete(r.Threads, number)
	default:
		in.Log.Warn("cannot read a thread; will try again", "repository", r.Name, "thread", number, "cause", err)
		pending.fail(err)
		pending.waiting = nil
		r.Threads[number] = pending
	}
	return in.Cursors.save(r)
}

// scan judges the insiders' commands in a thread, and returns the requesters
// for whom the queue had no room. A command that cannot be judged now fails
// the scan, but does not hold up those after it.
func (in *Intake) scan(ctx context.Context, r *repository, repo *forge.Repo, number int, since time.Time) (waiting []int64, _ error) {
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
			r.admitted, r.quiet = r.admitted+1, newQuiet()
		}
		failures = append(failures, err)
	}
	return waiting, errors.Join(failures...)
}

// vet asks the gate about a post that REST has listed. GraphQL can lag behind REST, so
// a recent post that it cannot find is an error to retry, and not yet a deleted post.
func (in *Intake) vet(ctx context.Context, repo *forge.Repo, rule request.Rule, r request.Request) (gate.Verdict, error) {
	verdict, err := in.Gate.Vet(ctx, repo, rule, r)
	recent := r.Source.At.After(in.Cursors.account.Through.Add(-lookBack)) // both times are GitHub's
	if verdict.Denied == request.SourceGone && recent {
		return gate.Verdict{}, fmt.Errorf("GitHub's GraphQL API cannot find %s yet", r.Source.URL)
	}
	return verdict, err
}

// judge makes a job of a command, or says why not.
func (in *Intake) judge(ctx context.Context, repo *forge.Repo, r request.Request) (request.Denial, error) {
	served, _ := in.Gate.Roster.Repository(repo.ID)
	verdict, err := in.vet(ctx, repo, served.Rule, r)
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

// Package intake finds requests. Notifications and webhooks say which threads
// to read, and a sweep of each repository finds what they missed. Whatever is
// left to do is noted durably, and forgotten only when every command in it has
// become a job or has been turned down.
//
// One goroutine does it all, an errand at a time, the most urgent first.
package intake

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/gate"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// An Intake is used by one goroutine. Only its Webhook and its Status may be used by others.
type Intake struct {
	Config  *config.Config
	Cursors *Cursors
	Gate    *gate.Gate
	Journal *journal.Journal
	Log     *slog.Logger
	// Admit makes a job of an authorised request, or says why there is none.
	Admit func(context.Context, request.Request) (request.Denial, error)

	hints     chan hint
	turns     int
	sweepPace *rate.Limiter
	status    atomic.Pointer[Status]
	poller
}

// An errand is one bounded piece of reading.
type errand struct {
	due time.Time
	run func(context.Context) error
}

// Run works until ctx is done or the store fails.
func (in *Intake) Run(ctx context.Context) error {
	for {
		var err error
		if len(in.Gate.Roster.Changed()) > 0 {
			<-in.Gate.Roster.Changed()
			err = in.Cursors.follow(in.Gate.Roster.All())
		} else if next := in.next(time.Now(), in.sweepPeriod()); len(in.hints) == 0 && !next.due.After(time.Now()) {
			err = next.run(ctx)
		} else {
			select {
			case <-ctx.Done():
			case h := <-in.hints:
				in.heed(h)
			case <-in.Gate.Roster.Changed():
				err = in.Cursors.follow(in.Gate.Roster.All())
			case <-time.After(max(time.Until(next.due), time.Millisecond)):
			}
		}
		in.publishStatus()
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, journal.ErrBroken):
			return err
		case err != nil:
			in.Log.Warn("cannot poll; will try again", "cause", err)
		}
	}
}

// Pass does what is due now, and all that follows from it. A repository or a
// thread that fails is logged and kept for later; a failed poll is returned.
func (in *Intake) Pass(ctx context.Context) (failure error) {
	began := time.Now()
	if pause := in.pollErrand(began).due.Sub(began); pause > 0 {
		in.Log.Info("GitHub asks for a pause before the next poll", "seconds", int(pause.Seconds())+1)
	}
	for {
		// Sweeps are made early, since it is not known when the next pass will be.
		next := in.next(began, in.sweepPeriod()/2)
		if next.due.After(began) {
			return failure
		}
		err := next.run(ctx)
		if ctx.Err() != nil || errors.Is(err, journal.ErrBroken) {
			return cmp.Or(context.Cause(ctx), err)
		}
		failure = cmp.Or(failure, err)
	}
}

// next returns the most urgent errand that is due by a time, or else the one
// that will be due first. Within a kind, repositories take turns.
func (in *Intake) next(by time.Time, sweepPeriod time.Duration) errand {
	queue := sync.OnceValue(in.queue)
	kinds := []struct {
		reserve forge.Reserve
		errand  func() errand
	}{
		{forge.ForLeads, func() errand { return in.pollErrand(by) }},
		{forge.ForLeads, func() errand { return in.inTurn(by, func(r *repository) errand { return in.leadErrand(r, queue) }) }},
		{forge.ForLeads, func() errand { return in.inTurn(by, in.rumourErrands(true)) }},
		{forge.ForNews, func() errand { return in.inTurn(by, in.rumourErrands(false)) }},
		{forge.ForSweeps, func() errand { return in.invitationsErrand(by) }},
		{forge.ForChores, func() errand { return in.inTurn(by, in.choreErrand) }},
		{forge.ForSweeps, func() errand { return in.sweepErrand(by, sweepPeriod) }},
	}
	var first errand
	for _, kind := range kinds {
		e := kind.errand()
		if e.run == nil {
			continue
		}
		if e.due = later(e.due, ifAhead(in.Gate.Hub.PausedUntil(kind.reserve))); !e.due.After(by) {
			return e
		} else if first.run == nil || e.due.Before(first.due) {
			first = e
		}
	}
	return first
}

// ifAhead is t, or zero if that has passed.
func ifAhead(t time.Time) time.Time {
	if t.After(time.Now()) {
		return t
	}
	return time.Time{}
}

// inTurn picks among the repositories' errands of one kind.
func (in *Intake) inTurn(by time.Time, errandOf func(*repository) errand) errand {
	var best errand
	var chosen *repository
	for _, r := range in.Cursors.repositories {
		e := errandOf(r)
		if e.run != nil && (chosen == nil || cmp.Or(later(e.due, by).Compare(later(best.due, by)), r.turn-chosen.turn) < 0) {
			best, chosen = e, r
		}
	}
	if chosen == nil {
		return errand{}
	}
	return errand{best.due, func(ctx context.Context) error {
		in.turns++
		chosen.turn = in.turns
		return best.run(ctx)
	}}
}

// lookUp returns a repository as GitHub shows it now, and follows its renames.
func (in *Intake) lookUp(ctx context.Context, r *repository) (*forge.Repo, error) {
	repo, err := in.Gate.Hub.Repo(ctx, r.Name)
	if err == nil && repo.ID != r.id {
		return nil, errors.New(string(request.WrongPins))
	} else if err == nil {
		r.Name = repo.Name
	}
	return repo, err
}

// isFatal reports whether an errand must end at once, with its cursor as it was.
func isFatal(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, journal.ErrBroken)
}

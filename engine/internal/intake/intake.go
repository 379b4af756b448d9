// Package intake finds requests. Notifications say which threads to read; the
// threads are noted durably, then read, and forgotten only when every command
// in them has become a job or has been turned down.
package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/gate"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
)

const (
	// lookBack covers the lag between a comment and its notification.
	lookBack = 15 * time.Minute
	// unconditionalEvery bounds how long a late notification can hide behind a 304.
	unconditionalEvery = 10
	minInterval        = 500 * time.Millisecond
	// maxTries is how often a thread that GitHub hides is tried. Other failures are tried for ever.
	maxTries = 8
)

// An Intake is used by one goroutine.
type Intake struct {
	Cursors *Cursors
	Gate    *gate.Gate
	Journal *journal.Journal
	Log     *slog.Logger
	// Admit makes a job of an authorised request, or says why there is none.
	Admit func(context.Context, request.Request) (request.Denial, error)

	polls     int
	validator string
	// read holds the notices that were acted on after their second had ended,
	// and so cannot stand for anything newer.
	read map[forge.Notice]bool
}

// Run polls until ctx is done or the store fails.
func (in *Intake) Run(ctx context.Context) error {
	for failures := 0; ; {
		err := in.Pass(ctx)
		wait := max(minInterval, in.Gate.Config.PollInterval, time.Until(in.Cursors.account.NextPoll))
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, journal.ErrBroken):
			return err
		case err != nil:
			in.Log.Warn("cannot poll; will try again", "cause", err)
			failures++
			wait = max(wait, min(retryDelay(failures), time.Minute))
		default:
			failures = 0
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

// Pass polls, unless GitHub has asked for a pause, and reads the threads that
// are due. A thread that fails is logged and kept for later.
func (in *Intake) Pass(ctx context.Context) error {
	var err error
	if pause := time.Until(in.Cursors.account.NextPoll); pause > 0 && pause <= time.Hour {
		in.Log.Info("GitHub asks for a pause before the next poll", "seconds", int(pause.Seconds())+1)
	} else {
		err = in.poll(ctx)
	}
	return cmp.Or(in.readThreads(ctx), err)
}

func (in *Intake) poll(ctx context.Context) error {
	if in.polls%unconditionalEvery == 0 {
		in.validator = ""
	}
	in.polls++
	account := in.Cursors.account
	since := account.Through.Add(-lookBack)
	feed, err := in.Gate.Hub.Notifications(ctx, since, in.validator)
	if err != nil {
		return fmt.Errorf("read the notifications: %w", err)
	}
	account.NextPoll = time.Now().Add(feed.Interval)
	if feed.Modified {
		read := map[forge.Notice]bool{}
		var fresh []forge.Notice
		for _, notice := range feed.Notices {
			if !in.read[notice] {
				fresh = append(fresh, notice)
			}
			read[notice] = notice.UpdatedAt.Before(feed.At)
		}
		// The threads are noted before the cursor moves past them.
		unlisted, err := in.Cursors.note(fresh, since)
		if err != nil {
			return err
		}
		for _, notice := range unlisted {
			level, why := slog.LevelInfo, request.NotListed
			if slices.ContainsFunc(in.Gate.Config.Repositories, func(r config.Repository) bool { return strings.EqualFold(r.Name, notice.RepositoryName) }) {
				level, why = slog.LevelWarn, request.WrongPins
			}
			in.Log.Log(ctx, level, "ignored a thread", "repository", notice.RepositoryName, "thread", notice.Thread, "why", why)
		}
		in.read, account.Through = read, feed.At
	}
	in.validator = feed.Validator
	return in.Cursors.advance(account)
}

func (in *Intake) readThreads(ctx context.Context) error {
	for _, id := range slices.Sorted(maps.Keys(in.Cursors.repositories)) {
		cursor := in.Cursors.repositories[id]
		var repo *forge.Repo
		for _, number := range slices.Sorted(maps.Keys(cursor.Threads)) {
			pending := cursor.Threads[number]
			if time.Now().Before(pending.notBefore) {
				continue
			}
			var err error
			if repo == nil {
				repo, err = in.Gate.Hub.Repo(ctx, cursor.Name)
			}
			if err == nil {
				err = in.scan(ctx, repo, id, number, pending.Since)
			}
			if ctx.Err() != nil || errors.Is(err, journal.ErrBroken) {
				return err
			}
			if err := in.settle(id, number, err); err != nil {
				return err
			}
			if repo == nil {
				break // its other threads would fail in the same way
			}
		}
	}
	return nil
}

// settle forgets a thread that was read, and puts off one that was not.
func (in *Intake) settle(id int64, number int, failure error) error {
	cursor := in.Cursors.repositories[id]
	pending := cursor.Threads[number]
	pending.Failures++
	switch {
	case failure == nil:
		delete(cursor.Threads, number)
	case forge.IsGone(failure) && pending.Failures >= maxTries:
		in.Log.Warn("gave up on a thread that the bot cannot see", "repository", cursor.Name, "thread", number, "cause", failure)
		delete(cursor.Threads, number)
	default:
		in.Log.Warn("cannot read a thread; will try again", "repository", cursor.Name, "thread", number, "cause", failure)
		pending.notBefore = time.Now().Add(retryDelay(pending.Failures))
		cursor.Threads[number] = pending
	}
	return in.Cursors.save(id)
}

func retryDelay(failures int) time.Duration {
	return min(time.Second<<min(2*(failures-1), 12), time.Hour)
}

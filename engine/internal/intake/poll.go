package intake

import (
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
	"github.com/minion-appliance/minion/engine/internal/request"
)

const (
	// lookBack covers the lag between a comment and its notification.
	lookBack = 15 * time.Minute
	// unconditionalEvery bounds how long a late notification can hide behind a 304.
	unconditionalEvery = 10
	minInterval        = 500 * time.Millisecond
)

// A poller is what is remembered from one poll to the next.
type poller struct {
	polls       int
	pollAt      time.Time
	pollFailure int
	pollErr     error
	lastPoll    time.Time // that succeeded
	validator   string
	// read holds the notices that were acted on after their second had ended,
	// and so cannot stand for anything newer.
	read map[forge.Notice]bool
}

// sensible is a stored time, or zero if it is so far ahead that the clock must have been set back.
func sensible(t, now time.Time, most time.Duration) time.Time {
	if t.Sub(now) > most {
		return time.Time{}
	}
	return t
}

func (in *Intake) pollErrand(now time.Time) errand {
	return errand{later(in.pollAt, sensible(in.Cursors.account.NextPoll, now, time.Hour+time.Minute)), func(ctx context.Context) error {
		err := in.poll(ctx)
		wait := max(minInterval, in.Config.PollInterval)
		in.pollErr = err
		if err == nil {
			in.pollFailure, in.lastPoll = 0, time.Now()
		} else {
			in.pollFailure++
			wait = max(wait, min(time.Second<<min(2*(in.pollFailure-1), 6), time.Minute))
		}
		in.pollAt = time.Now().Add(wait)
		return err
	}}
}

func (in *Intake) poll(ctx context.Context) error {
	account := in.Cursors.account
	since, enough := account.Through.Add(-lookBack), account.Through
	if in.polls%unconditionalEvery == 0 {
		in.validator, enough = "", since
	}
	in.polls++
	feed, err := in.Gate.Hub.Notifications(ctx, since, enough, in.validator)
	if err != nil {
		return fmt.Errorf("read the notifications: %w", err)
	}
	account.Interval, account.NextPoll = feed.Interval, time.Now().Add(feed.Interval)
	if feed.Modified {
		// The threads are noted before the cursor moves past them.
		if err := in.noteAll(feed, since); err != nil {
			return err
		}
		account.Through = feed.At
	}
	in.validator = feed.Validator
	return in.Cursors.advance(account)
}

func (in *Intake) noteAll(feed forge.Feed, since time.Time) error {
	if in.read == nil {
		in.read = map[forge.Notice]bool{}
	}
	maps.DeleteFunc(in.read, func(notice forge.Notice, _ bool) bool { return notice.UpdatedAt.Before(since.Add(-time.Second)) })
	var changed []*repository
	unserved := map[string]*Mention{}
	for _, notice := range feed.Notices {
		if in.read[notice] {
			continue
		}
		in.read[notice] = notice.UpdatedAt.Before(feed.At)
		if r := in.Cursors.byID[notice.RepositoryID]; r != nil {
			r.Name, r.sweepSetback, changed = notice.RepositoryName, setback{}, append(changed, r)
			r.note(notice.Thread, since, false)
			continue
		}
		level, why := slog.LevelInfo, request.NotListed
		if slices.ContainsFunc(in.Config.Repositories, func(r config.Repository) bool { return strings.EqualFold(r.Name, notice.RepositoryName) }) {
			level, why = slog.LevelWarn, request.WrongPins
		}
		in.Log.Log(context.Background(), level, "ignored a thread", "repository", notice.RepositoryName, "thread", notice.Thread, "why", why)
		unserved[fmt.Sprintf("%d/thread/%d", notice.RepositoryID, notice.Thread)] = &Mention{
			At: notice.UpdatedAt, Thread: request.Name(notice.RepositoryName, notice.Thread), Why: why,
		}
	}
	return errors.Join(in.Cursors.recordUnserved(unserved), in.Cursors.save(changed...))
}

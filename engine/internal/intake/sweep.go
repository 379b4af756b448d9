package intake

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/minion-appliance/minion/engine/internal/forge"
)

const (
	// sweepShare is each repository's part of a round: two minutes for 50, and 42 for 1,000.
	sweepShare = 2500 * time.Millisecond
	// listLag is how far one of GitHub's lists is allowed to be behind another.
	listLag = 2 * time.Minute
)

// sweepPeriod is the time between two sweeps of one repository.
func (in *Intake) sweepPeriod() time.Duration {
	return max(in.Cursors.account.Interval, in.Config.PollInterval, time.Duration(len(in.Cursors.repositories))*sweepShare)
}

// sweepErrand sweeps the repository that has waited longest.
func (in *Intake) sweepErrand(now time.Time, period time.Duration) errand {
	var next *repository
	var first time.Time
	isSooner := func(r *repository, due time.Time) bool {
		return next == nil || cmp.Or(later(due, now).Compare(later(first, now)), r.SweptAt.Compare(next.SweptAt)) < 0
	}
	clock := time.Now()
	for _, r := range in.Cursors.repositories {
		if next != nil && !first.After(now) && !r.SweptAt.Before(next.SweptAt) {
			continue // as most are, which keeps a round among thousands cheap
		}
		if due := later(sensible(r.SweptAt, clock, 0).Add(period), r.sweepSetback.notBefore, paidOff(r.ration(in.Cursors.rations.sweeps))); isSooner(r, due) {
			next, first = r, due
		}
	}
	if next == nil {
		return errand{}
	}
	return next.rationed(in.Cursors.rations.sweeps, errand{first, func(ctx context.Context) error {
		if in.sweepPace == nil { // a free request still counts towards GitHub's 900 a minute
			in.sweepPace = rate.NewLimiter(10, 100)
		}
		if err := in.sweepPace.Wait(ctx); err != nil {
			return err
		}
		return in.sweep(ctx, next, false)
	}})
}

// sweep reads all that was posted in a repository since its last sweep. If it
// stands in for the threads that notices have named, it forgets those that it has read.
func (in *Intake) sweep(ctx context.Context, r *repository, forNotices bool) error {
	began := time.Now()
	listed, err := in.survey(ctx, r)
	switch {
	case isFatal(ctx, err):
		return err
	case err != nil:
		in.Log.Warn("cannot sweep a repository; will try again", "repository", r.Name, "cause", err)
		r.sweepSetback.fail(err)
		return nil
	}
	if r.SweptAt, r.sweepSetback = began, (setback{}); forNotices {
		for number, pending := range r.Threads {
			pending.unlisted = true
			if r.Threads[number] = pending; listed[number] && !pending.Lead {
				delete(r.Threads, number)
			}
		}
	}
	return in.Cursors.save(r)
}

// survey returns the threads that it has read.
func (in *Intake) survey(ctx context.Context, r *repository) (listed map[int]bool, _ error) {
	since := later(r.Start, r.Through.Add(-listLag))
	activity, err := in.Gate.Hub.Activity(ctx, r.Name, since, r.ETag)
	if err != nil || !activity.Modified {
		return nil, err
	}
	repo, err := in.lookUp(ctx, r)
	if err != nil {
		return nil, err
	}
	if len(activity.Descriptions) > 0 {
		comments, err := repo.Comments(ctx, since, len(activity.Pulls) > 0)
		if err != nil {
			return nil, err
		}
		if err := in.follow(r, repo, append(activity.Descriptions, comments...), since); err != nil {
			return nil, err
		}
	}
	for _, number := range activity.Pulls {
		if _, noted := r.Pulls[number]; !noted {
			r.Pulls[number] = since
		}
	}
	// While the last change is young, the other lists may lag, and a further
	// change within its second would not alter the tag.
	if r.Through, r.ETag = later(r.Through, activity.Newest), activity.ETag; activity.At.Sub(activity.Newest) < listLag {
		r.ETag = ""
	}
	listed = map[int]bool{}
	for _, description := range activity.Descriptions {
		listed[description.Thread] = true
	}
	return listed, nil
}

// follow notes the threads in which posts hold an insider's command.
func (in *Intake) follow(r *repository, repo *forge.Repo, posts []forge.Post, since time.Time) error {
	leads, err := in.sift(r, repo, posts, since)
	for _, l := range leads {
		if pending, noted := r.Threads[l.Thread.Number]; noted && pending.Lead && pending.waiting == nil && !since.Before(pending.Since) {
			continue // it keeps its backoff
		}
		r.note(l.Thread.Number, since, true)
	}
	return err
}

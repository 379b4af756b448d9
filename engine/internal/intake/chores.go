package intake

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// choreErrand is the reading that anyone can cause, and that seldom finds a
// request. Strangers and pull requests take turns, and each has its own backoff.
func (in *Intake) choreErrand(r *repository) errand {
	if len(r.strangers)+len(r.Pulls) == 0 {
		return errand{}
	}
	var vet, read errand
	if len(r.strangers) > 0 {
		s := slices.MinFunc(r.strangers, func(a, b *stranger) int { return a.setback.notBefore.Compare(b.setback.notBefore) })
		vet = in.chore(r, s.setback, func(failed setback) { s.setback = failed }, func(ctx context.Context, repo *forge.Repo) error {
			r.strangersNext = false
			return in.vetStranger(ctx, r, repo, s)
		})
	}
	if len(r.Pulls) > 0 {
		pull := slices.MinFunc(slices.Collect(maps.Keys(r.Pulls)), func(a, b int) int {
			return cmp.Or(r.pullSetbacks[a].notBefore.Compare(r.pullSetbacks[b].notBefore), a-b)
		})
		read = in.chore(r, r.pullSetbacks[pull], func(failed setback) { r.pullSetbacks[pull] = failed }, func(ctx context.Context, repo *forge.Repo) error {
			r.strangersNext = true
			return in.readReviews(ctx, r, repo, pull)
		})
	}
	if order := ifAhead(vet.due).Compare(ifAhead(read.due)); read.run == nil || (vet.run != nil && (order < 0 || (order == 0 && r.strangersNext))) {
		return r.rationed(in.Cursors.rations.chores, vet)
	}
	return r.rationed(in.Cursors.rations.chores, read)
}

func (in *Intake) chore(r *repository, soFar setback, putOff func(setback), do func(context.Context, *forge.Repo) error) errand {
	return errand{soFar.notBefore, func(ctx context.Context) error {
		repo, err := in.lookUp(ctx, r)
		if err == nil {
			err = do(ctx, repo)
		}
		if err == nil || isFatal(ctx, err) {
			return err
		}
		in.Log.Warn("cannot read a repository; will try again", "repository", r.Name, "cause", err)
		soFar.fail(err)
		putOff(soFar)
		return nil
	}}
}

// vetStranger settles all of one outsider's commands with one look-up.
func (in *Intake) vetStranger(ctx context.Context, r *repository, repo *forge.Repo, s *stranger) error {
	served, _ := in.Gate.Roster.Repository(r.id)
	first := s.Commands[0]
	verdict, err := in.vet(ctx, repo, served.Rule, request.Request{Source: first.Source, Requester: s.Account, Command: first.Command})
	if err != nil {
		s.Commands = append(s.Commands[1:], first) // so that a deleted command holds up no other
		return err
	}
	settled := len(s.Commands)
	if verdict.Permission.AtLeast(request.Write) {
		r.Writers = append(r.Writers, s.Account.ID)
		for _, c := range s.Commands {
			r.note(c.Thread, c.Since, true)
		}
		err = in.Cursors.save(r)
	} else {
		if verdict.Denied != request.NoPermission { // it says nothing of the others
			settled = 1
		}
		var refusals []refusal
		for _, c := range s.Commands[:settled] {
			refusals = append(refusals, refusal{c.Source, s.Account.Login, verdict.Denied})
		}
		err = in.ignore(r, refusals)
	}
	if err != nil {
		return err
	}
	if s.Commands = s.Commands[settled:]; len(s.Commands) > 0 {
		return broken(in.Cursors.strangers.Put(s.name(), *s))
	}
	r.strangers = slices.DeleteFunc(r.strangers, func(other *stranger) bool { return other == s })
	return broken(in.Cursors.strangers.Write(map[string]*stranger{s.name(): nil}))
}

// readReviews reads those of one pull request. GitHub has no list of a repository's.
func (in *Intake) readReviews(ctx context.Context, r *repository, repo *forge.Repo, number int) error {
	reviews, err := repo.Reviews(ctx, number)
	if err != nil && !forge.IsGone(err) {
		return err
	}
	if err := in.follow(r, repo, reviews, r.Pulls[number]); err != nil {
		return err
	}
	delete(r.Pulls, number)
	delete(r.pullSetbacks, number)
	return in.Cursors.save(r)
}

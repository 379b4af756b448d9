package intake

import (
	"context"
	"maps"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// choreErrand is the reading that anyone can cause, and that seldom finds a request.
func (in *Intake) choreErrand(r *repository) errand {
	if len(r.strangers)+len(r.Pulls) == 0 {
		return errand{}
	}
	return in.charged(r.chores, r.choreSetback.notBefore, func(ctx context.Context) error {
		repo, err := in.lookUp(ctx, r)
		switch {
		case err != nil:
		case len(r.strangers) > 0 && (len(r.Pulls) == 0 || r.strangersNext):
			r.strangersNext = false
			err = in.vetStranger(ctx, r, repo)
		default:
			r.strangersNext = true
			err = in.readReviews(ctx, r, repo)
		}
		switch {
		case isFatal(ctx, err):
			return err
		case err != nil:
			in.Log.Warn("cannot read a repository; will try again", "repository", r.Name, "cause", err)
			r.choreSetback.fail()
		default:
			r.choreSetback = setback{}
		}
		return nil
	})
}

// vetStranger settles all of one outsider's commands with one look-up.
func (in *Intake) vetStranger(ctx context.Context, r *repository, repo *forge.Repo) error {
	s := r.strangers[0]
	r.strangers = append(r.strangers[1:], s) // so that one who fails holds up no other
	served, _ := in.Gate.Roster.Repository(r.id)
	first := s.Commands[0]
	verdict, err := in.Gate.Vet(ctx, repo, served.Rule, request.Request{Source: first.Source, Requester: s.Account, Command: first.Command})
	if err != nil {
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
	r.strangers = r.strangers[:len(r.strangers)-1]
	return broken(in.Cursors.strangers.Write(map[string]*stranger{s.name(): nil}))
}

// readReviews reads those of one pull request. GitHub has no list of a repository's.
func (in *Intake) readReviews(ctx context.Context, r *repository, repo *forge.Repo) error {
	pulls := slices.Sorted(maps.Keys(r.Pulls))
	number := pulls[r.choreSetback.Failures%len(pulls)]
	reviews, err := repo.Reviews(ctx, number)
	if err != nil && !forge.IsGone(err) {
		return err
	}
	if err := in.follow(r, repo, reviews, r.Pulls[number]); err != nil {
		return err
	}
	delete(r.Pulls, number)
	return in.Cursors.save(r)
}

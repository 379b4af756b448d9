package intake

import (
	"context"
	"errors"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/text"
)

const (
	invitationPeriod = 15 * time.Minute
	// maxDeclines bounds what strangers' invitations can make one check cost.
	maxDeclines = 10
)

func (in *Intake) invitationsErrand(now time.Time) errand {
	return errand{sensible(in.Cursors.account.NextInvitations, later(now, time.Now()), invitationPeriod), func(ctx context.Context) error {
		if err := in.answerInvitations(ctx); isFatal(ctx, err) {
			return err
		} else if err != nil {
			in.Log.Warn("cannot answer the invitations; will try again", "cause", err)
		}
		account := in.Cursors.account
		account.NextInvitations = time.Now().Add(invitationPeriod)
		return in.Cursors.advance(account)
	}}
}

// answerInvitations lists them all first, since each answer shortens the list.
func (in *Intake) answerInvitations(ctx context.Context) error {
	invitations, err := in.Gate.Hub.Invitations(ctx)
	var listed []request.Pinned
	for _, r := range in.Config.Repositories {
		listed = append(listed, request.Pinned{ID: r.RepositoryID, OwnerID: r.OwnerID, Name: r.Name})
	}
	declined := 0
	for _, i := range invitations {
		response, why := i.Respond(in.Gate.Bot.Login, in.Config.InvitationOwners, listed)
		switch response {
		case request.Decline:
			if declined++; declined > maxDeclines {
				continue
			}
		case request.Register: // first, so that no crash leaves it joined and not served
			if err := in.register(i); err != nil {
				return err
			}
		}
		in.Log.Info("an invitation", "repository", text.Line(i.Name, 250), "response", response, "why", why)
		if response != request.Leave {
			err = errors.Join(err, in.Gate.Hub.AnswerInvitation(ctx, i.ID, response != request.Decline))
		}
		if r := in.Cursors.byID[i.RepositoryID]; r != nil {
			r.sweepSetback = setback{}
		}
	}
	return err
}

func (in *Intake) register(i request.Invitation) error {
	now := time.Now().UTC().Truncate(time.Second)
	if err := in.Gate.Roster.Register(in.Cursors.store, roster.Invited{ID: i.RepositoryID, OwnerID: i.Owner.ID, Name: i.Name, At: now}); err != nil {
		return broken(err)
	}
	return in.Cursors.follow(in.Gate.Roster.All())
}

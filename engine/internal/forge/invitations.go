package forge

import (
	"context"
	"fmt"
	"net/http"

	"github.com/google/go-github/v66/github"

	"github.com/minion-appliance/minion/engine/internal/request"
)

const maxInvitations = 1000

// Invitations lists those that wait for the bot.
func (c *Client) Invitations(ctx context.Context) (invitations []request.Invitation, err error) {
	type invitation struct {
		github.RepositoryInvitation
		Expired bool
	}
	all, _, err := listUntil(ctx, c, call{method: http.MethodGet, path: "user/repository_invitations?per_page=100"}, func(all []invitation) bool { return len(all) >= maxInvitations })
	for _, i := range all {
		repository := i.GetRepo()
		invitations = append(invitations, request.Invitation{
			ID: i.GetID(), RepositoryID: repository.GetID(), Name: repository.GetFullName(), Owner: account(repository.GetOwner()),
			Invitee: i.GetInvitee().GetLogin(), Role: i.GetPermissions(), Expired: i.Expired,
		})
	}
	return invitations, err
}

// AnswerInvitation accepts or declines one. Doing it twice is harmless.
func (c *Client) AnswerInvitation(ctx context.Context, id int64, accept bool) error {
	answer := call{method: http.MethodDelete, path: fmt.Sprint("user/repository_invitations/", id)}
	if accept {
		answer.method = http.MethodPatch
	}
	_, _, err := send[struct{}](ctx, c, answer)
	return err
}

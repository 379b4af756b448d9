package hub

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// An Invitation asks a user to join a repository.
type Invitation struct {
	ID         int64
	Repository *Repository
	Invitee    *User
	Role       string
	Expired    bool
}

// Invite adds an invitation.
func (h *Hub) Invite(i Invitation) {
	h.Change(func() {
		i.ID = h.nextID()
		h.invitations = append(h.invitations, &i)
	})
}

// Invited names the repositories whose invitations are still unanswered.
func (h *Hub) Invited() (names []string) {
	h.Change(func() {
		for _, i := range h.invitations {
			names = append(names, i.Repository.FullName())
		}
	})
	return names
}

func (c *call) listInvitations() answer {
	own := slices.DeleteFunc(slices.Clone(c.invitations), func(i *Invitation) bool { return i.Invitee != c.user })
	return page(c, own, 100, func(i *Invitation) view {
		return view{
			"id": i.ID, "node_id": fmt.Sprint("RI_", i.ID), "repository": c.repositoryView(i.Repository), "permissions": i.Role, "expired": i.Expired,
			"invitee": c.userView(i.Invitee), "inviter": c.userView(i.Repository.Owner), "created_at": founded,
			"url": fmt.Sprint(c.url, "/user/repository_invitations/", i.ID), "html_url": c.pageURL(i.Repository) + "/invitations",
		}
	})
}

// answerInvitation accepts on PATCH, and declines on DELETE.
func (c *call) answerInvitation() answer {
	i := find(c.invitations, func(i *Invitation) bool { return strconv.FormatInt(i.ID, 10) == c.name && i.Invitee == c.user })
	if i == nil {
		return notFound
	}
	if c.request.Method == http.MethodPatch {
		i.Repository.Roles[c.user] = i.Role
	}
	c.invitations = slices.DeleteFunc(c.invitations, func(other *Invitation) bool { return other == i })
	return answer{status: http.StatusNoContent}
}

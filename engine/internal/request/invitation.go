package request

import (
	"slices"
	"strings"
)

// An Invitation asks the bot to join a repository.
type Invitation struct {
	ID           int64
	RepositoryID int64
	Name         string // owner/name
	Owner        Account
	Invitee      string // may be empty
	Role         string
	Expired      bool
}

// A Pinned repository is one that the configuration lists.
type Pinned struct {
	ID, OwnerID int64
	Name        string
}

// A Response is what to do with an invitation.
type Response string

// The responses.
const (
	Leave    Response = "leave"
	Decline  Response = "decline"
	Accept   Response = "accept"
	Register Response = "register" // and then accept
)

var readers = []string{"read", "triage", "triage_plus"}

// Respond decides, and says why. What looks like a pinned identity and is not
// quite one is left for the operator to see.
func (i Invitation) Respond(bot string, owners []Account, listed []Pinned) (Response, string) {
	writes := Permission(i.Role).AtLeast(Write)
	owner, _, _ := strings.Cut(i.Name, "/")
	switch {
	case i.ID <= 0, i.RepositoryID <= 0, i.Owner.ID <= 0, !IsRepositoryName(i.Name), lower(owner) != lower(i.Owner.Login), !writes && !slices.Contains(readers, i.Role):
		return Leave, "it is malformed"
	case i.Expired:
		return Leave, "it has expired"
	case i.Invitee != "" && lower(i.Invitee) != lower(bot):
		return Leave, "it is for another account"
	}
	if at := slices.IndexFunc(listed, func(r Pinned) bool { return r.ID == i.RepositoryID || lower(r.Name) == lower(i.Name) }); at >= 0 {
		switch r := listed[at]; {
		case r.ID != i.RepositoryID || r.OwnerID != i.Owner.ID:
			return Leave, string(WrongPins)
		case !writes:
			return Leave, "the bot needs write access; invite it again with that"
		}
		return Accept, "the repository is listed"
	}
	switch trusted := slices.ContainsFunc(owners, func(o Account) bool { return o.ID == i.Owner.ID }); {
	case trusted && writes:
		return Register, "its owner is in invitation_owners"
	case trusted:
		return Accept, "its owner is in invitation_owners; without write access, it gets no commands"
	case slices.ContainsFunc(owners, func(o Account) bool { return lower(o.Login) == lower(owner) }):
		return Leave, "its owner's ID does not match invitation_owner_ids"
	case slices.ContainsFunc(listed, func(r Pinned) bool { return r.OwnerID == i.Owner.ID }):
		return Leave, "its owner has a listed repository; list this one too, or add the owner to invitation_owners"
	}
	return Decline, "its owner is a stranger"
}

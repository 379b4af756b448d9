package request

import "slices"

// A Permission is an account's access to a repository.
type Permission string

// The permissions that can ask for work. Any other, such as "read", cannot.
const (
	Write    Permission = "write"
	Maintain Permission = "maintain"
	Admin    Permission = "admin"
)

// Writers lists those permissions, weakest first.
var Writers = []Permission{Write, Maintain, Admin}

// AtLeast reports whether p can write, and is no weaker than least.
func (p Permission) AtLeast(least Permission) bool {
	return slices.Index(Writers, p) >= max(0, slices.Index(Writers, least))
}

// A Rule is what the operator allows in one repository.
type Rule struct {
	RepositoryID, OwnerID int64
	// Commands holds the enabled commands, each with the weakest permission
	// that may use it.
	Commands map[string]Permission
	// Actors, if not empty, holds the only accounts that may ask.
	Actors  []int64
	DenyAll bool
}

// Denials of authorisation.
const (
	NotListed     Denial = "the repository is not in the configuration"
	WrongPins     Denial = "the repository's ID or owner ID does not match its pin; run `minion check`"
	Archived      Denial = "the repository is archived"
	NoAuthor      Denial = "the author's account is gone"
	OwnText       Denial = "the bot wrote it"
	NotAnActor    Denial = "the author is not among the repository's allowed actors"
	NoPermission  Denial = "the author lacks the permission that the command needs"
	SourceGone    Denial = "the text was deleted, or the bot can no longer see it"
	SourceEdited  Denial = "the text was edited"
	Withdrawn     Denial = "an edit has removed or changed the command"
	AuthorChanged Denial = "the text's author is not the requester"
)

// Screen makes the checks that need no look-up.
func (r Rule) Screen(author Account, botID int64, command string) Denial {
	switch _, enabled := r.Commands[command]; {
	case author.ID <= 0:
		return NoAuthor
	case author.ID == botID:
		return OwnText
	case !enabled:
		return NotEnabled
	case r.DenyAll, len(r.Actors) > 0 && !slices.Contains(r.Actors, author.ID):
		return NotAnActor
	}
	return ""
}

// Covers checks a repository as GitHub shows it now.
func (r Rule) Covers(repository Repository) Denial {
	switch {
	case repository.ID != r.RepositoryID || repository.OwnerID != r.OwnerID:
		return WrongPins
	case repository.Archived:
		return Archived
	}
	return ""
}

// A Text is a source as GitHub shows it now, all from one response.
type Text struct {
	Exists bool
	Edited bool
	Author Account
	Body   string
}

// From checks that the text exists, and is the author's.
func (t Text) From(author Account) Denial {
	switch {
	case !t.Exists:
		return SourceGone
	case t.Author.ID <= 0:
		return NoAuthor
	case t.Author.ID != author.ID:
		return AuthorChanged
	}
	return ""
}

// Upholds reports whether the text still has the command of a request that was accepted from it.
func (t Text) Upholds(command, bot string) bool {
	_, _, denied := Parse(t.Body, bot, []string{command})
	return !t.Edited || denied == ""
}

// A Grant is GitHub's answer to a permission look-up, which goes by login.
type Grant struct {
	AccountID  int64
	Permission Permission
}

// Permits checks that the grant is the author's own, and enough for command.
func (r Rule) Permits(grant Grant, author Account, command string) Denial {
	if grant.AccountID != author.ID || !grant.Permission.AtLeast(r.Commands[command]) {
		return NoPermission
	}
	return ""
}

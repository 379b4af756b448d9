package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/text"
)

// seen is the revision of the edits that the form's page showed.
func (v *visit) seen() int {
	revision, err := strconv.Atoi(v.form("revision"))
	if err != nil {
		return roster.Latest
	}
	return revision
}

// edit saves a change to the overlay, and goes back to the page that asked for it.
func (v *visit) edit(change func(*config.Edits) (string, error)) error {
	return v.editSince(v.seen(), change)
}

func (v *visit) editSince(seen int, change func(*config.Edits) (string, error)) error {
	var what string
	if err := v.Roster.Edit(v.Store, v.session.Name, seen, func(e *config.Edits) (_ string, err error) {
		what, err = change(e)
		return what, err
	}); err != nil {
		return err
	}
	v.Log.Info("the settings were edited", "by", v.session.Name, "what", what)
	effect := "That holds for new jobs."
	if path := v.r.URL.Path; path == "/admin/repositories" || path == "/admin/users" {
		stopped, err := v.StopIneligible(v.session.Name)
		if err != nil {
			return err
		}
		effect = "That holds at once."
		if stopped > 0 {
			effect += fmt.Sprintf(" It stopped %s, with no reply.", text.Count(stopped, "open job"))
		}
	}
	return v.done(v.r.URL.RequestURI(), "You %s. %s", what, effect)
}

func (v *visit) changes() error { return show(v, "changes", "Changes", v.Roster.Overlay().History) }

// A served repository is shown beside the most that an edit can make of it.
type served struct {
	config.Repository
	Widest config.Repository
}

// Offered lists the commands that can be turned on.
func (s served) Offered() []string { return slices.Sorted(maps.Keys(s.Widest.Commands)) }

type repositoriesPage struct {
	Repositories []served
	Unlisted     int
}

func (v *visit) served() (p repositoriesPage) {
	for _, widest := range v.Roster.Unnarrowed().Repositories {
		if now, ok := v.Roster.Repository(widest.RepositoryID); ok && strings.Contains(strings.ToLower(now.Name), strings.ToLower(v.query("q"))) {
			p.Repositories = append(p.Repositories, served{now, widest})
		}
	}
	slices.SortFunc(p.Repositories, func(a, b served) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	p.Unlisted = max(0, len(p.Repositories)-maxListed)
	p.Repositories = p.Repositories[:len(p.Repositories)-p.Unlisted]
	return p
}

func (v *visit) repositories() error { return show(v, "repositories", "Repositories", v.served()) }

func (v *visit) users() error { return show(v, "users", "Users", v.served()) }

// editServed is edit for the repository that the form names.
func (v *visit) editServed(change func(served, *config.RepositoryEdit) (string, error)) error {
	id, _ := strconv.ParseInt(v.form("repository"), 10, 64)
	return v.edit(func(e *config.Edits) (string, error) {
		all := v.Roster.Unnarrowed().Repositories
		now, ok := v.Roster.Repository(id)
		if !ok {
			return "", invalid("That repository is no longer served.")
		}
		edit := e.Repositories[id]
		what, err := change(served{now, all[slices.IndexFunc(all, func(r config.Repository) bool { return r.RepositoryID == id })]}, &edit)
		e.Repositories[id] = edit
		return what, err
	})
}

func (v *visit) editRepository() error {
	switch v.form("do") {
	case "add":
		return v.addRepository(strings.TrimSuffix(strings.Trim(strings.TrimPrefix(v.form("name"), "https://github.com/"), "/"), ".git"))
	case "remove":
		return v.removeRepository()
	case "commands":
		return v.editServed(func(s served, edit *config.RepositoryEdit) (string, error) {
			chosen := append([]string{}, slices.Compact(slices.Sorted(slices.Values(v.r.PostForm["command"])))...)
			if slices.ContainsFunc(chosen, func(name string) bool { return s.Widest.Commands[name] == "" }) {
				return "", invalid("The configuration file does not allow that command in %s; add it there.", s.Name)
			}
			if edit.Commands = chosen; len(chosen) == len(s.Widest.Commands) {
				edit.Commands = nil
			}
			return fmt.Sprintf("set the commands of %s to %s", s.Name, cmp.Or(strings.Join(chosen, ", "), "none")), nil
		})
	}
	return errNoSuchEdit
}

func (v *visit) addRepository(name string) error {
	repo, err := v.Hub.Repo(v.ctx, name)
	switch {
	case forge.IsGone(err):
		return invalid("%s cannot see %s. Check the name, invite the bot with write access, and accept the invitation.", v.Bot.Login, name)
	case err != nil:
		return invalid("The look-up failed: %v.", err)
	case repo.Archived:
		return invalid("%s is archived.", repo.Name)
	case !repo.Writable:
		return invalid("%s needs write access to %s, to look permissions up.", v.Bot.Login, repo.Name)
	}
	return v.edit(func(e *config.Edits) (string, error) {
		if slices.ContainsFunc(v.Roster.All(), func(r config.Repository) bool {
			return r.RepositoryID == repo.ID || strings.EqualFold(r.Name, repo.Name)
		}) {
			return "", invalid("A repository with the name or ID of %s is served already.", repo.Name)
		}
		e.Repositories[repo.ID] = config.RepositoryEdit{Added: &config.Pin{Name: repo.Name, OwnerID: repo.OwnerID}, Actors: []request.Account{}}
		return fmt.Sprintf("added %s (ID %d, owner %d), which admits nobody yet", repo.Name, repo.ID, repo.OwnerID), nil
	})
}

func (v *visit) removeRepository() error {
	id, _ := strconv.ParseInt(v.form("repository"), 10, 64)
	r, ok := v.Roster.Repository(id)
	if !ok || r.Origin == config.FromFile {
		return invalid("Only a repository that was invited or added here can be removed here.")
	}
	if err := v.Roster.Unregister(v.Store, id); err != nil { // first, so that it is never served without its edits
		return err
	}
	return v.editSince(roster.Latest, func(e *config.Edits) (string, error) {
		delete(e.Repositories, id)
		return "removed " + r.Name, nil
	})
}

// lookUp pins the login that the form names.
func (v *visit) lookUp() (request.Account, error) {
	login := strings.TrimPrefix(v.form("login"), "@")
	if login == "" {
		return request.Account{}, invalid("Give a login.")
	}
	account, err := v.Hub.Account(v.ctx, login)
	if forge.IsGone(err) || (err == nil && account.ID <= 0) {
		return account, invalid("GitHub has no account %s.", text.Line(login, 100))
	} else if err != nil {
		return account, invalid("The look-up failed: %v.", err)
	}
	return account, nil
}

func (v *visit) editUsers() (err error) {
	var account request.Account
	if account.ID, _ = strconv.ParseInt(v.form("id"), 10, 64); v.form("do") == "add" {
		if account, err = v.lookUp(); err != nil {
			return err
		}
	}
	return v.editServed(func(s served, edit *config.RepositoryEdit) (string, error) {
		at := slices.IndexFunc(s.Accounts, func(a request.Account) bool { return a.ID == account.ID })
		others := slices.DeleteFunc(append([]request.Account{}, s.Accounts...), func(a request.Account) bool { return a.ID == account.ID })
		switch do := v.form("do"); {
		case do == "add" && (s.Widest.DenyAll || (len(s.Widest.Actors) > 0 && !slices.Contains(s.Widest.Actors, account.ID))):
			return "", invalid("The configuration file does not admit %s to %s; change it there.", account.Login, s.Name)
		case do == "add":
			edit.Actors = slices.Concat(others, []request.Account{account})
			return fmt.Sprintf("admitted %s (ID %d) to %s, which admits only those listed", account.Login, account.ID, s.Name), nil
		case do == "remove" && at >= 0:
			edit.Actors = others
			return fmt.Sprintf("took %s (ID %d) off %s", s.Accounts[at].Login, account.ID, s.Name), nil
		case do == "remove":
			return "", invalid("That account is no longer listed for %s.", s.Name)
		case do == "nobody":
			edit.Actors = []request.Account{}
			return "closed " + s.Name + " to everyone", nil
		case do == "all":
			edit.Actors = nil
			return "opened " + s.Name + " to every writer whom the configuration file admits", nil
		}
		return "", errNoSuchEdit
	})
}

package roster

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/store"
)

// The JSON names in this file are part of the store's format.

// An Overlay is all that was added to the configuration at run time.
type Overlay struct {
	Invited []Invited `json:"invited"` // served or not, by ID
	Edited
}

// Invited is a repository that an invitation has registered.
type Invited struct {
	ID      int64     `json:"id"`
	OwnerID int64     `json:"owner_id"`
	Name    string    `json:"name"`
	At      time.Time `json:"at"`
}

// Edited is one record, so that no edit is saved without its author.
type Edited struct {
	Edits config.Edits `json:"edits"`
	// History has the latest changes, newest first.
	History []Change `json:"history"`
}

const editsName = "current"

func invitations(s *store.Store) store.Table[Invited] { return store.Overlay[Invited](s, "repository") }

func edits(s *store.Store) store.Table[Edited] { return store.Overlay[Edited](s, "edits") }

// Modules holds the policies that were uploaded, by their digests.
func Modules(s *store.Store) store.Table[[]byte] { return store.Overlay[[]byte](s, "module") }

// Read returns a store's overlay.
func Read(s *store.Store) (o Overlay, err error) {
	invited, invitedErr := invitations(s).All()
	o.Invited = slices.SortedFunc(maps.Values(invited), func(a, b Invited) int { return cmp.Compare(a.ID, b.ID) })
	o.Edited, _, err = edits(s).Get(editsName)
	return o, errors.Join(invitedErr, err)
}

func (o Overlay) invitedTo(c *config.Config) *config.Config {
	pins := map[int64]config.Pin{}
	for _, i := range o.Invited {
		if slices.ContainsFunc(c.InvitationOwners, func(owner request.Account) bool { return owner.ID == i.OwnerID }) {
			pins[i.ID] = config.Pin{Name: i.Name, OwnerID: i.OwnerID}
		}
	}
	return c.Adding(pins, config.FromInvitation)
}

func edit(s *store.Store, by string, seen int, change func(*config.Edits) (string, error)) error {
	saved := Edited{Edits: config.Edits{
		Repositories: map[int64]config.RepositoryEdit{}, Requesters: map[int64]config.RequesterEdit{}, Instructions: map[string]string{}, Skills: map[string][]string{},
	}}
	stored, found, err := store.Overlay[json.RawMessage](s, "edits").Get(editsName)
	if found && err == nil {
		err = json.Unmarshal(stored, &saved)
	}
	if err != nil {
		return err
	}
	old, before := flatten(saved.Edits), saved.Edits.Policies
	saved.Edits.Policies = slices.Clone(before)
	what, err := change(&saved.Edits)
	if err != nil {
		return err
	}
	values := differences(old, flatten(saved.Edits))
	if err := saved.check(seen, values); err != nil {
		return err
	}
	saved.record(by, what, values)
	if err := edits(s).Put(editsName, saved); err != nil {
		return err
	}
	unused := map[string]*[]byte{}
	for _, p := range before {
		if !slices.ContainsFunc(saved.Edits.Policies, func(kept config.PolicyEdit) bool { return kept.Digest == p.Digest }) {
			unused[p.Digest] = nil
		}
	}
	return Modules(s).Write(unused)
}

// YieldToFile forgets that the dashboard added the repositories which the file
// now lists. Otherwise they would be served again once the file drops them.
func YieldToFile(s *store.Store, c *config.Config) error {
	o, err := Read(s)
	for _, r := range c.Repositories {
		if o.Edits.Repositories[r.RepositoryID].Added != nil && err == nil {
			err = edit(s, "the configuration file", Latest, func(e *config.Edits) (string, error) {
				narrowing := e.Repositories[r.RepositoryID]
				narrowing.Added = nil
				e.Repositories[r.RepositoryID] = narrowing
				return "took over " + r.Name, nil
			})
		}
	}
	return err
}

// Reset takes back every edit, in a store that no service has open.
func Reset(s *store.Store) error {
	return edit(s, "the command line", Latest, func(e *config.Edits) (string, error) {
		*e = config.Edits{}
		return "took back every edit", nil
	})
}

// CarryOver gives a restored store the overlay of the one that it replaces. An
// invitation works only once, and whoever was shut out since must stay so.
func CarryOver(replaced, restored *store.Store) error {
	invited, err := invitations(replaced).All()
	modules, modulesErr := Modules(replaced).All()
	edited, found, editsErr := edits(replaced).Get(editsName)
	if found && editsErr == nil && modulesErr == nil {
		editsErr = errors.Join(Modules(restored).Supplement(modules), edits(restored).Put(editsName, edited))
	}
	return errors.Join(err, modulesErr, editsErr, invitations(restored).Supplement(invited), NewPeople(restored).replaceWith(NewPeople(replaced)))
}

package config

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks"
)

// An Origin says what made a repository served.
type Origin string

// The origins.
const (
	FromFile       Origin = "file"
	FromInvitation Origin = "invitation"
	FromDashboard  Origin = "dashboard"
)

// Edits are what administrators have changed on the dashboard. The file wins:
// they can add to it and narrow it, and no more. Their JSON is part of the store's format.
type Edits struct {
	Repositories map[int64]RepositoryEdit `json:"repositories,omitempty"`
	Requesters   map[int64]RequesterEdit  `json:"requesters,omitempty"`
	CleanReviews *int                     `json:"clean_reviews,omitempty"`
	// Instructions replace the built-in skill of each name; see also [ForEveryJob].
	Instructions map[string]string `json:"instructions,omitempty"`
	// Skills are added to each command, and for "" to every job.
	Skills   map[string][]string `json:"skills,omitempty"`
	Policies []PolicyEdit        `json:"policies,omitempty"`
}

// A RepositoryEdit narrows a repository, and may be what adds it.
type RepositoryEdit struct {
	Added *Pin `json:"added,omitempty"`
	// Commands, unless it is nil, are the only ones that stay.
	Commands []string `json:"commands"`
	// Actors, unless it is nil, are the only ones who may ask.
	Actors       []request.Account `json:"actors"`
	CleanReviews *int              `json:"clean_reviews,omitempty"`
}

// A Pin is a repository as it was looked up.
type Pin struct {
	Name    string `json:"name"`
	OwnerID int64  `json:"owner_id"`
}

// A RequesterEdit is one account's terms.
type RequesterEdit struct {
	Login        string `json:"login"`
	CleanReviews *int   `json:"clean_reviews"`
}

// A PolicyEdit is a policy whose module was uploaded.
type PolicyEdit struct {
	Name     string          `json:"name"`
	Digest   string          `json:"digest"`
	Settings json.RawMessage `json:"settings,omitempty"`
}

// Adding returns the configuration with further repositories, for any writer: each
// with every command, or if it was invited, with invitation_actions. One whose name or ID it has already is left out.
func (c *Config) Adding(pins map[int64]Pin, origin Origin) *Config {
	with, names, ids := *c, map[string]bool{}, map[int64]bool{}
	with.Repositories = slices.Clone(c.Repositories)
	for _, r := range c.Repositories {
		names[strings.ToLower(r.Name)], ids[r.RepositoryID] = true, true
	}
	commands := map[string]request.Permission{}
	for name, command := range c.Commands {
		commands[name] = command.MinPermission
	}
	if origin == FromInvitation {
		commands = c.InvitationActions
	}
	for _, id := range slices.Sorted(maps.Keys(pins)) {
		if pin := pins[id]; !ids[id] && !names[strings.ToLower(pin.Name)] {
			with.Repositories = append(with.Repositories, Repository{
				Name: pin.Name, Origin: origin, CleanReviews: -1, Rule: request.Rule{RepositoryID: id, OwnerID: pin.OwnerID, Commands: commands},
			})
		}
	}
	return &with
}

// Added lists the repositories that the edits add.
func (e Edits) Added() map[int64]Pin {
	pins := map[int64]Pin{}
	for id, edit := range e.Repositories {
		if edit.Added != nil {
			pins[id] = *edit.Added
		}
	}
	return pins
}

// With returns the configuration that is in force after edits.
func (c *Config) With(e Edits) *Config {
	with := c.Adding(e.Added(), FromDashboard)
	with.edits = e
	for i, r := range with.Repositories {
		with.Repositories[i] = r.narrowed(e.Repositories[r.RepositoryID])
	}
	with.AlwaysOnSkills, with.Commands = slices.Concat(c.AlwaysOnSkills, e.Skills[""]), map[string]Command{}
	for name, command := range c.Commands {
		command.Skills = slices.Concat(command.Skills, e.Skills[name])
		with.Commands[name] = command
	}
	with.Policies = slices.Concat(c.Policies, Uploads(e.Policies))
	return with
}

// Uploads gives uploaded policies the default limits.
func Uploads(edits []PolicyEdit) (all []Policy) {
	for _, p := range edits {
		all = append(all, Policy{
			Name: p.Name, SHA256: p.Digest, Settings: p.Settings, Uploaded: true, Fuel: policyhooks.DefaultFuel, MemoryMiB: policyhooks.DefaultMemoryMiB,
		})
	}
	return all
}

func (r Repository) narrowed(e RepositoryEdit) Repository {
	if e.Commands != nil {
		r.Commands = maps.Clone(r.Commands)
		maps.DeleteFunc(r.Commands, func(name string, _ request.Permission) bool { return !slices.Contains(e.Commands, name) })
	}
	if e.Actors != nil {
		r.setActors(slices.DeleteFunc(slices.Clone(e.Actors), func(a request.Account) bool { return len(r.Actors) > 0 && !slices.Contains(r.Actors, a.ID) }))
		r.DenyAll = r.DenyAll || len(r.Actors) == 0
	}
	return r
}

// edits lists those that change no key of the file.
func (s sheet) edits() {
	e := s.Config.edits
	if e.CleanReviews != nil {
		put(s, "clean_reviews", *e.CleanReviews)
	}
	for _, r := range s.Repositories {
		if n := e.Repositories[r.RepositoryID].CleanReviews; n != nil {
			put(s, "repositories."+r.Name+".clean_reviews", *n)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(e.Requesters)) {
		put(s, "requesters."+e.Requesters[id].Login+".clean_reviews", e.Requesters[id].CleanReviews)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Instructions)) {
		put(s, "instructions."+name, text.Clip(e.Instructions[name], 60))
	}
}

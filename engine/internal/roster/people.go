package roster

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/store"
)

// A Person is someone who has signed in, with at most one identity at each provider.
// Only those who link two, or choose a model, are stored. The JSON is part of the store's format.
type Person struct {
	GitHub  request.Account `json:"github,omitzero"`
	GitLab  Subject         `json:"gitlab,omitzero"`
	Choices Choices         `json:"choices,omitzero"`
}

// A Subject is an identity of OpenID Connect. Its label proves nothing.
type Subject struct {
	Issuer string `json:"issuer"`
	ID     string `json:"id"`
	Label  string `json:"label"`
}

// Choices are a person's models. One that is zero, or is no longer offered, means the default.
type Choices struct {
	Main   job.Model `json:"main,omitzero"`
	Critic job.Model `json:"critic,omitzero"`
}

// Keys name the person's identities. The record is stored under each.
func (p Person) Keys() (keys []string) {
	if p.GitHub.ID != 0 {
		keys = append(keys, fmt.Sprint("github/", p.GitHub.ID))
	}
	if p.GitLab.ID != "" {
		keys = append(keys, "gitlab/"+url.PathEscape(p.GitLab.Issuer)+"/"+p.GitLab.ID)
	}
	return keys
}

// ErrLinked means that a link would give a person two identities at one provider.
var ErrLinked = errors.New("one of the two is linked to another account already; sign in with it, and unlink it first")

// People are those of one store. It is safe for concurrent use.
type People struct {
	table   store.Table[Person]
	writing sync.Mutex
}

// NewPeople reads nothing yet.
func NewPeople(s *store.Store) *People { return &People{table: store.Overlay[Person](s, "person")} }

// Find returns the person who has one identity, under the name that it has now.
func (ps *People) Find(identity Person) (Person, error) {
	p, _, err := ps.table.Get(identity.Keys()[0])
	p.GitHub, p.GitLab = cmp.Or(identity.GitHub, p.GitHub), cmp.Or(identity.GitLab, p.GitLab)
	return p, err
}

// Change saves the person who has an identity, as change leaves them. An
// identity that they lose stands alone again.
func (ps *People) Change(identity Person, change func(*Person) error) error {
	ps.writing.Lock()
	defer ps.writing.Unlock()
	p, err := ps.Find(identity)
	records := map[string]*Person{}
	for _, key := range p.Keys() {
		records[key] = nil
	}
	if err == nil {
		err = change(&p)
	}
	if err != nil {
		return err
	}
	for _, key := range p.Keys() {
		if len(p.Keys()) > 1 || p.Choices != (Choices{}) {
			records[key] = &p
		}
	}
	return ps.table.Write(records)
}

// Link joins another identity to a person's. The choices are those of the GitHub account, which has the jobs.
func (ps *People) Link(identity, another Person) error {
	return ps.Change(identity, func(p *Person) error {
		other, err := ps.Find(another)
		if err != nil || slices.Equal(p.Keys(), other.Keys()) {
			return err
		} else if len(p.Keys())+len(other.Keys()) > 2 || (p.GitHub.ID == 0) == (other.GitHub.ID == 0) {
			return ErrLinked
		}
		if p.GitHub.ID == 0 {
			p.GitHub, p.Choices = other.GitHub, other.Choices
		} else {
			p.GitLab = other.GitLab
		}
		return nil
	})
}

// Unlink parts a person's two identities. The choices stay with GitHub's, which is the one that has jobs.
func (ps *People) Unlink(identity Person) error {
	return ps.Change(identity, func(p *Person) error {
		if p.GitHub.ID != 0 {
			p.GitLab = Subject{}
		}
		return nil
	})
}

// replaceWith drops every link and choice that a newer store lacks.
func (ps *People) replaceWith(newer *People) error {
	old, oldErr := ps.table.All()
	current, err := newer.table.All()
	if err := errors.Join(oldErr, err); err != nil {
		return err
	}
	records := map[string]*Person{}
	for key := range old {
		records[key] = nil
	}
	for key, p := range current {
		records[key] = &p
	}
	return ps.table.Write(records)
}

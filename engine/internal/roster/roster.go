// Package roster says which repositories are served: those of the
// configuration, and those that invitations have added in the store's overlay.
// The file wins, and an added one is served only while its owner is pinned.
package roster

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/store"
)

// Invited is a repository in the overlay. Its JSON is part of the store's format.
type Invited struct {
	ID      int64     `json:"id"`
	OwnerID int64     `json:"owner_id"`
	Name    string    `json:"name"`
	At      time.Time `json:"at"`
}

func table(s *store.Store) store.Table[Invited] { return store.Overlay[Invited](s, "repository") }

// Overlay returns all that invitations have added, served or not, by ID.
func Overlay(s *store.Store) ([]Invited, error) {
	stored, err := table(s).All()
	return slices.SortedFunc(maps.Values(stored), func(a, b Invited) int { return cmp.Compare(a.ID, b.ID) }), err
}

// Serves reports whether the overlay's entry counts under a configuration.
func (i Invited) Serves(c *config.Config) bool {
	return slices.ContainsFunc(c.InvitationOwners, func(owner request.Account) bool { return owner.ID == i.OwnerID }) &&
		!slices.ContainsFunc(c.Repositories, func(r config.Repository) bool { return r.RepositoryID == i.ID || strings.EqualFold(r.Name, i.Name) })
}

// A Roster is safe for concurrent use.
type Roster struct {
	config *config.Config

	mu     sync.Mutex
	served map[int64]config.Repository
}

// New lays an overlay under a configuration.
func New(c *config.Config, overlay []Invited) *Roster {
	r := &Roster{config: c, served: map[int64]config.Repository{}}
	for _, listed := range c.Repositories {
		r.served[listed.RepositoryID] = listed
	}
	for _, invited := range overlay {
		r.add(invited)
	}
	return r
}

func (r *Roster) add(i Invited) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i.Serves(r.config) {
		r.served[i.ID] = r.config.Invited(i.Name, i.ID, i.OwnerID)
	}
}

// Register adds a repository, durably.
func (r *Roster) Register(s *store.Store, i Invited) error {
	err := table(s).Put(strconv.FormatInt(i.ID, 10), i)
	if err == nil {
		r.add(i)
	}
	return err
}

// Repository finds a served repository by its ID.
func (r *Roster) Repository(id int64) (config.Repository, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	served, ok := r.served[id]
	return served, ok
}

// All returns the served repositories, by ID.
func (r *Roster) All() []config.Repository {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.served), func(a, b config.Repository) int { return cmp.Compare(a.RepositoryID, b.RepositoryID) })
}

// CarryOver gives a restored store what invitations have added since its backup. An invitation works only once.
func CarryOver(replaced, restored *store.Store) error {
	overlay, err := table(replaced).All()
	return errors.Join(err, table(restored).Supplement(overlay))
}

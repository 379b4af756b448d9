// Package roster keeps the configuration that is in force: the file's, under
// the store's overlay of invitations and of edits on the dashboard. The file
// wins, and an invited repository is served only while its owner is pinned.
package roster

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/internal/store"
)

// A Roster is safe for concurrent use.
type Roster struct {
	file    *config.Config
	writing sync.Mutex
	now     atomic.Pointer[state]
	changed chan struct{}
}

// A state is never changed.
type state struct {
	Overlay
	config *config.Config
	byID   map[int64]*config.Repository
}

// New lays an overlay over a configuration.
func New(file *config.Config, o Overlay) *Roster {
	r := &Roster{file: file, changed: make(chan struct{}, 1)}
	r.set(o)
	return r
}

func (r *Roster) set(o Overlay) {
	s := &state{o, o.invitedTo(r.file).With(o.Edits), map[int64]*config.Repository{}}
	for i, served := range s.config.Repositories {
		s.byID[served.RepositoryID] = &s.config.Repositories[i]
	}
	r.now.Store(s)
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Changed tells its one reader that there has been a change.
func (r *Roster) Changed() <-chan struct{} { return r.changed }

// Config is the configuration for new jobs.
func (r *Roster) Config() *config.Config { return r.now.Load().config }

// Overlay must not be changed by the caller.
func (r *Roster) Overlay() Overlay { return r.now.Load().Overlay }

// Unnarrowed is the configuration with every repository, and with no other edit.
func (r *Roster) Unnarrowed() *config.Config {
	o := r.Overlay()
	return o.invitedTo(r.file).Adding(o.Edits.Added(), config.FromDashboard)
}

// Repository finds a served repository by its ID.
func (r *Roster) Repository(id int64) (config.Repository, bool) {
	if served := r.now.Load().byID[id]; served != nil {
		return *served, true
	}
	return config.Repository{}, false
}

// All returns the served repositories, by ID.
func (r *Roster) All() []config.Repository {
	return slices.SortedFunc(slices.Values(r.Config().Repositories), func(a, b config.Repository) int { return cmp.Compare(a.RepositoryID, b.RepositoryID) })
}

// Settings lists the values in force, each with its source.
func (r *Roster) Settings() []config.Setting {
	invited := config.Layered(r.file.Settings(), r.Overlay().invitedTo(r.file).Settings(), string(config.FromInvitation))
	return config.Layered(invited, r.Config().Settings(), string(config.FromDashboard))
}

// update makes a change in the store, and puts what is then there in force.
func (r *Roster) update(s *store.Store, write func() error) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	if err := write(); err != nil {
		return err
	}
	o, err := Read(s)
	if err == nil {
		r.set(o)
	}
	return err
}

// Register adds an invited repository, durably.
func (r *Roster) Register(s *store.Store, i Invited) error {
	return r.update(s, func() error { return invitations(s).Put(strconv.FormatInt(i.ID, 10), i) })
}

// Unregister forgets an invited repository, if there is one with the ID.
func (r *Roster) Unregister(s *store.Store, id int64) error {
	return r.update(s, func() error { return invitations(s).Write(map[string]*Invited{strconv.FormatInt(id, 10): nil}) })
}

// Edit has change alter the edits and say what it did, and saves both, durably.
// If it fails, nothing is changed. None of the edits' maps is nil. seen is the
// revision that the author looked at; see [ConflictError].
func (r *Roster) Edit(s *store.Store, by string, seen int, change func(*config.Edits) (string, error)) error {
	return r.update(s, func() error { return edit(s, by, seen, change) })
}

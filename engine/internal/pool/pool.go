// Package pool is the orchestrator's view of its executors: this host, the
// workers that have connected, and those that a fleet can start. It gives each
// job a place, and serves the worker protocol. Nothing that a worker says is trusted.
package pool

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/wire"
)

// A Pool is safe for concurrent use.
type Pool struct {
	config *config.Config
	log    *slog.Logger

	setting    sync.Mutex // guards the next three, and comes before mu
	digests    map[string][sha256.Size]byte
	tokensRead time.Time
	profiles   []config.Profile

	mu        sync.Mutex
	local     executor.Executor // nil if no job runs here
	localUsed int
	fleet     *fleet // nil for none
	members   []*member
	places    map[job.ID]*place
	changed   chan struct{}
	terms     wire.Terms
}

// A member is a profile with its token: a configured worker, or one of the fleet's.
type member struct {
	config.Profile
	digest   [sha256.Size]byte // of its token; zero while it has none
	sessions []*session
	reading  atomic.Int32 // see [readBrief]
	// launch is set for one of the fleet's, whose token opens a single session.
	launch *launch
}

// maxSessions leaves room for those that a broken link has left behind.
func (m *member) maxSessions() int { return 2*m.Capacity + 2 }

// A place is where one job is to run: here if neither of its fields is set.
type place struct {
	session *session
	launch  *launch
}

// New returns a pool that has no executor yet.
func New(c *config.Config, log *slog.Logger) *Pool {
	return &Pool{config: c, log: log, places: map[job.ID]*place{}, changed: make(chan struct{})}
}

// UseLocal has jobs run on this host. Call it before any is placed.
func (p *Pool) UseLocal(local executor.Executor) { p.local = local }

// Changed returns a channel that is closed when a worker can next take more.
func (p *Pool) Changed() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.changed
}

func (p *Pool) notifyLocked() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// Vacancies returns a test of whether a job could be placed now, or nil if none could.
func (p *Pool) Vacancies() func(*job.Job) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hasLocalRoomLocked() {
		return func(*job.Job) bool { return true }
	}
	var free []config.Profile
	for _, m := range p.members {
		if m.vacant() != nil {
			free = append(free, m.Profile)
		}
	}
	if p.fleet.hasRoom() {
		free = append(free, p.fleet.Profile)
	}
	if free == nil {
		return nil
	}
	return func(j *job.Job) bool {
		return slices.ContainsFunc(free, func(profile config.Profile) bool { return profile.Allows(&j.Request) })
	}
}

func (p *Pool) hasLocalRoomLocked() bool {
	return p.local != nil && p.localUsed < p.config.MaxConcurrentJobs
}

// vacant returns a session that can take a job. The profile's capacity is for all of them together.
func (m *member) vacant() (found *session) {
	used := 0
	for _, s := range m.sessions {
		if used += s.reserved; s.takesMore() {
			found = s
		}
	}
	if used >= m.Capacity || m.launch != nil {
		return nil
	}
	return found
}

// Reserve keeps a place for a job until Release, if there is one: here, or else
// with the worker that is least busy, or else with a new one of the fleet.
func (p *Pool) Reserve(j *job.Job) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	repository := j.Request.Repository.ID
	var best *session
	for _, m := range p.members {
		if s := m.vacant(); s != nil && m.Allows(&j.Request) && (best == nil || s.cost(repository) < best.cost(repository)) {
			best = s
		}
	}
	switch {
	case p.hasLocalRoomLocked():
		p.localUsed++
		p.places[j.ID] = &place{}
	case best != nil:
		best.reserved++
		p.places[j.ID] = &place{session: best}
	case p.fleet.hasRoom() && p.fleet.Allows(&j.Request):
		p.fleet.used++
		p.places[j.ID] = &place{launch: &launch{connected: make(chan *session, 1), over: make(chan struct{})}}
	default:
		return false
	}
	return true
}

// Take returns the executor that is reserved for a job, and a worker's name. It waits
// for one that must be launched, and then says so. Nothing has been sent to it yet.
func (p *Pool) Take(ctx context.Context, j job.Job) (_ executor.Executor, name string, launched bool, err error) {
	p.mu.Lock()
	reserved := *p.places[j.ID]
	p.mu.Unlock()
	s := reserved.session
	if reserved.launch != nil {
		if s, err = p.start(ctx, j, reserved.launch); err != nil {
			return nil, "", false, job.Retry(job.Outage, err)
		}
	} else if s == nil {
		return p.local, "", false, nil
	}
	return remote{p, s, j}, s.name, reserved.launch != nil, nil
}

// Release gives up a job's place.
func (p *Pool) Release(id job.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch reserved := p.places[id]; {
	case reserved.session != nil:
		reserved.session.reserved--
		p.retireIfSpentLocked(reserved.session)
	case reserved.launch != nil:
		p.fleet.used--
		close(reserved.launch.over)
		p.removeLocked(func(m *member) bool { return m.launch == reserved.launch }, "its job is over")
	default:
		p.localUsed--
	}
	delete(p.places, id)
}

func (p *Pool) removeLocked(which func(*member) bool, why string) {
	p.members = slices.DeleteFunc(p.members, func(m *member) bool {
		gone := which(m)
		for gone && len(m.sessions) > 0 {
			p.dropLocked(m.sessions[0], why)
		}
		return gone
	})
}

// A Status is one worker as operators see it. Its JSON is public.
type Status struct {
	Name string `json:"name"`
	// State is idle, busy, draining, quarantined, offline, or no_token.
	State       string    `json:"state"`
	Jobs        []string  `json:"jobs"`
	Address     string    `json:"address,omitempty"`
	ConnectedAt time.Time `json:"connected_at,omitzero"`
}

// Workers lists each session, and each worker that has none.
func (p *Pool) Workers() []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := []Status{}
	for _, m := range p.members {
		if m.digest == [sha256.Size]byte{} {
			all = append(all, Status{Name: m.Name, State: "no_token", Jobs: []string{}})
		} else if len(m.sessions) == 0 {
			all = append(all, Status{Name: m.Name, State: "offline", Jobs: []string{}})
		}
		for _, s := range m.sessions {
			all = append(all, s.status())
		}
	}
	return all
}

package pool

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/wire"
)

// A session is one run of a worker, from its preflight until contact is lost.
// The pool's lock guards it.
type session struct {
	member      *member
	name        string
	secret      [sha256.Size]byte
	address     string
	connectedAt time.Time
	wire.Hello

	reserved     int
	assignments  map[string]*assignment
	repositories map[int64]bool // that it has been sent
	// present says that its last poll did not break off.
	present, draining, quarantined bool
	// worked says that it has had a job, and failing that it could not open the last one.
	worked, failing bool

	polls   int
	expiry  *time.Timer
	changed chan struct{} // closed when its orders change
	ctx     context.Context
	end     context.CancelCauseFunc
}

// isSpent reports whether it is to get no further job.
func (s *session) isSpent() bool {
	return s.quarantined || s.draining || (s.Once && s.worked)
}

func (s *session) takesMore() bool {
	most := cmp.Or(s.Capacity, s.member.Capacity)
	if s.Once {
		most = 1
	}
	return s.present && !s.isSpent() && s.reserved < most
}

// cost ranks the sessions that could take a job. Of equally busy ones, one that has the repository need not fetch it.
func (s *session) cost(repository int64) int {
	cost := 2 * s.reserved
	if !s.repositories[repository] {
		cost++
	}
	if s.failing {
		cost += 1 << 20
	}
	return cost
}

func (s *session) wakeLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *session) status() Status {
	status := Status{Name: s.name, State: "idle", Jobs: []string{}, Address: s.address, ConnectedAt: s.connectedAt}
	for _, a := range s.assignments {
		status.Jobs, status.State = append(status.Jobs, a.job.ID.String()), "busy"
	}
	slices.Sort(status.Jobs)
	if s.quarantined {
		status.State = "quarantined"
	} else if s.draining {
		status.State = "draining"
	}
	return status
}

func (p *Pool) openLocked(m *member, secret [sha256.Size]byte, hello wire.Hello, address string) *session {
	s := &session{
		member: m, name: m.Name, secret: secret, address: address, connectedAt: time.Now().UTC(), Hello: hello,
		assignments: map[string]*assignment{}, repositories: map[int64]bool{}, changed: make(chan struct{}),
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.expiry = time.AfterFunc(p.config.Remote.Lease, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.dropLocked(s, fmt.Sprintf("it was not heard from for %s", p.config.Remote.Lease))
	})
	m.sessions = append(m.sessions, s)
	p.log.Info("a worker has connected", "worker", s.name, "address", address)
	return s
}

// dropLocked ends a session for good. The worker must pass its preflight again to have another.
func (p *Pool) dropLocked(s *session, why string) {
	if s.ctx.Err() != nil {
		return
	}
	s.expiry.Stop()
	s.member.sessions = slices.DeleteFunc(s.member.sessions, func(other *session) bool { return other == s })
	s.end(fmt.Errorf("%w: %s: %s", executor.ErrLost, s.name, why))
	p.log.Info("a worker has gone", "worker", s.name, "why", why)
	p.notifyLocked() // another session of its profile may now have room
}

// retireIfSpentLocked ends a session that is to get no further job, once it has none.
func (p *Pool) retireIfSpentLocked(s *session) {
	switch {
	case s.reserved > 0 || !s.isSpent() || s.member.launch != nil:
	case s.draining:
		p.dropLocked(s, "it has drained")
	case s.quarantined:
		p.dropLocked(s, "it is quarantined until it passes its preflight again")
	default:
		p.dropLocked(s, "it has done its one job")
	}
}

// orders returns what a worker is to be doing, and whether that differs from what it says it is.
func (s *session) orders(poll wire.Poll) (_ wire.Orders, news bool) {
	orders := wire.Orders{Assignments: map[string]wire.Order{}}
	for id, a := range s.assignments {
		order, known := wire.Order{Place: a.place}, poll.Assignments[id]
		if a.step != nil && known.Seq != a.place.Seq {
			order.Step = &a.step.Step
		}
		orders.Assignments[id], news = order, news || known != a.place
	}
	return orders, news || len(poll.Assignments) != len(s.assignments)
}

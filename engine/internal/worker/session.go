package worker

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/wire"
)

// A session is used by one goroutine. Each of its assignments has another.
type session struct {
	*Worker
	link     *link
	terms    wire.Terms
	executor executor.Executor

	// heard is when the last poll that was answered was sent. The orchestrator's
	// lease cannot have begun before that.
	heard       time.Time
	troubled    bool // the last poll failed
	assignments map[string]*assignment
	running     sync.WaitGroup
	// worked says that it got a job, and interrupted that it ended during a step.
	worked, interrupted bool
}

var errLeaseOver = errors.New("the orchestrator has not answered for most of the lease")

// run polls until the session is over. By then none of its sandboxes is left.
func (s *session) run(ctx, idle context.Context) error {
	defer s.link.transport.CloseIdleConnections()
	alive, end := context.WithCancelCause(ctx)
	// The sandboxes must be gone before the orchestrator gives their jobs up.
	left := func() time.Duration { return time.Until(s.heard.Add(s.terms.Lease() * 9 / 10)) }
	fence := time.AfterFunc(left(), func() { end(errLeaseOver) })
	defer fence.Stop()
	var err error
	for err == nil {
		err = insist(alive, min(time.Second, s.terms.Lease()/20), func() error {
			leaving := idle.Err() != nil && len(s.assignments) == 0
			err := s.poll(alive, idle)
			if s.troubled = err != nil; s.troubled && leaving {
				end(err) // it has nothing to wait for
			}
			return err
		})
		fence.Reset(left())
	}
	for _, a := range s.assignments {
		s.interrupted = s.interrupted || a.busy.Load()
	}
	end(err)
	s.running.Wait()
	if ctx.Err() != nil {
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = s.link.exchange(brief, http.MethodDelete, wire.SessionRoute, nil, nil, discard) // otherwise the lease runs out
	}
	return err
}

func (s *session) poll(alive, idle context.Context) error {
	poll := wire.Poll{Assignments: map[string]wire.Place{}, Draining: idle.Err() != nil, AtOnce: s.troubled}
	for id, a := range s.assignments {
		poll.Assignments[id] = a.place
	}
	// It is answered within a quarter of the lease, but large orders may take longer to arrive.
	ctx, cancel := context.WithCancel(alive)
	defer cancel()
	unanswered := time.AfterFunc(s.terms.Lease()*3/8, cancel)
	defer unanswered.Stop()
	if !poll.Draining {
		defer context.AfterFunc(idle, cancel)()
	}
	var orders wire.Orders
	sent := time.Now()
	if err := send(ctx, s.link, http.MethodPost, wire.PollRoute, poll, func(answer io.Reader) error {
		unanswered.Stop()
		return into(&orders)(answer)
	}); err != nil {
		return err
	}
	s.heard = sent
	s.obey(alive, orders)
	return nil
}

func (s *session) obey(ctx context.Context, orders wire.Orders) {
	for id, a := range s.assignments {
		if _, kept := orders.Assignments[id]; !kept {
			a.end()
			delete(s.assignments, id)
		}
	}
	for id, order := range orders.Assignments {
		a := s.assignments[id]
		if a == nil {
			a = s.assign(ctx, id)
			s.assignments[id], s.worked = a, true
		}
		a.obey(order)
	}
}

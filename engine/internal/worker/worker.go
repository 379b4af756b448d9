// Package worker runs the steps that an orchestrator sends, on an executor of
// this host. It decides nothing, and holds no secret but its own token.
package worker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/wire"
)

const (
	// oncePatience is how long a single-use worker tries to reach its orchestrator.
	oncePatience = 10 * time.Minute
	longestPause = 5 * time.Second
	upkeepPeriod = time.Hour
)

// ErrRefused is matched by errors that trying again cannot mend.
var ErrRefused = errors.New("the worker cannot work")

// A Worker is run once.
type Worker struct {
	Config *config.Worker
	Token  string
	Log    *slog.Logger
	// Once has it take one job.
	Once bool
	// Preflight proves that this host can meet the terms, and returns its executor.
	Preflight func(context.Context, wire.Terms) (executor.Executor, error)
	Mirrors   *source.Mirrors
}

// Run takes jobs until drain is closed and they are over, or ctx is done. When
// contact is lost it ends its sandboxes, and begins again with the preflight.
func (w *Worker) Run(ctx context.Context, drain <-chan struct{}) error {
	l, err := newLink(w.Config, w.Token)
	if err != nil {
		return refused(err)
	}
	defer l.transport.CloseIdleConnections()
	idle, stop := context.WithCancel(ctx) // done once no job is to be taken
	var beside sync.WaitGroup
	defer beside.Wait()
	defer stop()
	beside.Go(func() { w.keepUp(idle, drain, stop) })
	for {
		s, err := w.connect(idle, l)
		if idle.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		w.Log.Info("ready for jobs", "orchestrator", w.Config.URL, "name", s.terms.Name)
		err = s.run(ctx, idle)
		// The orchestrator ends a session that is to get no further job.
		finished := !s.interrupted && (status(err) == http.StatusGone || (status(err) == http.StatusUnauthorized && w.Once && s.worked))
		switch {
		case ctx.Err() != nil, idle.Err() != nil && !s.interrupted, w.Once && s.worked && finished:
			return nil
		case idle.Err() != nil, w.Once && s.worked:
			return fmt.Errorf("a job was broken off: %w", err)
		}
		w.Log.Warn("the session is over, and no sandbox is left", "cause", err)
	}
}

type refusedError struct{ error }

func (refusedError) Is(target error) bool { return target == ErrRefused }

func refused(err error) error { return refusedError{err} }

func (w *Worker) keepUp(ctx context.Context, drain <-chan struct{}, onDrain func()) {
	for pause := time.Minute; ; pause = upkeepPeriod {
		select {
		case <-ctx.Done():
			return
		case <-drain:
			onDrain()
		case <-time.After(pause):
			if err := w.Mirrors.Tend(ctx, func(int64) bool { return true }); err != nil && ctx.Err() == nil {
				w.Log.Warn("upkeep failed; will try again", "cause", err)
			}
		}
	}
}

// connect asks for the terms, passes the preflight, and opens a session.
func (w *Worker) connect(ctx context.Context, l *link) (*session, error) {
	if w.Once {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, oncePatience, fmt.Errorf("no orchestrator answered at %s within %s", l.url, oncePatience))
		defer cancel()
	}
	warned := false
	ask := func(try func(context.Context) error) error {
		err := insist(ctx, longestPause, func() error {
			brief, cancel := context.WithTimeout(ctx, 30*time.Second)
			defer cancel()
			err := try(brief)
			if err != nil && !isLasting(err) && ctx.Err() == nil && !warned {
				warned = true
				w.Log.Warn("cannot reach the orchestrator; will keep trying", "cause", err)
			}
			return err
		})
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			err = fmt.Errorf("%w; correct base_url, or set certificate_pin or ca_file", err)
		} else if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
			err = fmt.Errorf("%w; base_url must have the port of the orchestrator's remote_executor.listen", err)
		}
		if isLasting(err) {
			return refused(fmt.Errorf("%s: %w", l.url, err))
		}
		return err
	}
	s := &session{Worker: w, assignments: map[string]*assignment{}}
	if err := ask(func(ctx context.Context) error {
		return l.exchange(ctx, http.MethodGet, wire.TermsRoute, nil, nil, into(&s.terms))
	}); err != nil {
		return nil, err
	}
	l.transport.CloseIdleConnections()
	var err error
	if s.executor, err = w.Preflight(ctx, s.terms); err != nil {
		return nil, refused(err)
	}
	s.link = l.inSession(s.terms.Lease())
	return s, ask(func(ctx context.Context) error {
		s.heard = time.Now()
		return send(ctx, s.link, http.MethodPut, wire.SessionRoute, wire.Hello{Capacity: w.Config.Capacity, Once: w.Once}, discard)
	})
}

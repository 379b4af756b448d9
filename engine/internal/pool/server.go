package pool

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/minion-appliance/minion/engine/internal/wire"
)

const maxConnections = 4096

// Listen serves workers until stop is called, and says at which address. ended is told why its server returned.
func (p *Pool) Listen(models []wire.Model, ended func(error)) (address net.Addr, stop func(), err error) {
	remote := p.config.Remote
	identity, err := LoadIdentity(p.config)
	if err != nil {
		return nil, nil, err
	}
	var launcher *fleet
	if remote.Fleet != nil {
		if launcher, err = newFleet(p.config, identity.Pin); err != nil {
			return nil, nil, err
		}
	}
	listener, err := net.Listen("tcp", remote.Listen)
	if err != nil {
		return nil, nil, fmt.Errorf("remote_executor.listen: %w; choose another address", err)
	}
	p.mu.Lock()
	p.fleet, p.terms = launcher, wire.Terms{LeaseSeconds: int(remote.Lease / time.Second), Models: models}
	p.mu.Unlock()
	server := &http.Server{
		Handler: p.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: remote.Lease, MaxHeaderBytes: 128 << 10,
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: identity.Get},
		HTTP2:     &http.HTTP2Config{SendPingTimeout: remote.Lease},
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { ended(server.ServeTLS(netutil.LimitListener(listener, maxConnections), "", "")) })
	running.Go(func() { p.watchTokens(ctx) })
	return listener.Addr(), func() {
		cancel()
		p.mu.Lock()
		p.removeLocked(func(*member) bool { return true }, "minion is shutting down")
		p.mu.Unlock()
		// A moment for the polls to be answered, so that single-use workers need not wait out their lease.
		brief, done := context.WithTimeout(context.Background(), 2*time.Second)
		defer done()
		_ = server.Shutdown(brief)
		server.Close()
		running.Wait()
		launcher.wait()
	}, nil
}

// An exchange is a request whose token is known.
type exchange struct {
	*http.Request
	w      *writer
	member *member
	secret [sha256.Size]byte
}

type memberKey struct{}

func (p *Pool) handler() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, handle func(exchange)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			guarded := &writer{ResponseWriter: w}
			defer guarded.finish()
			handle(exchange{r, guarded, r.Context().Value(memberKey{}).(*member), sha256.Sum256([]byte(r.Header.Get(wire.SessionHeader)))})
		})
	}
	route("GET "+wire.TermsRoute, p.serveTerms)
	route("PUT "+wire.SessionRoute, p.serveHello)
	route("DELETE "+wire.SessionRoute, p.inSession(p.serveGoodbye))
	route("POST "+wire.PollRoute, p.inSession(p.servePoll))
	for name, handle := range map[string]func(exchange, *assignment, *step){
		wire.SourceRoute: p.serveSource, wire.BrokerRoute: serveBroker, wire.TunnelRoute: serveTunnel, wire.EventsRoute: serveEvents, wire.ResultRoute: p.serveResult,
	} {
		route("POST "+wire.Prefix+"/assignments/{assignment}/steps/{seq}"+name, p.inSession(p.inStep(handle)))
	}
	route("/", func(r exchange) {
		r.refuse(http.StatusNotFound, "this orchestrator speaks version 1 of the worker protocol, which has no such route; check base_url, or upgrade it")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		m := p.authenticate(token)
		if m == nil {
			w.Header().Set("Connection", "close")
			http.Error(w, "the token is not known; `minion worker token NAME` makes a new one, and a worker that has just been added needs a SIGHUP to the orchestrator", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), memberKey{}, m)))
	})
}

func (p *Pool) serveTerms(r exchange) {
	p.mu.Lock()
	terms := p.terms
	terms.Name = r.member.Name
	p.mu.Unlock()
	answer(r, terms)
}

func (m *member) session(secret [sha256.Size]byte) (found *session) {
	for _, s := range m.sessions {
		if subtle.ConstantTimeCompare(s.secret[:], secret[:]) == 1 {
			found = s
		}
	}
	return found
}

func (p *Pool) serveHello(r exchange) {
	hello, ok := readBrief[wire.Hello](p, r)
	if !ok {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch m := r.member; {
	case len(r.Header.Get(wire.SessionHeader)) < 16 || hello.Capacity < 0:
		r.refuse(http.StatusBadRequest, "the session's secret is too short, or the capacity is negative")
	case m.session(r.secret) != nil: // the first answer was lost
	case !slices.Contains(p.members, m), m.launch != nil && m.launch.redeemed:
		r.refuse(http.StatusUnauthorized, "the token has been used or removed")
	case len(m.sessions) >= m.maxSessions():
		r.refuse(http.StatusServiceUnavailable, "too many workers use this token; raise its capacity, or give each its own")
	default:
		if s := p.openLocked(m, r.secret, hello, r.RemoteAddr); m.launch != nil {
			m.launch.redeemed = true
			m.launch.connected <- s
		}
	}
}

func (p *Pool) inSession(handle func(exchange, *session)) func(exchange) {
	return func(r exchange) {
		p.mu.Lock()
		s := r.member.session(r.secret)
		p.mu.Unlock()
		if s == nil {
			r.refuse(http.StatusGone, "the session is over")
			return
		}
		handle(r, s)
	}
}

func (p *Pool) serveGoodbye(_ exchange, s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropLocked(s, "it has left")
}

// servePoll answers when there is news, or after a quarter of the lease.
func (p *Pool) servePoll(r exchange, s *session) {
	poll, ok := readBrief[wire.Poll](p, r)
	if !ok {
		return
	}
	p.mu.Lock()
	s.expiry.Reset(p.config.Remote.Lease)
	s.polls++
	s.wakeLocked() // an earlier poll gives way
	own, arrives := s.polls, !s.present
	if s.present, s.draining = true, s.draining || poll.Draining; arrives {
		p.notifyLocked()
	}
	p.retireIfSpentLocked(s)
	p.mu.Unlock()
	for timeout, over := time.After(p.config.Remote.Lease/4), poll.AtOnce; ; {
		p.mu.Lock()
		orders, news := s.orders(poll)
		changed, replaced := s.changed, s.polls != own
		if r.Context().Err() != nil && !replaced {
			s.present = false
		}
		p.mu.Unlock()
		if s.ctx.Err() != nil {
			r.refuse(http.StatusGone, context.Cause(s.ctx).Error())
			return
		} else if news || over || replaced || r.Context().Err() != nil {
			answer(r, orders)
			return
		}
		select {
		case <-changed:
		case <-timeout:
			over = true
		case <-s.ctx.Done():
		case <-r.Context().Done():
		}
	}
}

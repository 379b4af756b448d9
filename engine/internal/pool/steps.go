package pool

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/text"
)

// maxRequests bounds what one step can make the orchestrator hold, as a sandbox's own socket does.
const maxRequests = 32

// inStep serves only the step that is under way, and only to the session that holds its job.
func (p *Pool) inStep(handle func(exchange, *assignment, *step)) func(exchange, *session) {
	return func(r exchange, s *session) {
		p.mu.Lock()
		var current *step
		a := s.assignments[r.PathValue("assignment")]
		if a != nil && strconv.Itoa(a.place.Seq) == r.PathValue("seq") {
			current = a.step
		}
		p.mu.Unlock()
		if current == nil {
			r.refuse(http.StatusConflict, "no such step is under way")
			return
		}
		handle(r, a, current)
	}
}

// until has a request break off when ctx is done, even if the worker neither sends nor reads.
func (r exchange) until(ctx context.Context) (_ exchange, done func()) {
	own, cancel := context.WithCancel(r.Context())
	stop := context.AfterFunc(ctx, func() {
		cancel()
		r.w.cut()
	})
	r.Request = r.WithContext(own)
	return r, func() {
		stop()
		cancel()
	}
}

// alone breaks off the step's earlier request on a route. A worker sends one at
// a time, so that one is the remains of a broken link, or else an attack on memory.
func (p *Pool) alone(within context.Context, r exchange, s *step, route string) (_ exchange, done func()) {
	ctx, cancel := context.WithCancel(within)
	p.mu.Lock()
	defer p.mu.Unlock()
	if earlier := s.latest[route]; earlier != nil {
		earlier()
	}
	s.latest[route] = cancel
	r, stop := r.until(ctx)
	return r, func() {
		stop()
		cancel()
	}
}

func (p *Pool) serveSource(r exchange, a *assignment, s *step) {
	if s.Kind != wire.Open {
		r.refuse(http.StatusConflict, "the source is sent only while a workspace is opened")
		return
	}
	r, done := p.alone(s.ctx, r, s, wire.SourceRoute)
	defer done()
	if haves, ok := read[[]string](r, wire.MaxMessageBytes, maxValues); ok && a.change.Pack(r.Context(), haves, &progressing{Writer: r.w, step: s}) != nil {
		panic(http.ErrAbortHandler) // the worker must see a cut as a cut
	}
}

// progressing counts as progress only what goes beyond any earlier sending of the source.
type progressing struct {
	io.Writer
	step *step
	sent int64
}

func (w *progressing) Write(p []byte) (int, error) {
	if w.sent += int64(len(p)); w.sent > w.step.furthest.Load() {
		w.step.furthest.Store(w.sent)
		w.step.progress()
	}
	return w.Writer.Write(p)
}

// serveResult takes the first result that is well-formed, also of a step that has been cancelled.
func (p *Pool) serveResult(r exchange, a *assignment, s *step) {
	r, done := p.alone(a.session.ctx, r, s, wire.ResultRoute)
	defer done()
	result, ok := read[wire.Result](r, s.MaxResultBytes(), s.MaxResultValues())
	if !ok {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.step != s || a.session.ctx.Err() != nil {
		r.refuse(http.StatusConflict, "the step is over")
		return
	}
	a.step = nil
	s.result <- result
}

// enter takes one of a step's places for requests, or else refuses.
func (s *step) enter(r exchange, offered bool) (_ exchange, leave func(), ok bool) {
	if !offered || s.ctx.Err() != nil {
		r.refuse(http.StatusConflict, "the step has no such route, or is cancelled")
		return r, nil, false
	}
	select {
	case s.requests <- struct{}{}:
	default:
		r.refuse(http.StatusTooManyRequests, "the step has too many requests under way")
		return r, nil, false
	}
	r, done := r.until(s.ctx)
	return r, func() {
		done()
		<-s.requests
	}, true
}

func serveEvents(r exchange, _ *assignment, s *step) {
	r, leave, ok := s.enter(r, s.event != nil)
	if !ok {
		return
	}
	defer leave()
	events, ok := read[[]wire.Event](r, wire.MaxMessageBytes, maxValues)
	if ok && (len(events) > wire.MaxEvents || slices.ContainsFunc(events, func(e wire.Event) bool { return !slices.Contains(agent.EventKinds, e.Kind) })) {
		r.refuse(http.StatusBadRequest, "there are too many events, or one is of no known kind")
	} else if ok {
		for _, e := range events {
			s.event(agent.Event{Kind: e.Kind, Text: text.Clip(e.Text, wire.MaxEventBytes)})
		}
	}
}

// serveBroker hands the broker the request that the sandbox made.
func serveBroker(r exchange, _ *assignment, s *step) {
	r, leave, ok := s.enter(r, s.Kind == wire.Call)
	if !ok {
		return
	}
	defer leave()
	method, target, _ := strings.Cut(r.Header.Get(wire.TargetHeader), " ")
	parsed, err := url.ParseRequestURI(target)
	if err != nil {
		r.refuse(http.StatusBadRequest, "the target is malformed")
		return
	}
	inner := r.Clone(r.Context())
	inner.Method, inner.URL = method, parsed
	for _, name := range []string{"Authorization", wire.SessionHeader, wire.TargetHeader} {
		inner.Header.Del(name)
	}
	s.broker.ServeHTTP(r.w, inner)
}

// serveTunnel carries one connection of setup's: what is sent, as the request's
// body, and what comes back, from the proxy's own answer on, as the response's.
func serveTunnel(r exchange, _ *assignment, s *step) {
	r, leave, ok := s.enter(r, s.Kind == wire.Setup)
	if !ok {
		return
	}
	defer leave()
	_ = http.NewResponseController(r.w.ResponseWriter).EnableFullDuplex() // HTTP/2 always is
	connect := &http.Request{Method: http.MethodConnect, Host: r.Header.Get(wire.TargetHeader), URL: &url.URL{}}
	s.broker.ServeHTTP(hijackable{r.w, r.Body}, connect.WithContext(r.Context()))
}

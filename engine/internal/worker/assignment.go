package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/text"
)

// An assignment is one job's workspace.
type assignment struct {
	id       string
	link     *link
	log      *slog.Logger
	executor executor.Executor
	mirrors  *source.Mirrors
	ctx      context.Context
	end      context.CancelFunc
	steps    chan step
	busy     atomic.Bool // a step is being taken

	// For the session's goroutine.
	place  wire.Place
	cancel context.CancelFunc // of the latest step

	// For its own.
	change    *source.Change
	workspace executor.Workspace
}

type step struct {
	wire.Step
	route string
	ctx   context.Context
}

func (s *session) assign(ctx context.Context, id string) *assignment {
	a := &assignment{id: id, link: s.link, log: s.Log, executor: s.executor, mirrors: s.Mirrors, steps: make(chan step, 1), cancel: func() {}}
	a.ctx, a.end = context.WithCancel(ctx)
	s.running.Go(a.run)
	return a
}

// obey starts a step that is new. The one before it is then over, or of no more use.
func (a *assignment) obey(order wire.Order) {
	if order.Step != nil && order.Seq != a.place.Seq {
		a.cancel()
		next := step{Step: *order.Step, route: wire.StepRoute(a.id, order.Seq)}
		next.ctx, a.cancel = context.WithCancel(a.ctx)
		select {
		case <-a.steps:
		default:
		}
		a.steps <- next
	}
	if a.place = order.Place; order.Cancelled {
		a.cancel()
	}
}

func (a *assignment) run() {
	for {
		select {
		case <-a.ctx.Done():
			a.close()
			return
		case s := <-a.steps:
			a.log.Info("step", "job", s.Job, "kind", s.Kind)
			a.busy.Store(true)
			result, err := a.take(s)
			a.busy.Store(false)
			result.Error = wire.Describe(s.Step, err)
			a.deliver(s, result)
		}
	}
}

func (a *assignment) close() {
	if a.workspace != nil {
		if err := a.workspace.Close(); err != nil {
			a.log.Warn("a workspace was not removed", "cause", err)
		}
	}
	if a.change != nil {
		a.change.Release()
	}
}

// deliver outlasts a break in the link. The orchestrator takes a result only once.
func (a *assignment) deliver(s step, result wire.Result) {
	post := func() error { return send(a.ctx, a.link, http.MethodPost, s.route+wire.ResultRoute, result, discard) }
	if err := insist(a.ctx, time.Second, post); status(err) == http.StatusRequestEntityTooLarge || status(err) == http.StatusBadRequest {
		result = wire.Result{Error: wire.Describe(s.Step, err)}
		_ = insist(a.ctx, time.Second, post) // otherwise the step runs out of time
	}
}

func (a *assignment) take(s step) (r wire.Result, err error) {
	if (s.Kind == wire.Open) != (a.change == nil) || (s.Kind != wire.Open && a.workspace == nil) {
		return r, errors.New("a workspace must be opened once, and first")
	}
	var command job.CheckResult
	switch w := a.workspace; s.Kind {
	case wire.Open:
		err = a.open(s)
		if a.change != nil && a.change.Damaged(s.ctx, err) { // the second try downloads everything
			a.change.Release()
			err = a.open(s)
		}
		if err != nil && s.ctx.Err() == nil {
			a.mirrors.Distrust(s.Repository)
		}
	case wire.HasProgram:
		err = w.HasProgram(s.ctx, s.Program)
	case wire.Setup:
		command, err = w.Setup(s.ctx, s.Command, tunnel{a.link, s})
	case wire.Check:
		command, err = w.Check(s.ctx, s.Candidate, s.Command)
	case wire.Call:
		return a.call(s)
	case wire.Advance:
		err = w.Advance(s.ctx, s.Candidate)
	case wire.Transcript:
		var t job.Transcript
		t, err = w.Transcript(s.ctx, s.Conversation)
		r.Session, r.Files = t.Session, t.Files
	case wire.Collect:
		var edits job.Edits
		edits, err = w.Collect(s.ctx, s.Terms)
		r.Changes, r.Ignored = edits.Files, edits.Ignored
	case wire.Report:
		r.Files, err = w.Report(s.ctx)
	case wire.Validate:
		for _, skill := range s.Skills {
			err = errors.Join(err, w.Validate(s.ctx, skill, s.Files))
		}
	default:
		err = fmt.Errorf("this worker does not know the step %q; upgrade it", s.Kind)
	}
	r.Failure, r.Output = command.Failure, command.Output
	return r, err
}

func (a *assignment) open(s step) (err error) {
	a.change, err = a.mirrors.Receive(s.ctx, s.Repository, s.Source, func(haves []string, read func(io.Reader) error) error {
		var own error // this host's, which asking again would not mend
		err := insist(s.ctx, time.Second, func() error {
			return send(s.ctx, a.link, http.MethodPost, s.route+wire.SourceRoute, append([]string{}, haves...), func(pack io.Reader) error {
				watched := &watchedReader{Reader: pack}
				if own = read(watched); watched.err != nil {
					return watched.err
				}
				return nil
			})
		})
		return cmp.Or(err, own)
	})
	if err != nil {
		return fmt.Errorf("fetch the source: %w", err)
	}
	workspace, err := a.executor.Open(s.ctx, a.change, s.Writable)
	if err == nil {
		a.workspace = workspace
	}
	return err
}

// A watchedReader remembers that it broke off.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

func (a *assignment) call(s step) (wire.Result, error) {
	tell, flush := a.events(s)
	defer flush()
	outcome, err := a.workspace.Call(s.ctx, executor.Call{
		Model: s.Model, Prompt: s.Prompt, Schema: s.Schema, Conversation: s.Conversation, Resume: s.Resume, Frozen: s.Frozen,
		Candidate: s.Candidate, Skills: s.Skills, Report: s.ReportAccess, Lookups: s.Lookups, Servers: s.Servers, Broker: broker(a.link, s), Event: tell,
		Environment: s.Environment,
	})
	return wire.Result{Answer: outcome.Answer, Failure: text.Clip(outcome.Failure, wire.MaxEventBytes), BadAnswer: outcome.BadAnswer}, err
}

// events passes a call's on. They are for people to watch, so one that cannot be sent is dropped.
func (a *assignment) events(s step) (tell func(agent.Event), flush func()) {
	waiting, sent := make(chan wire.Event, 1024), make(chan struct{})
	ctx, cancel := context.WithCancel(s.ctx)
	go func() {
		defer close(sent)
		for first := range waiting {
			batch := []wire.Event{first}
			for len(batch) < wire.MaxEvents && len(waiting) > 0 {
				batch = append(batch, <-waiting)
			}
			_ = send(ctx, a.link, http.MethodPost, s.route+wire.EventsRoute, batch, discard)
		}
	}()
	return func(e agent.Event) {
			select {
			case waiting <- wire.Event{Kind: e.Kind, Text: text.Clip(e.Text, wire.MaxEventBytes)}:
			default:
			}
		}, func() {
			close(waiting)
			defer time.AfterFunc(5*time.Second, cancel).Stop()
			<-sent
			cancel()
		}
}

package pool

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/audit"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/text"
)

// stopTimeout is how long a worker has to say that a cancelled step has ended.
// It is more than a sandbox takes.
const stopTimeout = 15 * time.Second

// remote is one worker as one job's executor.
type remote struct {
	pool    *Pool
	session *session
	job     job.Job
}

// An assignment is a workspace on a worker. Each of its methods is a step there.
type assignment struct {
	remote
	id     string
	change *source.Change
	// The pool's lock guards these.
	place wire.Place
	step  *step // nil between two
	// broken is why no further step can be taken.
	broken error
}

// A step is one that the worker has yet to answer.
type step struct {
	wire.Step
	broker http.Handler // nil if its sandbox has no way out
	event  func(agent.Event)
	// progress is told when source is sent.
	progress func()
	furthest atomic.Int64

	// ctx is done once the step may have no further effect.
	ctx      context.Context
	result   chan wire.Result
	requests chan struct{}                 // bounds those to the broker
	latest   map[string]context.CancelFunc // by route; see [Pool.alone]
}

func (r remote) Open(ctx context.Context, change *source.Change, writable bool) (executor.Workspace, error) {
	a := &assignment{remote: r, id: rand.Text(), change: change}
	_, err := a.take(ctx, &step{Step: wire.Step{Kind: wire.Open, Repository: r.job.Request.Repository.ID, Source: change.Snapshot(), Writable: writable}})
	r.pool.mu.Lock()
	r.session.repositories[r.job.Request.Repository.ID], r.session.failing = err == nil, err != nil
	r.pool.mu.Unlock()
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// Close does not wait: the worker removes the checkout when its next poll has no word of it.
func (a *assignment) Close() error {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	delete(a.session.assignments, a.id)
	a.session.wakeLocked()
	return nil
}

// take has the worker take a step, and returns its result.
func (a *assignment) take(ctx context.Context, s *step) (wire.Result, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer context.AfterFunc(a.session.ctx, func() { end(nil) })()
	// A poll shows only that the worker is there. A call has a watchdog of its own.
	if most := a.job.Limits.Inactivity + s.Command.Timeout; s.Kind != wire.Call {
		idle := time.AfterFunc(most, func() {
			end(&job.Fault{Class: job.Passing, Reason: job.Inactive, Err: fmt.Errorf("%s did not finish the step %s within %s", a.session.name, s.Kind, most)})
		})
		defer idle.Stop()
		s.progress = func() { idle.Reset(most) }
	}
	if err := a.begin(ctx, s); err != nil {
		return wire.Result{}, err
	}
	result, err := a.await(s)
	a.finish(err)
	return result, err
}

func (a *assignment) begin(ctx context.Context, s *step) error {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	if a.session.ctx.Err() != nil {
		return a.lost(false)
	} else if err := cmp.Or(a.broken, context.Cause(ctx)); err != nil {
		return err
	}
	s.Job, s.ctx, s.result, s.requests, s.latest = a.job.ID.String(), ctx, make(chan wire.Result, 1), make(chan struct{}, maxRequests), map[string]context.CancelFunc{}
	a.step, a.place = s, wire.Place{Seq: a.place.Seq + 1}
	a.session.assignments[a.id], a.session.worked = a, true
	a.session.wakeLocked()
	return nil
}

func (a *assignment) await(s *step) (wire.Result, error) {
	select {
	case result := <-s.result:
		return result, result.Error.Err(s.Step)
	case <-s.ctx.Done():
	}
	a.pool.mu.Lock()
	a.place.Cancelled = true
	a.session.wakeLocked()
	a.pool.mu.Unlock()
	var result wire.Result
	select {
	case result = <-s.result:
	case <-a.session.ctx.Done():
		if len(s.result) == 0 {
			return result, a.lost(true)
		}
		result = <-s.result // it came just before
	case <-time.After(stopTimeout):
		return result, a.unverified(s)
	}
	err := result.Error.Err(s.Step)
	if err != nil && !errors.Is(err, sandbox.ErrUnverified) {
		if err = context.Cause(s.ctx); errors.Is(err, context.Canceled) && a.session.ctx.Err() != nil {
			err = a.lost(false)
		}
	}
	return result, err
}

// lost is no fault of the job's, so it is retried unless something has been paid for.
func (a *assignment) lost(inStep bool) error {
	return &job.Fault{Class: job.Outage, Reason: job.CallLost, Unverified: inStep, Err: context.Cause(a.session.ctx)}
}

// unverified keeps the reason for which a step was cancelled.
func (a *assignment) unverified(s *step) error {
	fault := job.Fault{Class: job.Final, Reason: job.SandboxLimit}
	if cause, ok := errors.AsType[*job.Fault](context.Cause(s.ctx)); ok {
		fault = *cause
	}
	fault.Unverified, fault.Err = true, fmt.Errorf("%v; %s did not answer, so %w", context.Cause(s.ctx), a.session.name, sandbox.ErrUnverified) //nolint:errorlint // the cause's class is kept above
	return &fault
}

func (a *assignment) finish(err error) {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	if a.step = nil; errors.Is(err, sandbox.ErrUnverified) {
		a.broken, a.session.quarantined = err, true
		a.pool.log.Warn("a worker is quarantined, since a sandbox was not seen to end", "worker", a.session.name, "job", a.job.ID)
	}
}

func (a *assignment) HasProgram(ctx context.Context, program string) error {
	_, err := a.take(ctx, &step{Step: wire.Step{Kind: wire.HasProgram, Program: program}})
	return err
}

func (a *assignment) Setup(ctx context.Context, command job.Check, proxy http.Handler) (job.CheckResult, error) {
	return a.command(ctx, &step{Step: wire.Step{Kind: wire.Setup, Command: command}, broker: proxy})
}

func (a *assignment) Check(ctx context.Context, candidate *job.Patch, check job.Check) (job.CheckResult, error) {
	return a.command(ctx, &step{Step: wire.Step{Kind: wire.Check, Command: check, Candidate: candidate}})
}

func (a *assignment) command(ctx context.Context, s *step) (job.CheckResult, error) {
	result, err := a.take(ctx, s)
	output := text.NewTail(executor.MaxCheckOutput)
	_, _ = io.WriteString(output, result.Output)
	return job.CheckResult{ID: s.Command.ID, Failure: text.Clip(result.Failure, wire.MaxEventBytes), Output: output.String()}, err
}

func (a *assignment) Call(ctx context.Context, call executor.Call) (agent.Outcome, error) {
	result, err := a.take(ctx, &step{broker: call.Broker, event: call.Event, Step: wire.Step{
		Kind: wire.Call, Model: call.Model, Prompt: call.Prompt, Schema: call.Schema, Conversation: call.Conversation, Resume: call.Resume,
		Frozen: call.Frozen, Candidate: call.Candidate, Skills: call.Skills, ReportAccess: call.Report, Lookups: call.Lookups, Servers: call.Servers,
		Environment: call.Environment,
	}})
	if err == nil && len(result.Answer) > wire.MaxAnswerBytes {
		err = executor.ErrOutput
	}
	if err != nil {
		return agent.Outcome{}, err
	}
	return agent.Outcome{Answer: result.Answer, Failure: text.Clip(result.Failure, wire.MaxEventBytes), BadAnswer: result.BadAnswer}, nil
}

func (a *assignment) Advance(ctx context.Context, patch *job.Patch) error {
	_, err := a.take(ctx, &step{Step: wire.Step{Kind: wire.Advance, Candidate: patch}})
	return err
}

func (a *assignment) Transcript(ctx context.Context, conversation string) (job.Transcript, error) {
	result, err := a.take(ctx, &step{Step: wire.Step{Kind: wire.Transcript, Conversation: conversation}})
	return job.Transcript{Session: result.Session, Files: result.Files}, err
}

func (a *assignment) Collect(ctx context.Context, terms job.FixTerms) (job.Edits, error) {
	result, err := a.take(ctx, &step{Step: wire.Step{Kind: wire.Collect, Terms: job.FixTerms{MaxFiles: terms.MaxFiles, MaxBytes: terms.MaxBytes}}})
	return job.Edits{Files: result.Changes, Ignored: result.Ignored}, err
}

// Report takes only the files that a report has: their names become paths.
func (a *assignment) Report(ctx context.Context) (job.Report, error) {
	result, err := a.take(ctx, &step{Step: wire.Step{Kind: wire.Report}})
	report := job.Report{}
	for _, name := range audit.Files {
		if data, sent := result.Files[name]; len(data) > audit.MaxFileBytes {
			err = errors.Join(err, fmt.Errorf("%s is over %d MiB", name, audit.MaxFileBytes>>20))
		} else if sent {
			report[name] = data
		}
	}
	return report, err
}

func (a *assignment) Validate(ctx context.Context, skill job.Skill, report job.Report) error {
	_, err := a.take(ctx, &step{Step: wire.Step{Kind: wire.Validate, Skills: []job.Skill{skill}, Files: report}})
	return err
}

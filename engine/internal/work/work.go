// Package work does the paid part of a job: it gets the source, opens a
// workspace and runs the action, with each call journalled and brokered.
package work

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/login"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/task"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/text"
)

// An Account is a login, or else an endpoint with its current key.
type Account struct {
	Login    *login.Login
	Upstream broker.Upstream
}

// Sources lends a job its source; see [source.Mirrors.Borrow].
type Sources interface {
	Borrow(ctx context.Context, repository request.Repository, token string, thread request.Thread, use func(*source.Change) error) error
}

// A Runner runs jobs. It is safe for concurrent use.
type Runner struct {
	Journal   *journal.Journal
	Sources   Sources
	Policies  *policy.Registry
	Transport http.RoundTripper
	Log       *slog.Logger
	Ledger    *budget.Ledger
	// The folders that keep the audits' reports and the main models' conversations.
	Reports, Transcripts string
	// Sequel is for a job that follows another.
	Sequel executor.Sequel
	// Tools returns the MCP server of a job that has lookups.
	Tools func(job.Job) http.Handler

	// GitToken returns the token with which mirrors are fetched.
	GitToken func(context.Context) (string, error)
	// Account returns who pays for a role's calls to a provider.
	Account func(context.Context, job.Role, modelapi.Provider) (Account, error)
	// Secrets returns those that must not pass from one model to the other.
	Secrets func(context.Context) []string
	// Room fails while the disk is too full to take a job.
	Room func() error
	// TurnedAway, if set, is told when a call begins to wait out its provider's outage.
	TurnedAway func(id job.ID, provider modelapi.Provider, cause string)
}

// Run takes a job from its start to a saved result. repository is as GitHub
// shows it now. An error is for [job.Job.After] to judge.
func (r *Runner) Run(ctx context.Context, j job.Job, brief task.Brief, repository request.Repository, place executor.Executor, worker string) error {
	token, err := r.GitToken(ctx)
	if err != nil {
		return job.Retry(job.Outage, err)
	}
	if err := r.Journal.Append(j.ID, job.Started{Executor: worker}); err != nil {
		return err
	}
	j, _ = r.Journal.Get(j.ID)
	ctx, cancel := context.WithDeadlineCause(ctx, j.Deadline, job.Refuse(job.OutOfTime, "the limit is %s (max_runtime_minutes, or an agent's timeout)", j.Limits.Runtime))
	defer cancel()
	ctx, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	go r.watchRoom(ctx, halt)
	thread := j.Request.Thread
	if brief.Reviewed != nil {
		thread.Reviewed = brief.Reviewed.Commit
	}
	// The fold knows whether a call was paid, and then allows no retry.
	return job.Retry(job.Passing, r.Sources.Borrow(ctx, repository, token, thread, func(change *source.Change) error { return r.run(ctx, j, brief, change, place) }))
}

func (r *Runner) run(ctx context.Context, j job.Job, brief task.Brief, change *source.Change, place executor.Executor) error {
	workspace, err := place.Open(ctx, change, j.Action != request.SecurityAudit) // an audit runs none of the source
	if err != nil {
		return err
	}
	defer func() {
		if err := workspace.Close(); err != nil {
			r.Log.Warn("a workspace was not removed", "job", j.ID, "cause", err)
		}
	}()
	b := bench{workspace, r, j}
	if err := b.setUp(ctx); err != nil {
		return asLost(err)
	}
	result, err := task.Run(ctx, j, brief, change, b)
	r.keepTranscript(ctx, j, workspace, err)
	if j.Action == request.SecurityAudit {
		r.keepReport(ctx, j, workspace, err == nil)
	}
	if err != nil {
		return asLost(err)
	}
	if now, _ := r.Journal.Get(j.ID); len(now.Blocked) > 0 {
		result.Caveats = append(result.Caveats, fmt.Sprintf("A policy blocked %s, so the model may have missed something.", text.Count(len(now.Blocked), "tool call")))
	}
	return r.Journal.Append(j.ID, job.ResultSaved{Result: result})
}

// FirstPrompt is what Run would ask first. It calls no model, and journals nothing.
func (r *Runner) FirstPrompt(ctx context.Context, j job.Job) (prompt string, err error) {
	err = r.Sources.Borrow(ctx, j.Request.Repository, "", j.Request.Thread, func(change *source.Change) (err error) {
		prompt, err = task.FirstPrompt(ctx, j, change, bench{runner: r, job: j})
		return err
	})
	return prompt, err
}

// asLost brings out the fault of a worker that has gone, which a step may have taken for a failure of its own.
func asLost(err error) error {
	for inner := err; errors.Is(inner, executor.ErrLost); inner = errors.Unwrap(inner) {
		if fault, ok := inner.(*job.Fault); ok && fault.Reason == job.CallLost { //nolint:errorlint // it is not the first in the chain
			return fault
		}
	}
	return err
}

// Judge puts a saved result to the job's policies.
func (r *Runner) Judge(_ context.Context, j job.Job) error {
	return r.Journal.Append(j.ID, job.Judged{Admission: r.Policies.AdmitPublication(j)})
}

// roomInterval is how often a running job looks at the disk.
const roomInterval = 5 * time.Second

func (r *Runner) watchRoom(ctx context.Context, halt context.CancelCauseFunc) {
	ticker := time.NewTicker(roomInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if err := r.Room(); err != nil {
				halt(job.Retry(job.Outage, err))
			}
		}
	}
}

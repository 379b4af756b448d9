package work

import (
	"context"
	"errors"
	"time"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/folder"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/task"
)

// A bench is one job's workspace, as its task sees it.
type bench struct {
	executor.Workspace
	runner *Runner
	job    job.Job
}

func (b bench) Guidance(role job.Role) string { return b.runner.Policies.Guidance(b.job, role) }

func (b bench) Note(kind, text string) { b.runner.Journal.Note(b.job.ID, kind, text) }

func (b bench) Save(task job.Delivered) error {
	return b.runner.Journal.Append(b.job.ID, job.TaskSaved{Task: task})
}

func (b bench) Secretless(ctx context.Context, text string) error {
	return job.Secretless(text, b.runner.Secrets(ctx))
}

// Ask retries a call that cost nothing if an earlier one of the job did. The
// job could not go back to the queue without losing that.
func (b bench) Ask(ctx context.Context, q task.Question) ([]byte, error) {
	call := executor.Call{Model: b.job.Main, Prompt: q.Prompt, Schema: q.Schema, Resume: q.Resume, Candidate: q.Candidate, Skills: b.job.Skills}
	call.Conversation, call.Lookups, call.Servers, call.Sequel = string(q.Role), b.job.Lookups, b.job.Servers, b.runner.Sequel
	call.Environment = folder.Environment(b.job)
	if b.job.Action == request.SecurityAudit {
		call.Report = map[job.Role]executor.Access{job.Main: executor.Writes, job.CriticRole: executor.Reads}[q.Role]
	}
	if q.Role == job.CriticRole {
		call.Model, call.Skills, call.Frozen = b.job.Critic.Model, b.job.Critic.Skills, true
	}
	for setbacks := 0; ; setbacks++ {
		answer, err := b.runner.call(ctx, b.job.ID, q.Role, b.Workspace, call)
		j, _ := b.runner.Journal.Get(b.job.ID)
		fault, ok := errors.AsType[*job.Fault](err)
		if !ok || !j.Paid() || ctx.Err() != nil {
			return answer, err
		}
		until, again := fault.RetryInPlace(setbacks, time.Now())
		if !again {
			return nil, err
		}
		b.Note("notice", job.Deferred{Until: until, Cause: err.Error()}.String())
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(time.Until(until)):
		}
	}
}

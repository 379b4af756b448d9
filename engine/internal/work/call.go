package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

var errInactive = errors.New("no progress")

// call journals the intent, opens the broker, runs the CLI and journals the end.
func (r *Runner) call(ctx context.Context, id job.ID, role job.Role, workspace executor.Workspace, call executor.Call) ([]byte, error) {
	account, err := r.Account(ctx, role, call.Model.Provider)
	if err != nil {
		return nil, job.Retry(job.ProviderDown, err)
	}
	allowed := func(began time.Time) error {
		j, _ := r.Journal.Get(id)
		if j.Limits.Tokens == config.NoBudget { // it was accepted under a login, and may be paid for with a key
			j.Limits.Tokens = r.Ledger.Terms.Job.Tokens
		}
		return r.Ledger.Allow(j, call.Model.Name, began)
	}
	if err := allowed(time.Now()); err != nil {
		return nil, err
	}
	if account.Login != nil {
		release, err := r.takeLogin(ctx, id, account.Login)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	if err := r.Journal.Append(id, job.CallOpened{Role: role, Model: call.Model}); err != nil {
		return nil, err
	}
	j, _ := r.Journal.Get(id)

	ctx, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	// A retry notice is no progress: either CLI can print them for ever.
	idle := newWatchdog(j.Limits.Inactivity, func() { halt(errInactive) })
	defer idle.stop()
	progress := idle.progress

	mask := func(said string) string { return said }
	var finish func(agent.Outcome) broker.Receipt
	if account.Login != nil {
		call.Login, mask = account.Login.Dir, account.Login.Mask
		call.Broker, finish = r.tunnel(j, call, account.Login, progress)
	} else {
		brokered := broker.Open(broker.Grant{
			Upstream: account.Upstream, Model: call.Model.Name,
			Budget:  func() error { return allowed(j.Calls[len(j.Calls)-1].OpenedAt) },
			Metered: func(usage modelapi.Usage) error { return r.Journal.Append(id, job.Metered{Usage: usage}) },
			Refused: func(reason string) { r.Journal.Note(id, "refused", "the broker refused a request: "+reason) },
			Waiting: func(cause string, wait time.Duration) {
				idle.allow(wait)
				if r.TurnedAway != nil {
					r.TurnedAway(id, call.Model.Provider, cause)
				}
				r.Journal.Note(id, "notice", fmt.Sprintf("the request is sent again in %s: %s", wait, cause))
			},
			ReadKey: func() (string, error) {
				current, err := r.Account(ctx, role, call.Model.Provider)
				return current.Upstream.Key, err
			},
			Progress: progress, Halt: halt, Guard: r.guard(j, role, call.Model.Provider, halt),
		}, r.Transport)
		call.Broker, finish = brokered, func(agent.Outcome) broker.Receipt { return brokered.Close() }
	}
	if call.Lookups {
		call.Broker = withTools(call.Broker, r.Tools(j))
	}
	call.Event = func(e agent.Event) {
		if e.Kind == agent.ToolResult {
			progress()
		}
		r.Journal.Note(id, string(e.Kind), mask(e.Text))
	}
	outcome, callErr := workspace.Call(ctx, call)
	halted := context.Cause(ctx)
	outcome.Failure = mask(outcome.Failure)
	receipt := finish(outcome)
	if err := r.Journal.Append(id, job.CallClosed{Unpaid: !receipt.Reached}); err != nil {
		return nil, err
	}
	if callErr == nil && outcome.Failure == "" {
		return outcome.Answer, nil
	}
	return nil, judge(ending{outcome, callErr, halted, receipt}, j.Limits, time.Now())
}

func withTools(broker, tools http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == agent.ToolsRoute {
			tools.ServeHTTP(w, r)
		} else {
			broker.ServeHTTP(w, r)
		}
	})
}

// guard has the job's policies see each tool call, if any of them wants to.
func (r *Runner) guard(j job.Job, role job.Role, provider modelapi.Provider, halt func(error)) *broker.Guard {
	if !j.Asks(abi.AdmitToolCall) {
		return nil
	}
	return broker.NewGuard(j.Blocked, j.ToolCalls, func(id string, call abi.ToolCall) abi.Admission {
		call.Provider, call.Role = string(provider), string(role)
		admission := r.Policies.AdmitToolCall(j, call)
		if err := r.Journal.Append(j.ID, job.Judged{Admission: admission, CallID: id, Tool: call.Tool}); err != nil {
			halt(err)
			return abi.Admission{Action: abi.Block}
		}
		return admission.Verdict().Answer
	})
}

// An ending is all that is known of a call that gave no answer.
type ending struct {
	outcome agent.Outcome // the CLI's account
	err     error         // the executor's
	halted  error         // why we ended the call, if we did
	receipt broker.Receipt
}

// judge names the fault. Whether anything was paid is the receipt's word alone.
func judge(e ending, limits job.Limits, now time.Time) *job.Fault {
	ours, stoppedByUs := errors.AsType[*job.Fault](e.halted)
	cause := cmp.Or(e.err, errors.New(e.outcome.Failure))
	if e.receipt.Refusal != "" {
		cause = fmt.Errorf("%w (the broker refused a request: %s)", cause, e.receipt.Refusal)
	}
	var fault *job.Fault
	switch {
	case errors.Is(e.err, executor.ErrLost):
		return &job.Fault{Class: job.Outage, Reason: job.CallLost, Unverified: true, Err: e.err}
	case errors.Is(e.err, sandbox.ErrUnverified) && errors.Is(e.halted, errInactive):
		return &job.Fault{Class: job.Final, Reason: job.Inactive, Unverified: true, Err: e.err}
	case errors.Is(e.err, sandbox.ErrUnverified):
		return &job.Fault{Class: job.Final, Reason: job.SandboxLimit, Unverified: true, Err: e.err}
	case stoppedByUs:
		return ours
	case !e.receipt.Reached && e.receipt.TurnedAway != "":
		return &job.Fault{Class: job.ProviderDown, Reason: job.CallFailed, NotBefore: now.Add(e.receipt.RetryAfter), Err: errors.New(e.receipt.TurnedAway)}
	case e.receipt.PolicyRefusal:
		return job.Fail(job.ModelRefused, "%w", cause)
	case !e.receipt.Reached && e.receipt.Rejected != "": // another attempt would send the same request
		return job.Fail(job.CallFailed, "%s", e.receipt.Rejected)
	case errors.Is(e.halted, errInactive):
		fault = job.Refuse(job.Inactive, "nothing happened for %s (inactivity_timeout_minutes, or an agent's stall_timeout)", limits.Inactivity)
	case executor.Limit(e.err) != nil:
		fault = job.Fail(job.SandboxLimit, "%w", cause)
		fault.Note = executor.Limit(e.err).Error()
	case e.outcome.BadAnswer:
		fault = job.Fail(job.BadAnswer, "%w", cause)
	default:
		fault = job.Fail(job.CallFailed, "%w", cause)
	}
	if !e.receipt.Reached {
		fault.Class = job.Passing
	}
	return fault
}

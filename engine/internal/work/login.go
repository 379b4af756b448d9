package work

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/login"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// takeLogin waits for the job's turn. The job may have been accepted under an
// API key, or narrowed by a policy, and so have terms that need the broker.
func (r *Runner) takeLogin(ctx context.Context, id job.ID, saved *login.Login) (release func(), err error) {
	switch j, _ := r.Journal.Get(id); {
	case j.Asks(abi.AdmitToolCall):
		return nil, job.Fail(job.Blocked, "the job has an admit_tool_call policy, which cannot see the calls of a login")
	case j.Usage().Charge() >= j.Limits.Tokens:
		return nil, overBudget(j.Limits)
	}
	release, err = saved.Take(ctx, func() { r.Journal.Note(id, "notice", "waiting for another call that uses the login") })
	if err != nil {
		return nil, job.Retry(job.ProviderDown, err)
	}
	if err := saved.Verify(); err != nil {
		release()
		return nil, job.Retry(job.ProviderDown, err)
	}
	return release, nil
}

// tunnel stands in for the broker. It cannot read what passes, so finish
// journals the CLI's own account of the call, and makes a receipt of that.
func (r *Runner) tunnel(j job.Job, call executor.Call, saved *login.Login, progress func()) (_ http.Handler, finish func(agent.Outcome) broker.Receipt) {
	var reached, refused atomic.Bool
	tunnel := broker.Tunnel{
		Hosts:   saved.Hosts,
		Carried: func() { reached.Store(true); progress() },
		Refused: func(target string) {
			refused.Store(true)
			r.Journal.Note(j.ID, "refused", "the tunnel did not connect to "+text.Line(target, 300))
		},
	}
	return tunnel, func(outcome agent.Outcome) broker.Receipt {
		switch {
		case !reached.Load() && refused.Load():
			return broker.Receipt{TurnedAway: "no connection to the provider; `minion jobs tail " + j.ID.String() + "` has the cause"}
		case !reached.Load():
			return broker.Receipt{}
		case outcome.TurnedAway:
			return broker.Receipt{TurnedAway: fmt.Sprintf("the provider turned the login away: %s; wait for its limit to pass, or run %s", text.Line(outcome.Failure, 300), saved.Remedy())}
		}
		usage := modelapi.Usage{Incomplete: true}
		if outcome.Usage != nil {
			usage = *outcome.Usage
			usage.Incomplete = call.Report == executor.Writes // Codex leaves its sub-agents out
		}
		usage.Reported = true
		_ = r.Journal.Append(j.ID, job.Metered{Usage: usage}) // if it fails, so does the call's end
		return broker.Receipt{Usage: usage, Reached: true}
	}
}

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
	if j, _ := r.Journal.Get(id); j.Asks(abi.AdmitToolCall) {
		return nil, job.Fail(job.Blocked, "the job has an admit_tool_call policy, which cannot see the calls of a login")
	}
	giveBack, err := saved.Take(ctx, func() { r.Journal.Note(id, "notice", "waiting for another call that uses the login") })
	if err != nil {
		return nil, job.Retry(job.ProviderDown, err)
	}
	release = func() {
		if err := giveBack(); err != nil {
			r.Journal.Note(id, "notice", err.Error())
			r.Log.Warn("a login was not put back as it should be", "job", id, "cause", err)
		}
	}
	if err := saved.Verify(); err != nil {
		release()
		return nil, job.Retry(job.ProviderDown, err)
	}
	return release, nil
}

// leastRequest is more than a TLS handshake or a renewal of the login, and far
// less than any request to a model, which holds the CLI's whole system prompt.
const leastRequest = 4 << 10

// tunnel stands in for the broker. It cannot read what passes, so finish
// journals the CLI's own account of the call, and makes a receipt of that.
func (r *Runner) tunnel(j job.Job, call executor.Call, saved *login.Login, progress func()) (_ http.Handler, finish func(agent.Outcome) broker.Receipt) {
	var tried, asked atomic.Bool
	tunnel := broker.Tunnel{
		Hosts:    saved.Hosts,
		Received: func(int) { progress() },
		Sent: func(bytes int) {
			if tried.Store(true); bytes >= leastRequest {
				asked.Store(true)
			}
		},
		Refused: func(target string) {
			tried.Store(true)
			r.Journal.Note(j.ID, "refused", "the tunnel did not connect to "+text.Line(target, 300))
		},
	}
	return tunnel, func(outcome agent.Outcome) broker.Receipt {
		switch said := text.Line(outcome.Failure, 300); {
		case outcome.TurnedAway:
			return broker.Receipt{TurnedAway: fmt.Sprintf("the CLI did not get through with the login: %s; wait, or if the login has lapsed, run %s", said, saved.Remedy())}
		case !tried.Load():
			return broker.Receipt{}
		case !asked.Load():
			return broker.Receipt{TurnedAway: fmt.Sprintf("the CLI did not get through to its provider: %s; `minion jobs tail %s` may have more", said, j.ID)}
		}
		usage := modelapi.Usage{Incomplete: true}
		if outcome.Usage != nil {
			usage = *outcome.Usage
			usage.Incomplete = call.Report == executor.Writes // Codex leaves its sub-agents out
		}
		usage.Reported = true
		_ = r.Journal.Append(j.ID, job.Metered{Usage: usage}) // if it fails, so does the call's end
		return broker.Receipt{Usage: usage, Reached: true, PolicyRefusal: outcome.PolicyRefusal}
	}
}

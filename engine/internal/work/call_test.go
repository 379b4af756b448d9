package work

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/vfs"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/store"
)

// retrying is a CLI that has one answer from its provider, and from then on
// only says that it is retrying.
type retrying struct{ executor.Workspace }

func (retrying) Call(ctx context.Context, call executor.Call) (agent.Outcome, error) {
	call.Broker.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/messages", strings.NewReader(`{"model":"m"}`)))
	for ctx.Err() == nil {
		call.Event(agent.Event{Kind: agent.Notice, Text: "Reconnecting"})
	}
	return agent.Outcome{}, context.Cause(ctx)
}

func TestRetryNoticesDoNotKeepACallAlive(t *testing.T) {
	s, err := store.OpenOn(vfs.NewMem(), "/store")
	expect.NoError(t, err)
	defer s.Close()
	jobs, err := journal.Load(s, slog.New(slog.DiscardHandler))
	expect.NoError(t, err)
	_, err = jobs.Accept(job.Accepted{Spec: job.Spec{Limits: job.Limits{Runtime: time.Hour, Inactivity: 100 * time.Millisecond, Tokens: 1000}}})
	expect.NoError(t, errors.Join(err, jobs.Append(1, job.Acknowledged{}), jobs.Append(1, job.Started{})))
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"usage":{"output_tokens":1}}`))
		expect.Equal(t, "calls in the journal when the provider is reached", len(jobs.Open()[0].Calls), 1)
	}))
	defer provider.Close()
	r := Runner{Journal: jobs, Ledger: budget.NewLedger(&budget.Terms{}), Transport: broker.NewTransport(), Room: func() error { return nil }, Account: func(context.Context, job.Role, modelapi.Provider) (Account, error) {
		return Account{Upstream: broker.Upstream{Provider: modelapi.Claude, BaseURL: provider.URL}}, nil
	}}

	_, err = r.call(t.Context(), 1, job.Main, retrying{}, executor.Call{Model: job.Model{Name: "m"}})

	expect.Error(t, err, "inactivity_timeout_minutes")
	expect.Equal(t, "state", jobs.Open()[0].After(err, time.Now()).(job.Ended).Reason.State(), job.Expired)
}

func TestJudge(t *testing.T) {
	reached, away := broker.Receipt{Reached: true, TurnedAway: "429"}, broker.Receipt{TurnedAway: "429"}
	deadline := job.Refuse(job.OutOfTime, "late")
	for name, c := range map[string]struct {
		ending ending
		class  job.FaultClass
		reason job.Reason
	}{
		"the deadline":                      {ending{err: deadline, halted: deadline, receipt: reached}, job.Final, job.OutOfTime},
		"turned away before any output":     {ending{outcome: agent.Outcome{Failure: "x"}, receipt: away}, job.ProviderDown, job.CallFailed},
		"turned away after output":          {ending{outcome: agent.Outcome{Failure: "x"}, receipt: reached}, job.Final, job.CallFailed},
		"a crash with nothing forwarded":    {ending{err: errors.New("exit 1")}, job.Passing, job.CallFailed},
		"out of memory":                     {ending{err: sandbox.ErrMemory, receipt: reached}, job.Final, job.SandboxLimit},
		"a sandbox that may still be there": {ending{err: sandbox.ErrUnverified, receipt: away}, job.Final, job.SandboxLimit},
	} {
		fault := judge(c.ending, job.Limits{}, time.Now())
		expect.Equal(t, name, [2]string{string(fault.Class), string(fault.Reason)}, [2]string{string(c.class), string(c.reason)})
	}
}

package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/local"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/work"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/policyhooks"
)

// A session is a slot for local runs, with all that they need.
type session struct {
	local.Desk
	engine *Engine
	parts  *parts
}

// openSession is quick. It is ready for a job only after start.
func (e *Engine) openSession(ctx context.Context, cast config.Cast) (*session, error) {
	c, err := e.config.ForRun(cast)
	if err != nil {
		return nil, setup(err)
	}
	sandbox.ShareFiles()
	slot, err := local.Take(ctx, c)
	if err != nil {
		return nil, err
	}
	c = slot.Config
	p := newParts(c, c.WorkDir, policy.NewRegistry(policyhooks.UserCacheDir(), &policy.Home{Store: slot.Store, Journal: slot.Journal, Log: e.log}))
	return &session{engine: e, parts: p, Desk: local.Desk{Slot: slot, Runner: &work.Runner{
		Journal: slot.Journal, Sources: slot.Mirrors, Policies: p.policies, Transport: broker.NewTransport(), Log: e.log, Ledger: budget.NewLedger(&c.Budget),
		Reports: c.ReportsDir(), Transcripts: c.TranscriptsDir(), Account: p.accounts.open, Secrets: p.secrets, Room: p.room,
		GitToken: func(context.Context) (string, error) { return "", nil },
	}}}, nil
}

func (s *session) close(ctx context.Context) error {
	s.parts.policies.Close()
	return s.Close(ctx)
}

// start verifies the set-up, the first time.
func (s *session) start(ctx context.Context, display Display) error {
	if s.Executor != nil {
		return nil
	}
	for _, a := range s.Config.Accounts() {
		if err := askToBorrow(ctx, a, display); err != nil {
			return err
		}
		if a.Borrowed != "" && display.Line != nil {
			display.Line(Line{At: time.Now(), Kind: "notice", Text: "using your login in " + a.Borrowed + ", with no token budget"})
		} else if _, err := a.Key.Read(ctx); err != nil && !a.Login && !a.Key.IsSet() && !a.Key.IsWithheld() {
			return setup(fmt.Errorf("there is no key or login for %s; set %s, log in with %[1]s itself, or choose another --provider", a.Provider, strings.Join(a.Key.Variables(), " or ")))
		}
	}
	if err := s.engine.start(ctx, s.parts, s.parts.jobSteps(), false); err != nil {
		return err
	}
	s.Executor, s.Approved = s.parts.executor, s.parts.approved
	return nil
}

// do makes a job once the models are known, and takes it to its end.
func (s *session) do(ctx context.Context, display Display, freeze func() (job.Spec, error)) (RunResult, error) {
	if _, err := freeze(); err != nil { // a mistake is told before the slow steps
		return RunResult{}, setup(err)
	} else if err := s.start(ctx, display); err != nil {
		return RunResult{}, err
	}
	spec, err := freeze()
	if err != nil {
		return RunResult{}, setup(err)
	}
	j, err := s.Do(ctx, spec, display)
	if err != nil {
		return RunResult{}, err
	}
	detail, err := control.Show.At(context.WithoutCancel(ctx), control.Desk{Journal: s.Journal}, j.ID)
	result := RunResult{JobDetail: detail}
	if result.ID = s.Letter + detail.ID; j.Push.State == job.Landed {
		result.Branch = j.Branch()
	}
	if j.State() == job.Published {
		result.Rendered = s.parts.policies.Reply(j, j.Result.Text)
	}
	return result, err
}

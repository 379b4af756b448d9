package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/engine/internal/service"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/store"
)

// ErrBusy means that another Serve or Once is using the state folder.
var ErrBusy = errors.New("another minion is running")

// Serve finds and answers requests. Once drain is closed it starts no more work,
// and returns when the running jobs have finished or five minutes have passed.
// Once ctx is done it stops them at once. drain may be nil. If one of its
// listeners fails it drains too, and returns the cause.
func (e *Engine) Serve(ctx context.Context, drain <-chan struct{}) error {
	return e.run(ctx, drain, true, func(s *service.Service, drain <-chan struct{}, listening *listeners) error {
		stopWebhook, err := e.listenForHints(ctx, s.Intake, listening.watch("the webhook's listener"))
		if err != nil {
			return setup(err)
		}
		defer stopWebhook()
		stopDashboard, err := e.serveDashboard(ctx, s, listening.watch("the dashboard's listener"))
		if err != nil {
			return setup(err)
		}
		defer stopDashboard()
		// Every effect waits for the journal, so a service that cannot reach it is hung.
		defer notifyReady(e.log, drain, func() { s.Journal.Open() })()
		e.log.Info("serving", "bot", s.Bot.Login, "repositories", len(s.Roster.All()))
		return s.Serve(ctx, drain)
	})
}

// Once polls one time, and returns when the jobs that can be finished now are.
// A job that has to wait for longer is left to the next pass. Jobs that fail
// are no error. ctx and drain are as for Serve.
func (e *Engine) Once(ctx context.Context, drain <-chan struct{}) error {
	return e.run(ctx, drain, false, func(s *service.Service, drain <-chan struct{}, _ *listeners) error {
		return s.Once(ctx, drain)
	})
}

// run takes the state folder, verifies the set-up, and runs a body. If it is
// patient, it waits for a GitHub that is down.
func (e *Engine) run(ctx context.Context, drain <-chan struct{}, patient bool, body func(*service.Service, <-chan struct{}, *listeners) error) (err error) {
	ctx, stop := service.UntilClosed(ctx, drain)
	defer stop()
	listening := &listeners{log: e.log, drain: stop}
	defer func() {
		if errors.Is(err, context.Canceled) {
			err = nil // it was asked to end
		}
		err = errors.Join(listening.err(), err)
	}()
	c := e.config
	lock, err := e.takeStateDir()
	if err != nil {
		return err
	}
	defer lock.Close()
	slow := time.AfterFunc(time.Second, func() { e.log.Info("waiting for the store, which another verb is reading") })
	db, err := store.Open(ctx, c.StoreDir())
	slow.Stop()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	// The cursors come first: what is asked while a fault is being mended is found afterwards.
	state, err := service.Load(db, c, e.log)
	if err != nil {
		return err
	}
	executors := pool.New(c, e.log)
	executors.SetWorkers(ctx, c.Remote.Workers)
	desk := control.Desk{Journal: state.Journal, Store: db, Workers: executors.Workers}
	stopControl, err := control.Serve(c.StateDir, desk, listening.watch("the control socket"))
	if err != nil {
		return err
	}
	defer stopControl()
	if err := executor.Sweep(c.WorkDir); err != nil {
		e.log.Warn("cannot remove old workspaces", "cause", err)
	}
	policies := policy.NewRegistry(filepath.Join(c.StateDir, "policy-cache"), &policy.Home{Store: db, Journal: state.Journal, Log: e.log})
	defer policies.Close()
	for _, warning := range warningsOf(state.Roster.Config()) {
		e.log.Warn(warning)
	}
	parts := newParts(c, c.WorkDir, policies)
	if err := e.start(ctx, parts, parts.steps(), patient); err != nil {
		return err
	}
	if err := policies.LoadUploaded(ctx, state.Roster.Overlay().Edits.Policies); err != nil {
		return setup(fmt.Errorf("%w; `minion config reset` takes back the dashboard's edits", err))
	}
	if err := policies.TrySamples(); err != nil && len(state.Roster.Overlay().Edits.Policies) > 0 {
		e.log.Warn("policies", "detail", err)
	}
	if c.Remote.Local {
		executors.UseLocal(parts.executor)
	}
	if c.Remote.Listen != "" {
		address, stopListening, err := executors.Listen(parts.models, listening.watch("the workers' listener"))
		if err != nil {
			return setup(err)
		}
		defer stopListening()
		e.log.Info("listening for workers", "address", address)
	}
	e.running.Store(&running{policies, executors})
	defer e.running.Store(nil)
	sourceLimits := source.DefaultLimits
	sourceLimits.Stall = min(sourceLimits.Stall, c.Inactivity)
	return body(service.New(c, e.log, state, service.Outside{
		Hub: parts.hub, Bot: parts.bot, Pool: executors, Policies: policies, Providers: broker.NewTransport(),
		Sources: source.NewMirrors(c.MirrorsDir(), sourceLimits),
		Main:    parts.main, Critic: parts.critic, Approved: parts.approved, MainChoices: parts.mainChoices, CriticChoices: parts.criticChoices,
		Account: parts.accounts.open, Secrets: parts.secrets, Room: parts.room,
	}), ctx.Done(), listening)
}

func (e *Engine) ownStateDir() error {
	if uid, _, foreign := disk.ForeignOwner(e.config.StateDir); foreign {
		return setup(fmt.Errorf("state_dir %s belongs to user %d; run minion as that user, or give the folder to this one", e.config.StateDir, uid))
	}
	return nil
}

func (e *Engine) takeStateDir() (*flock.Flock, error) {
	if err := e.ownStateDir(); err != nil {
		return nil, err
	}
	sandbox.ShareFiles()
	return takeFolder("state_dir", e.config.StateDir, "service.lock")
}

// takeFolder makes the folder that a key names, and locks it.
func takeFolder(key, dir, lockName string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, setup(fmt.Errorf("%s: %w; choose a folder that this user can write", key, err))
	}
	lock := flock.New(filepath.Join(dir, lockName), flock.SetPermissions(0o600))
	if taken, err := lock.TryLock(); err != nil {
		return nil, setup(fmt.Errorf("lock %s: %w", key, err))
	} else if !taken {
		return nil, fmt.Errorf("%w in %s", ErrBusy, dir)
	}
	return lock, nil
}

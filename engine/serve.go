package engine

import (
	"cmp"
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
	"github.com/minion-appliance/minion/engine/internal/gate"
	"github.com/minion-appliance/minion/engine/internal/intake"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/publish"
	"github.com/minion-appliance/minion/engine/internal/schedule"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/work"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/store"
)

// ErrBusy means that another Serve or Once is using the state folder.
var ErrBusy = errors.New("another minion is running")

// Serve finds and answers requests. Once drain is closed it starts no more work,
// and returns when the running jobs have finished or five minutes have passed.
// Once ctx is done it stops them at once. drain may be nil.
func (e *Engine) Serve(ctx context.Context, drain <-chan struct{}) error {
	return e.run(ctx, drain, true, func(polling context.Context, in *intake.Intake, scheduler *schedule.Scheduler) error {
		e.log.Info("serving", "bot", in.Gate.Bot.Login, "repositories", len(e.config.Repositories))
		ctx, abort := context.WithCancel(ctx)
		defer abort()
		polling, stopPolling := context.WithCancel(polling)
		polled := make(chan error, 1)
		go func() {
			err := in.Run(polling)
			if polled <- err; err != nil {
				abort()
			}
		}()
		err := scheduler.Run(ctx, drain)
		stopPolling()
		return cmp.Or(err, <-polled)
	})
}

// Once polls one time, and returns when the jobs that can be finished now are.
// A job that has to wait for longer is left to the next pass. Jobs that fail
// are no error. ctx and drain are as for Serve.
func (e *Engine) Once(ctx context.Context, drain <-chan struct{}) error {
	return e.run(ctx, drain, false, func(polling context.Context, in *intake.Intake, scheduler *schedule.Scheduler) error {
		pollErr := in.Pass(polling)
		if errors.Is(pollErr, journal.ErrBroken) || polling.Err() != nil {
			return pollErr
		}
		scheduler.OnePass = true
		return cmp.Or(scheduler.Run(ctx, drain), pollErr)
	})
}

func untilClosed(ctx context.Context, signal <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-signal:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// A body runs the wired parts. Its context is done when draining begins.
type body func(context.Context, *intake.Intake, *schedule.Scheduler) error

// run takes the state folder, verifies the set-up, and runs a body. If it is
// patient, it waits for a GitHub that is down.
func (e *Engine) run(ctx context.Context, drain <-chan struct{}, patient bool, body body) (err error) {
	ctx, stop := untilClosed(ctx, drain)
	defer stop()
	defer func() {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = nil // it was asked to end
		}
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
	jobs, err := journal.Load(db, e.log)
	if err != nil {
		return err
	}
	stopControl, err := control.Serve(c.StateDir, jobs)
	if err != nil {
		return err
	}
	defer stopControl()
	// The cursors come first: what is asked while a fault is being mended is found afterwards.
	cursors, err := intake.OpenCursors(db, c, time.Now())
	if err != nil {
		return err
	}
	if err := executor.Sweep(c.WorkDir); err != nil {
		e.log.Warn("cannot remove old workspaces", "cause", err)
	}
	policies := policy.NewRegistry(filepath.Join(c.StateDir, "policy-cache"), &policy.Home{Store: db, Journal: jobs, Log: e.log})
	defer policies.Close()
	parts, err := e.start(ctx, policies, patient)
	if err != nil {
		return err
	}
	e.running.Store(policies)
	defer e.running.Store(nil)
	in, scheduler := e.wire(parts, jobs, cursors)
	return body(ctx, in, scheduler)
}

func (e *Engine) ownStateDir() error {
	if uid, _, foreign := disk.ForeignOwner(e.config.StateDir); foreign {
		return setup(fmt.Errorf("state_dir %s belongs to user %d; run minion as that user, or give the folder to this one", e.config.StateDir, uid))
	}
	return nil
}

func (e *Engine) takeStateDir() (*flock.Flock, error) {
	dir := e.config.StateDir
	if err := e.ownStateDir(); err != nil {
		return nil, err
	}
	sandbox.ShareFiles()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, setup(fmt.Errorf("state_dir: %w; choose a folder that this user can write", err))
	}
	lock := flock.New(filepath.Join(dir, "service.lock"), flock.SetPermissions(0o600))
	if taken, err := lock.TryLock(); err != nil {
		return nil, setup(fmt.Errorf("lock state_dir: %w", err))
	} else if !taken {
		return nil, fmt.Errorf("%w in %s", ErrBusy, dir)
	}
	return lock, nil
}

func (e *Engine) wire(parts *parts, jobs *journal.Journal, cursors *intake.Cursors) (*intake.Intake, *schedule.Scheduler) {
	c := e.config
	guard := &gate.Gate{Config: c, Hub: parts.hub, Bot: parts.bot}
	mirrors := source.NewMirrors(filepath.Join(c.StateDir, "mirrors"), source.DefaultLimits)
	publisher := &publish.Publisher{Gate: guard, Mirrors: mirrors, Journal: jobs, Secrets: parts.secrets, Render: parts.policies.Reply}
	runner := &work.Runner{
		Journal: jobs, Executor: parts.executor, Policies: parts.policies, Log: e.log, Transport: broker.NewTransport(),
		Mirrors: mirrors, GitToken: parts.hub.Token, Account: parts.accounts.open, Room: parts.room, Secrets: parts.secrets, Reports: filepath.Join(c.StateDir, "audits"),
	}
	admission := admission{config: c, main: parts.main, critic: parts.critic, bot: parts.bot.Account, approved: parts.approved, journal: jobs, policies: parts.policies}
	return &intake.Intake{Cursors: cursors, Gate: guard, Journal: jobs, Log: e.log, Admit: admission.admit},
		&schedule.Scheduler{Journal: jobs, Executors: c.MaxConcurrentJobs, Steps: map[job.Move]schedule.Step{
			job.Acknowledge: publisher.Acknowledge,
			job.Judge:       runner.Judge,
			job.Post:        publisher.Post,
			job.Look:        publisher.Look,
			job.Work: func(ctx context.Context, j job.Job) error {
				repo, err := guard.Recheck(ctx, j.Request)
				if err == nil && j.Fix != nil {
					_, err = guard.ClearToEdit(ctx, repo, j.Request)
				}
				if err != nil {
					return err
				}
				return runner.Run(ctx, j, repo.Repository)
			},
		}}
}

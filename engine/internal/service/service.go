// Package service is the running engine: the intake, the scheduler and the
// steps, wired to a store and to the outside. It opens neither, so the same
// code runs in production and in a simulation.
package service

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/gate"
	"github.com/minion-appliance/minion/engine/internal/intake"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/lookup"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/engine/internal/publish"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/engine/internal/schedule"
	"github.com/minion-appliance/minion/engine/internal/work"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/store"
)

// State is all that is read from the store at the start.
type State struct {
	Store   *store.Store
	Journal *journal.Journal
	Roster  *roster.Roster
	Cursors *intake.Cursors
	People  *roster.People
	Ledger  *budget.Ledger
}

// Load reads the open jobs, the overlay, the cursors and today's usage. Older jobs cost it nothing.
func Load(db *store.Store, c *config.Config, log *slog.Logger) (s State, err error) {
	if err := roster.YieldToFile(db, c); err != nil {
		return s, err
	}
	overlay, err := roster.Read(db)
	if err != nil {
		return s, err
	}
	s = State{Store: db, Roster: roster.New(c, overlay), People: roster.NewPeople(db), Ledger: budget.NewLedger(&c.Budget)}
	if s.Journal, err = journal.Load(db, log); err != nil {
		return s, err
	}
	s.Journal.Observe(s.Ledger.Observe)
	if err := db.Usage(time.Now().UTC().Truncate(24*time.Hour), time.Time{}, func(row *store.UsageRow) error {
		s.Ledger.Add(row.Started, row.RepositoryID, row.RequesterID, row.Model, journal.Used(row))
		return nil
	}); err != nil {
		return s, err
	}
	s.Cursors, err = intake.OpenCursors(db, s.Roster.All(), c.StartAt, time.Now())
	return s, err
}

// Sources is what the service needs of [source.Mirrors].
type Sources interface {
	work.Sources
	publish.Sources
	Busy(id int64) bool
	Tend(ctx context.Context, served func(id int64) bool) error
}

// Outside is all that the service reaches beyond its store.
type Outside struct {
	Hub      *forge.Client
	Bot      forge.Identity
	Sources  Sources
	Pool     *pool.Pool
	Policies *policy.Registry
	// Providers carries the requests to the models.
	Providers    http.RoundTripper
	Main, Critic job.Model
	// Approved are the models that a policy may pick, and the Choices those that a requester may.
	Approved, MainChoices, CriticChoices []job.Model
	Account                              func(context.Context, job.Role, modelapi.Provider) (work.Account, error)
	Secrets                              func(context.Context) []string
	Room                                 func() error
}

// A Service is run once.
type Service struct {
	Config *config.Config
	Log    *slog.Logger
	State
	Outside
	Intake    *intake.Intake
	Scheduler *schedule.Scheduler
	lookups   *lookup.Desk
	refusals  *providerRefusals
	draining  atomic.Bool
}

// New wires a service.
func New(c *config.Config, log *slog.Logger, state State, o Outside) *Service {
	s := &Service{Config: c, Log: log, State: state, Outside: o}
	s.refusals = newProviderRefusals()
	s.Journal.Observe(s.refusals.observe)
	guard := &gate.Gate{Roster: s.Roster, Hub: o.Hub, Bot: o.Bot}
	s.lookups = &lookup.Desk{Gate: guard, Journal: s.Journal}
	publisher := &publish.Publisher{Gate: guard, Sources: o.Sources, Journal: s.Journal, Secrets: o.Secrets, Render: o.Policies.Reply}
	runner := &work.Runner{
		Journal: s.Journal, Policies: o.Policies, Log: log, Transport: o.Providers,
		Sources: o.Sources, GitToken: o.Hub.Token, Account: o.Account, Room: o.Room, Secrets: o.Secrets, Ledger: s.Ledger,
		Reports: c.ReportsDir(), Transcripts: c.TranscriptsDir(), Tools: s.lookups.Tools, TurnedAway: s.refusals.callWaits,
	}
	s.Intake = &intake.Intake{Config: c, Cursors: s.Cursors, Gate: guard, Journal: s.Journal, Log: log, Admit: s.admit}
	s.Scheduler = &schedule.Scheduler{Journal: s.Journal, Places: o.Pool, MirrorBusy: o.Sources.Busy, Steps: map[job.Move]schedule.Step{
		job.Acknowledge: publisher.Acknowledge,
		job.Judge:       runner.Judge,
		job.Post:        publisher.Post,
		job.Look:        publisher.Look,
		job.Work:        func(ctx context.Context, j job.Job) error { return s.work(ctx, j, guard, runner) },
	}}
	if len(c.Remote.Workers) > 0 {
		s.Scheduler.Patience = workerPatience
	}
	return s
}

// workerPatience is how long one pass waits for a worker to connect.
const workerPatience = 2 * time.Minute

func (s *Service) work(ctx context.Context, j job.Job, guard *gate.Gate, runner *work.Runner) error {
	recheck := func() (*forge.Repo, error) {
		repo, err := guard.Recheck(ctx, j.Request)
		if err == nil && j.Fix != nil {
			_, err = guard.SafeFork(ctx, repo, j.Request.Thread.Head)
		}
		return repo, cmp.Or(err, job.Retry(job.Outage, s.Room()))
	}
	repo, err := recheck()
	if err != nil {
		return err
	}
	brief, err := s.brief(ctx, j, repo)
	if err != nil {
		return err
	}
	place, worker, launched, err := s.Pool.Take(ctx, j)
	if launched { // that may have taken minutes
		repo, err = recheck()
	}
	if err != nil {
		return err
	}
	return runner.Run(ctx, j, brief, repo.Repository, place, worker)
}

// Serve finds and answers requests. Once drain is closed it starts no more
// work, and returns when the running jobs have finished or have been stopped.
// Once ctx is done it stops them at once.
func (s *Service) Serve(ctx context.Context, drain <-chan struct{}) error {
	if err := s.Scheduler.Recover(); err != nil { // admission must know what is really running
		return err
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	finding, stopFinding := UntilClosed(ctx, drain)
	context.AfterFunc(finding, func() { s.draining.Store(true) })
	var beside sync.WaitGroup
	var intakeErr error
	beside.Go(func() {
		if intakeErr = s.Intake.Run(finding); intakeErr != nil {
			abort()
		}
	})
	beside.Go(func() { s.keepUp(finding) })
	err := s.Scheduler.Run(ctx, drain)
	stopFinding()
	beside.Wait()
	return cmp.Or(err, intakeErr)
}

// Once makes one pass, and returns when the jobs that can be finished now are.
func (s *Service) Once(ctx context.Context, drain <-chan struct{}) error {
	finding, stopFinding := UntilClosed(ctx, drain)
	defer stopFinding()
	if err := s.Scheduler.Recover(); err != nil {
		return err
	}
	pollErr := s.Intake.Pass(finding)
	if errors.Is(pollErr, journal.ErrBroken) || finding.Err() != nil {
		return pollErr
	}
	s.Scheduler.OnePass = true
	if err := s.Scheduler.Run(ctx, drain); err != nil {
		return err
	}
	s.upkeepIfDue(finding)
	return pollErr
}

// UntilClosed returns a context that is done once signal is closed.
func UntilClosed(ctx context.Context, signal <-chan struct{}) (context.Context, context.CancelFunc) {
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

package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/tools"
)

// diskReserve is what jobs leave free for the store.
const diskReserve = 1 << 30

// parts are what the engine needs from outside. Each method that takes a
// context and returns a string sets one of them up and says what it found;
// starting and checking run the same ones.
type parts struct {
	config  *config.Config
	workDir string
	scratch string // holds the proof

	hub                                  *forge.Client
	bot                                  forge.Identity
	proof                                source.Proof
	executor                             *executor.Local
	main, critic                         job.Model
	approved, mainChoices, criticChoices []job.Model
	models                               []wire.Model // all of those
	policies                             *policy.Registry
	accounts                             accounts
}

func newParts(c *config.Config, workDir string, policies *policy.Registry) *parts {
	policies.Blind = c.UsesLogin()
	return &parts{config: c, workDir: workDir, policies: policies, accounts: newAccounts(c)}
}

// A step sets up or verifies one thing.
type step struct {
	name  string
	needs []string // the steps that must have passed
	run   func(context.Context) (found string, err error)
}

// A caution is a step's outcome that is worth knowing and stops nothing.
type caution struct{ error }

// providers lists those that have a role.
func (p *parts) providers() []modelapi.Provider {
	used := slices.Compact([]modelapi.Provider{p.config.Main.Provider, p.config.Rounds.Critic.Provider})
	return slices.DeleteFunc(used, func(provider modelapi.Provider) bool { return provider == "" })
}

// each makes a step for each provider. Its needs are named without the provider if they start with a space.
func (p *parts) each(name string, needs []string, run func(context.Context, modelapi.Provider) (string, error)) (steps []step) {
	for _, provider := range p.providers() {
		s := step{string(provider) + name, slices.Clone(needs), func(ctx context.Context) (string, error) { return run(ctx, provider) }}
		for i, need := range needs {
			if strings.HasPrefix(need, " ") {
				s.needs[i] = string(provider) + need
			}
		}
		steps = append(steps, s)
	}
	return steps
}

func (p *parts) steps() []step {
	return slices.Concat([]step{{"github token", nil, p.signIn}, {"agents", nil, p.checkAgents}}, p.jobSteps())
}

// jobSteps are all that a job needs but GitHub.
func (p *parts) jobSteps() []step {
	steps := slices.Concat(p.accountSteps(), []step{{"policies", nil, p.loadPolicies}, {"git", nil, p.proveGit}}, p.workerSteps())
	if !p.config.Remote.Local {
		return append(steps, p.each(" model", nil, p.chooseModels)...)
	}
	return slices.Concat(steps,
		[]step{{"sandbox", nil, p.openExecutor}},
		p.each(" cli", []string{"sandbox"}, p.findCLI),
		[]step{{"secrets", []string{"sandbox"}, p.keepSecrets}},
		p.each(" model", []string{" cli", "secrets"}, p.chooseModels),
		p.each(" preflight", []string{"git", " model"}, p.preflight),
	)
}

// start takes steps, and stops at the first that fails.
func (e *Engine) start(ctx context.Context, p *parts, steps []step, patient bool) error {
	defer p.clean()
	for _, s := range steps {
		found, err := s.run(ctx)
		for wait := time.Second; patient && isGitHubsTrouble(err) && ctx.Err() == nil; wait = min(2*wait, time.Minute) {
			e.log.Warn("cannot sign in; will try again", "cause", err)
			select {
			case <-ctx.Done():
			case <-time.After(wait):
				found, err = s.run(ctx)
			}
		}
		_, isCaution := errors.AsType[caution](err)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case isCaution:
			e.log.Warn(s.name, "detail", err)
		case isGitHubsTrouble(err):
			return err
		case err != nil:
			return setup(err)
		default:
			e.log.Debug(s.name, "detail", found)
		}
	}
	return nil
}

// isGitHubsTrouble tells an outage or a rate limit from what the operator must mend.
func isGitHubsTrouble(err error) bool {
	failure, ok := errors.AsType[*forge.Error](err)
	return ok && !failure.Lasting() && failure.Status != http.StatusUnauthorized
}

func (p *parts) clean() {
	if p.scratch != "" {
		_ = os.RemoveAll(p.scratch) // the next start sweeps what stays
	}
}

func (p *parts) signIn(ctx context.Context) (_ string, err error) {
	if p.config.BotLogin == "" {
		return "", fmt.Errorf("%s: bot_login is missing; set it to the bot's account, or run `minion init`", p.config.File)
	}
	if p.hub == nil { // a second try must remember a rate limit
		if p.hub, err = forge.New(p.config.GitHub.APIURL, http.DefaultTransport, p.config.GitHub.Token.Read); err != nil {
			return "", err
		}
	}
	if _, err := p.hub.Token(ctx); err != nil {
		return "", err
	}
	if p.bot, err = p.hub.Self(ctx); err != nil {
		return "", err
	}
	if !strings.EqualFold(p.bot.Login, p.config.BotLogin) {
		return "", fmt.Errorf("the GitHub token is %s's, but bot_login is %s; use the bot account's token, or correct bot_login", p.bot.Login, p.config.BotLogin)
	}
	return fmt.Sprintf("%s (ID %d)", p.bot.Login, p.bot.ID), nil
}

func (p *parts) proveGit(ctx context.Context) (_ string, err error) {
	if p.scratch, err = executor.Scratch(p.workDir); err != nil {
		return "", fmt.Errorf("work_root: %w; choose a folder that this user can write", err)
	}
	p.proof, err = source.ProveGit(ctx, p.scratch)
	return p.proof.GitVersion + ", proved by a round trip", err
}

func newLocal(codexCommand string, settings config.Sandbox, workDir string) (*executor.Local, error) {
	bubblewrap, err := tools.Bubblewrap(codexCommand)
	if err != nil {
		return nil, err
	}
	return executor.NewLocal(bubblewrap, settings, workDir)
}

func (p *parts) openExecutor(context.Context) (_ string, err error) {
	if p.executor, err = newLocal(p.config.Providers[modelapi.Codex].Command, p.config.Sandbox, p.workDir); err != nil {
		return "", err
	}
	return p.executor.Describe(), nil
}

func (p *parts) findCLI(_ context.Context, provider modelapi.Provider) (string, error) {
	cli, err := tools.Find(provider, p.config.Providers[provider].Command)
	if err == nil {
		p.executor.Add(provider, cli)
	}
	return cli.Path, err
}

func (p *parts) loadPolicies(ctx context.Context) (string, error) {
	if err := p.policies.Load(ctx, p.config.Policies); err != nil {
		return "", err
	}
	if err := p.policies.TrySamples(); err != nil {
		return "", caution{err}
	}
	return p.policies.String(), nil
}

func (p *parts) room() error { return disk.NeedFree(p.config.RecordsDir(), diskReserve) }

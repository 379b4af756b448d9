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

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/source"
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

	hub          *forge.Client
	bot          forge.Identity
	proof        source.Proof
	executor     *executor.Local
	main, critic job.Model
	approved     []job.Model
	policies     *policy.Registry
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
	return slices.Concat(
		[]step{{"github token", nil, p.signIn}},
		p.each(" key", nil, p.readKey),
		[]step{{"policies", nil, p.loadPolicies}, {"git", nil, p.proveGit}, {"sandbox", nil, p.openExecutor}},
		p.each(" cli", []string{"sandbox"}, p.findCLI),
		[]step{{"secrets", []string{"sandbox"}, p.keepSecrets}},
		p.each(" model", []string{" cli", "secrets"}, p.chooseModels),
		p.each(" preflight", []string{"git", " model"}, p.preflight),
	)
}

// start sets every part up, and stops at the first that fails.
func (e *Engine) start(ctx context.Context, policies *policy.Registry, patient bool) (*parts, error) {
	for _, warning := range e.warnings() {
		e.log.Warn(warning)
	}
	p := &parts{config: e.config, workDir: e.config.WorkDir, policies: policies}
	defer p.clean()
	for _, s := range p.steps() {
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
			return nil, ctx.Err()
		case isCaution:
			e.log.Warn(s.name, "detail", err)
		case isGitHubsTrouble(err):
			return nil, err
		case err != nil:
			return nil, setup(err)
		default:
			e.log.Debug(s.name, "detail", found)
		}
	}
	return p, nil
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
	if p.hub == nil { // a second try must remember a rate limit
		if p.hub, err = forge.New(p.config.GitHub.APIURL, p.config.GitHub.Token.Read); err != nil {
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

func (p *parts) readKey(ctx context.Context, provider modelapi.Provider) (string, error) {
	_, err := p.upstream(ctx, provider)
	return "is set", err
}

func (p *parts) proveGit(ctx context.Context) (_ string, err error) {
	if p.scratch, err = executor.Scratch(p.workDir); err != nil {
		return "", fmt.Errorf("work_root: %w; choose a folder that this user can write", err)
	}
	p.proof, err = source.ProveGit(ctx, p.scratch)
	return p.proof.GitVersion + ", proved by a round trip", err
}

func (p *parts) openExecutor(context.Context) (string, error) {
	bubblewrap, err := tools.Bubblewrap(p.config.Providers[modelapi.Codex].Command)
	if err != nil {
		return "", err
	}
	if p.executor, err = executor.NewLocal(bubblewrap, p.config.Sandbox, p.workDir); err != nil {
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

func (p *parts) keepSecrets(ctx context.Context) (string, error) {
	secrets := p.secrets(ctx)
	for _, variable := range p.config.Sandbox.Env {
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(variable, secret) }) {
			name, _, _ := strings.Cut(variable, "=")
			return "", fmt.Errorf("sandbox.env.%s holds a token or key, which the model could read; remove it", name)
		}
	}
	return "no sandbox sees the configuration, the state or a secret", p.executor.Conceals(p.config.PrivatePaths())
}

// chooseModels resolves every choice of model that is a provider's.
func (p *parts) chooseModels(ctx context.Context, provider modelapi.Provider) (_ string, err error) {
	listed := !p.config.Providers[provider].UnlistedModel
	var catalogue agent.Catalogue
	if listed {
		if catalogue, err = p.executor.Models(ctx, provider); err != nil {
			return "", err
		}
	}
	var chosen []string
	var failures []error
	choose := func(what string, role config.Role, into *job.Model) {
		if role.Provider != provider {
			return
		}
		if listed {
			if role.Model, role.Effort, err = catalogue.Resolve(role.Model, role.Effort); err != nil {
				failures = append(failures, fmt.Errorf("%s: %s: %w", p.config.File, what, err))
			}
		}
		*into, chosen = job.Model{Provider: provider, Name: role.Model, Effort: role.Effort}, append(chosen, strings.TrimSpace(what+" "+role.Model+" "+role.Effort))
	}
	choose("main", p.config.Main, &p.main)
	choose("critic", p.config.Rounds.Critic, &p.critic)
	if provider == p.config.Main.Provider {
		p.approved = make([]job.Model, len(p.config.ApprovedModels))
		for i, role := range p.config.ApprovedModels {
			choose("approved_models", role, &p.approved[i])
		}
	}
	if !listed {
		chosen = append(chosen, "not checked against the catalogue")
	}
	return strings.Join(chosen, ", "), errors.Join(failures...)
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

func (p *parts) preflight(ctx context.Context, provider modelapi.Provider) (string, error) {
	model := p.main
	if model.Provider != provider {
		model = p.critic
	}
	const ran = "a command ran in the sandbox"
	innerOff, err := p.executor.Preflight(ctx, model, p.endpoint(provider), p.proof.Change)
	switch {
	case err != nil || innerOff == "":
		return ran + ", inside the CLI's own", err
	case p.config.Sandbox.Inner == config.InnerOff:
		return ran + "; " + innerOff, nil
	}
	return "", caution{fmt.Errorf("%s, but the CLI's own second layer is off: %s", ran, innerOff)}
}

func (p *parts) endpoint(provider modelapi.Provider) broker.Upstream {
	settings := p.config.Providers[provider]
	return broker.Upstream{Provider: provider, BaseURL: settings.BaseURL, AllowFields: settings.AllowFields, AllowKinds: settings.AllowKinds}
}

// upstream reads the key anew, so that replacing its file mends waiting jobs.
func (p *parts) upstream(ctx context.Context, provider modelapi.Provider) (_ broker.Upstream, err error) {
	upstream := p.endpoint(provider)
	upstream.Key, err = p.config.Providers[provider].Key.Read(ctx)
	return upstream, err
}

// secrets returns those that are set. Anything short is a placeholder for an
// endpoint that takes no key, such as "ollama".
func (p *parts) secrets(ctx context.Context) (secrets []string) {
	if p.hub != nil {
		token, _ := p.hub.Token(ctx)
		secrets = append(secrets, token)
	}
	for _, provider := range modelapi.Providers {
		upstream, _ := p.upstream(ctx, provider)
		secrets = append(secrets, upstream.Key)
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < 12 })
}

func (p *parts) room() error { return disk.NeedFree(p.config.StateDir, diskReserve) }
